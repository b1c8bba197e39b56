package clusterfile

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	"slipway/pkg/kubeadm"
	"slipway/pkg/ssh"
)

// MaxHosts bounds a cluster, and with it every range.
const MaxHosts = 10_000

var errTooManyHosts = fmt.Errorf("more than the limit of %d hosts: check the ranges", MaxHosts)

// ParseHosts reads the value of --masters or --nodes, and gives each host the roles. The value lists
// addresses and names, with or without brackets and port, inclusive ranges A-B, and subnets, which
// stand for all their addresses, the first and the last too.
func ParseHosts(list string, roles ...string) ([]Host, error) {
	var hosts []Host
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		addresses, port, err := expand(entry)
		if err != nil {
			return nil, err
		}
		if len(hosts)+len(addresses) > MaxHosts {
			return nil, errTooManyHosts
		}
		for _, address := range addresses {
			hosts = append(hosts, Host{Address: address, SSH: ssh.Login{Port: port}, Roles: roles})
		}
	}
	return hosts, nil
}

// expand stops one address past MaxHosts.
func expand(entry string) (addresses []string, port uint16, err error) {
	if strings.Contains(entry, "@") {
		return nil, 0, fmt.Errorf("%q has a user in front of it: give that as ssh.user or --user", entry[strings.LastIndex(entry, "@")+1:])
	}
	if subnet, err := netip.ParsePrefix(entry); err == nil {
		if subnet != subnet.Masked() {
			return nil, 0, fmt.Errorf("%s is a host with a prefix length: write %s for that host, or %s for the whole subnet", entry, subnet.Addr(), subnet.Masked())
		}
		return countFrom(subnet.Addr(), subnet.Contains), 0, nil
	}
	from, to, isRange := strings.Cut(entry, "-")
	first, firstPort, isAddress := splitIP(from)
	if !isRange || !isAddress {
		address, port, err := kubeadm.SplitAddress(entry)
		return []string{address}, port, err
	}
	last, port, isAddress := splitIP(to)
	if !isAddress || first.Is4() != last.Is4() || last.Less(first) || firstPort != 0 && firstPort != port {
		return nil, 0, fmt.Errorf("%.100q is not a range: give two whole addresses, the lower first and any port last, as in 10.0.0.1-10.0.0.9:22", entry)
	}
	return countFrom(first, func(address netip.Addr) bool { return !last.Less(address) }), port, nil
}

func splitIP(text string) (address netip.Addr, port uint16, ok bool) {
	host, port, _ := kubeadm.SplitAddress(text)
	address, err := netip.ParseAddr(host)
	return address, port, err == nil && address.Zone() == ""
}

func countFrom(address netip.Addr, within func(netip.Addr) bool) []string {
	var addresses []string
	for ; address.IsValid() && within(address) && len(addresses) <= MaxHosts; address = address.Next() {
		addresses = append(addresses, address.String())
	}
	return addresses
}
