package facts

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"

	"slipway/pkg/node"
)

// Dump repeats a listing that the kernel interrupted, as it does while pods come and go.
func Dump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

func describeNetwork(f *node.Facts) error {
	links, linksErr := Dump(netlink.LinkList)
	addresses, addressesErr := Dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	routes, routesErr := Dump(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_ALL) })
	if err := errors.Join(linksErr, addressesErr, routesErr); err != nil {
		return err
	}
	prefixes, names := map[int][]netip.Prefix{}, map[int]string{}
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.IPNet.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			prefixes[address.LinkIndex] = append(prefixes[address.LinkIndex], prefix)
		}
	}
	for _, link := range links {
		if a := link.Attrs(); a.Flags&net.FlagLoopback == 0 {
			names[a.Index] = a.Name
			f.Interfaces = append(f.Interfaces, node.Interface{Name: a.Name, Up: a.Flags&net.FlagUp != 0, Addresses: prefixes[a.Index]})
		}
	}
	f.DefaultRoute4, f.DefaultRoute6 = names[defaultLink(routes, netlink.FAMILY_V4)], names[defaultLink(routes, netlink.FAMILY_V6)]
	f.ListeningPorts = listeningPorts(readText("/proc/net/tcp") + "\n" + readText("/proc/net/tcp6"))
	return nil
}

// defaultLink is the index of the link of the default route with the lowest metric, or 0.
func defaultLink(routes []netlink.Route, family int) (index int) {
	metric := 0
	for _, route := range routes {
		if route.Family != family || route.Dst != nil && !strings.HasSuffix(route.Dst.String(), "/0") || index != 0 && route.Priority >= metric {
			continue
		}
		if index, metric = route.LinkIndex, route.Priority; len(route.MultiPath) > 0 {
			index = route.MultiPath[0].LinkIndex
		}
	}
	return index
}

func listeningPorts(table string) (ports []int) {
	const listening = "0A"
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listening {
			_, digits, _ := strings.Cut(fields[1], ":")
			if port, err := strconv.ParseUint(digits, 16, 16); err == nil {
				ports = append(ports, int(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
