package clusterfile

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slipway/pkg/kubeadm"
)

func TestParseHosts(t *testing.T) {
	for list, want := range map[string]string{
		"10.0.0.1, 10.0.0.2:2222,":            "10.0.0.1 0;10.0.0.2 2222;",
		"FD00::0:1,[fd00::2],[fd00::3]:22":    "fd00::1 0;fd00::2 0;fd00::3 22;",
		"node-1,My_alias:22,10-0-0-1.example": "node-1 0;My_alias 22;10-0-0-1.example 0;",
		"10.0.0.255-10.0.1.0:22":              "10.0.0.255 22;10.0.1.0 22;",
		"fd00::9-fd00::a,10.0.0.4/31":         "fd00::9 0;fd00::a 0;10.0.0.4 0;10.0.0.5 0;",
		"255.255.255.255-255.255.255.255":     "255.255.255.255 0;",
	} {
		got := ""
		for _, host := range must(ParseHosts(list)) {
			got += fmt.Sprintf("%s %d;", host.Address, host.SSH.Port)
		}
		same(t, got, want)
	}
	for _, list := range strings.Fields("10.0.0.1-5 10.0.0.9-10.0.0.1 10.0.0.1-fd00::1 10.0.0 010.0.0.1 a:0 a:70000 root@a -oProxyCommand=x 10.0.0.5/24 10.0.0.0/8 ::/0 fd00:::1") {
		if hosts, err := ParseHosts(list); err == nil {
			t.Errorf("%s gave %d hosts", list, len(hosts))
		}
	}
}

func TestAnyAddressAndPortIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		address, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"))
		want := Host{Address: address.Unmap().String()}
		want.SSH.Port = rapid.Uint16Min(1).Draw(t, "port")
		same(t, must(ParseHosts(netip.AddrPortFrom(address, want.SSH.Port).String())), []Host{want})
	})
}

func TestParseEnv(t *testing.T) {
	for flag, want := range map[string]map[string]string{
		"A=1,B=2":             {"A": "1", "B": "2"},
		"V=a,b":               {"V": "a,b"},
		`V={"k":"v","l":"w"}`: {"V": `{"k":"v","l":"w"}`},
		"OPTS=--set a=1,b=2":  {"OPTS": "--set a=1,b=2"},
		"DN=cn=a,dc=b":        {"DN": "cn=a,dc=b"},
		"A=":                  {"A": ""},
	} {
		same(t, must(ParseEnv([]string{flag})), want)
	}
	for _, flag := range []string{"A", "=1", "A B=1", ""} {
		if _, err := ParseEnv([]string{flag}); err == nil {
			t.Errorf("%q was accepted", flag)
		}
	}
}

func TestSelectNodeAddresses(t *testing.T) {
	link := func(name string, prefixes ...string) Interface {
		result := Interface{Name: name}
		for _, prefix := range prefixes {
			result.Addresses = append(result.Addresses, netip.MustParsePrefix(prefix))
		}
		return result
	}
	one := []Interface{link("lo", "127.0.0.1/8", "::1/128"), link("docker0", "172.17.0.1/16"), link("eth0", "10.0.0.5/24", "fe80::5/64", "fd00::5/64")}
	two := append([]Interface{link("eth1", "10.1.0.5/24", "fd01::5/64")}, one...)
	v6, dual := []kubeadm.Family{kubeadm.IPv6}, []kubeadm.Family{kubeadm.IPv4, kubeadm.IPv6}
	for _, test := range []struct {
		selector, reached string
		links             []Interface
		families          []kubeadm.Family
		want              string
	}{
		{"", "10.0.0.5", two, nil, "[10.0.0.5]"},
		{"", "fd01::5", two, nil, "[fd01::5]"},
		{"", "203.0.113.5", one, nil, "[10.0.0.5]"},
		{"", "10.0.0.5", two, v6, "[fd00::5]"},
		{"", "fd01::5", two, dual, "[10.1.0.5 fd01::5]"},
		{"eth1", "10.0.0.5", two, nil, "[10.1.0.5]"},
		{"10.1.0.0/16", "10.0.0.5", two, dual, "[10.1.0.5 fd01::5]"},
		{"fd00::/64,10.1.0.5", "10.0.0.5", two, nil, "[fd00::5 10.1.0.5]"},
		{"", "name", two, nil, "several IPv4 addresses could be the node's: [10.1.0.5 (eth1) 10.0.0.5 (eth0)]; set `nodeAddress`"},
		{"10.9.0.0/16", "10.0.0.5", one, nil, "no IPv4 address fits"},
		{"10.9.0.0/16", "10.0.0.5", one, dual, "no IPv4 address fits"},
		{"10.0.0.0/24", "10.0.0.5", one, v6, "no IPv6 address fits"},
		{"", "10.0.0.5", []Interface{link("eth0", "10.0.0.5/24")}, dual, "need an IPv6 address"},
	} {
		if got := fmt.Sprint(SelectNodeAddresses(test.selector, test.reached, test.links, test.families)); !strings.Contains(got, test.want) {
			t.Errorf("%q by %s: got %s, want %s", test.selector, test.reached, got, test.want)
		}
	}
}
