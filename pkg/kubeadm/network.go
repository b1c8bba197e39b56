package kubeadm

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The keys of a ClusterConfiguration that name ranges.
const (
	PodSubnetKey     = "networking.podSubnet"
	ServiceSubnetKey = "networking.serviceSubnet"
)

func defaultSubnets(key string, families []Family) string {
	ranges := map[Family]string{IPv4: "100.64.0.0/10", IPv6: "fd00:100:64::/48"}
	if key == ServiceSubnetKey {
		ranges = map[Family]string{IPv4: "10.96.0.0/22", IPv6: "fd00:10:96::/112"}
	}
	var chosen []string
	for _, family := range families {
		chosen = append(chosen, ranges[family])
	}
	return strings.Join(chosen, ",")
}

// Subnets returns the valid ranges that the documents name at PodSubnetKey or ServiceSubnetKey.
func (d Documents) Subnets(key string) []netip.Prefix {
	subnets, _ := parseSubnets(get[string](d.Cluster, key))
	return subnets
}

// Families returns the families of the ranges that the documents name, the primary first, or
// nil if they name none. Nodes need an address of each.
func (d Documents) Families() []Family {
	var addresses []netip.Addr
	for _, subnet := range slices.Concat(d.Subnets(ServiceSubnetKey), d.Subnets(PodSubnetKey)) {
		addresses = append(addresses, subnet.Addr())
	}
	return familiesOf(addresses)
}

func familiesOf(addresses []netip.Addr) []Family {
	var families []Family
	for _, address := range addresses {
		if !slices.Contains(families, FamilyOf(address)) {
			families = append(families, FamilyOf(address))
		}
	}
	return families
}

func parseSubnets(text string) ([]netip.Prefix, error) {
	return parsePerFamily(text, "range, such as 10.244.0.0/16", netip.ParsePrefix, netip.Prefix.Addr)
}

func parseAddresses(text string) ([]netip.Addr, error) {
	return parsePerFamily(text, "IP address", netip.ParseAddr, netip.Addr.Unmap)
}

// parsePerFamily reads one value, or one of each family with a comma between them.
func parsePerFamily[T any](text, what string, parse func(string) (T, error), address func(T) netip.Addr) ([]T, error) {
	if text == "" {
		return nil, nil
	}
	var values []T
	for entry := range strings.SplitSeq(text, ",") {
		value, err := parse(strings.TrimSpace(entry))
		switch {
		case strings.TrimSpace(entry) == "":
			return nil, fmt.Errorf("has an empty entry in %.100q: remove the extra comma", text)
		case err != nil:
			return nil, fmt.Errorf("has %.60q, which is not a valid %s", entry, what)
		case slices.ContainsFunc(values, func(other T) bool { return FamilyOf(address(other)) == FamilyOf(address(value)) }):
			return nil, fmt.Errorf("has two %s entries: give one, or one IPv4 and one IPv6", FamilyOf(address(value)))
		}
		values = append(values, value)
	}
	return values, nil
}

func joinText[T fmt.Stringer](values []T) string {
	parts := make([]string, len(values))
	for i, value := range values {
		parts[i] = value.String()
	}
	return strings.Join(parts, ",")
}

// SplitAddress reads an IP address or a name, with or without brackets and port. The host comes
// back in its usual spelling, and the port is 0 if there is none.
func SplitAddress(text string) (host string, port uint16, err error) {
	host = text
	if before, after, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(after, 10, 16)
		if err != nil || number == 0 {
			return "", 0, fmt.Errorf("%.80q has no valid port: give a number from 1 to 65535", text)
		}
		host, port = before, uint16(number)
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	if address, err := netip.ParseAddr(host); err == nil && (address.Zone() == "" || isHostName(address.Zone())) {
		return address.Unmap().String(), port, nil
	}
	// No name ends in a number: 10.0.0.256 is a mistyped address.
	if !isHostName(host) || strings.Trim(path.Ext("."+strings.TrimSuffix(host, ".")), ".0123456789-") == "" {
		return "", 0, fmt.Errorf("%.80q is neither an IP address nor a host name: write it as 10.0.0.1, 10.0.0.1:22, fd00::1, \"[fd00::1]:22\" or node1.example.com", text)
	}
	return host, port, nil
}

// isHostName also takes capitals and underscores, which names in ~/.ssh/config may have.
func isHostName(name string) bool {
	plain := strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(name, ".")), "_", "x")
	return len(validation.IsDNS1123Subdomain(plain)) == 0
}
