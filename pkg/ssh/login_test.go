package ssh

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestOver(t *testing.T) {
	base := Login{User: "ops", Port: 2222, Jump: "gate", Passwd: "a", SudoPasswd: "b", Pk: "key", PkData: "c", PkPasswd: "d"}
	equal(t, "nothing said", Login{}.Over(base), base)
	want := base
	want.User, want.Passwd, want.PasswdEnv = "admin", "", "PASSWORD"
	equal(t, "a password from elsewhere", Login{User: "admin", PasswdEnv: "PASSWORD"}.Over(base), want)
	equal(t, "without secrets", base.WithoutSecrets(), Login{User: "ops", Port: 2222, Jump: "gate", Pk: "key"})
}

func TestSplitHostReadsWhatWasWritten(t *testing.T) {
	hosts := rapid.OneOf(rapid.StringMatching(`[a-z0-9][a-z0-9.-]{0,20}`), rapid.Custom(func(t *rapid.T) string {
		return netip.AddrFrom16([16]byte(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "bytes"))).Unmap().String()
	}))
	rapid.Check(t, func(t *rapid.T) {
		host, port := hosts.Draw(t, "host"), rapid.Uint16Min(1).Draw(t, "port")
		for text, want := range map[string]uint16{host: 0, "[" + host + "]": 0, net.JoinHostPort(host, strconv.Itoa(int(port))): port} {
			if gotHost, gotPort, err := splitHost(text); gotHost != host || gotPort != want || err != nil {
				t.Fatalf("%s: got %s, %d, %v", text, gotHost, gotPort, err)
			}
		}
	})
}

func TestSplitHostPassesNothingThatAShellActsOn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"", "node", "fe80::1%"}).Draw(t, "start") + rapid.String().Draw(t, "rest")
		if host, _, err := splitHost(text); err == nil && (host[0] == '-' || strings.ContainsAny(host, " \t\n;&|$`'\"\\()<>*?")) {
			t.Fatalf("%q gave %q", text, host)
		}
	})
}
