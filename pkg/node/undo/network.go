package undo

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"slipway/pkg/node/facts"
)

// podLink matches the links of kube-proxy, the bridge plugin, kube-router, Flannel, Cilium and Calico.
var podLink = regexp.MustCompile(`^(cni0|kube-(bridge|dummy-if|ipvs0|tunnel-if|tunnel-v6)|tun-[0-9a-f]{4,11}|nodelocaldns|flannel[.-].*|` +
	`cilium_.*|lxc_health|lxc[0-9a-f]{12}|cali[0-9a-f]{11}|vxlan(-v6)?\.calico|wireguard\.cali|wg-v6\.cali)$`)

// podTable says whether a routing table is one of kube-router's or Cilium's.
func podTable(table int) bool { return slices.Contains([]int{77, 78, 79, 200, 202, 2004, 2005}, table) }

// podProtocol says whether a route is marked as kube-router (17) or Calico (BIRD, 80) mark theirs.
func podProtocol(protocol netlink.RouteProtocol) bool {
	return slices.Contains([]netlink.RouteProtocol{17, unix.RTPROT_BIRD, 80}, protocol)
}

// network is a host's links, routes and routing rules, by names that are the same after a reboot.
type network struct {
	Links  []string `json:"links"`
	Routes []string `json:"routes"`
	Rules  []string `json:"rules"`
	// Protocols and Tables were already in use, so that new routes in them are not a pod network's.
	Protocols []netlink.RouteProtocol `json:"protocols"`
	Tables    []int                   `json:"tables"`
	IPVS      bool                    `json:"ipvs"`
}

func routeName(r netlink.Route) string { return fmt.Sprint(r.Family, r.Table, r.Dst, r.Gw, r.Type) }

func ruleName(r netlink.Rule) string {
	return fmt.Sprint(r.Family, r.Priority, r.Table, r.Src, r.Dst, r.Mark)
}

func listRoutes() ([]netlink.Route, error) {
	return facts.Dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
}

func listRules() ([]netlink.Rule, error) {
	rules, err := facts.Dump(func() ([]netlink.Rule, error) { return netlink.RuleList(netlink.FAMILY_ALL) })
	if errors.Is(err, syscall.EOPNOTSUPP) { // a kernel without policy routing
		err = nil
	}
	return rules, err
}

func readNetwork() (network, error) {
	n := network{IPVS: hasIPVS()}
	links, linksErr := facts.Dump(netlink.LinkList)
	routes, routesErr := listRoutes()
	rules, rulesErr := listRules()
	for _, link := range links {
		n.Links = append(n.Links, link.Attrs().Name)
	}
	for _, route := range routes {
		n.Routes = append(n.Routes, routeName(route))
		n.Protocols, n.Tables = append(n.Protocols, route.Protocol), append(n.Tables, route.Table)
	}
	for _, rule := range rules {
		n.Rules = append(n.Rules, ruleName(rule))
	}
	n.Protocols, n.Tables = distinct(n.Protocols), distinct(n.Tables)
	return n, errors.Join(linksErr, routesErr, rulesErr)
}

func distinct[T cmp.Ordered](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

func (n network) restore(ranges []netip.Prefix) error {
	return errors.Join(n.removeLinks(), n.removeRoutes(ranges), n.removeRules())
}

func (n network) removeLinks() error {
	links, err := facts.Dump(netlink.LinkList)
	doomed := map[int]bool{}
	for _, link := range links {
		a := link.Attrs()
		doomed[a.Index] = podLink.MatchString(a.Name) && !slices.Contains(n.Links, a.Name)
		// These two hold the addresses of services for kube-proxy and kube-router, which own all of IPVS.
		if doomed[a.Index] && (a.Name == "kube-ipvs0" || a.Name == "kube-dummy-if") && !n.IPVS && hasIPVS() {
			err = errors.Join(err, flushIPVS())
		}
	}
	for _, link := range links {
		if a := link.Attrs(); doomed[a.Index] || link.Type() == "veth" && doomed[a.MasterIndex] {
			err = errors.Join(err, removed("link "+a.Name, netlink.LinkDel(link)))
		}
	}
	return err
}

func (n network) removeRoutes(ranges []netip.Prefix) error {
	routes, err := listRoutes()
	known := map[string]bool{}
	for _, name := range n.Routes {
		known[name] = true
	}
	for _, route := range routes {
		if known[routeName(route)] || route.Protocol == unix.RTPROT_KERNEL && !podTable(route.Table) {
			continue
		}
		target, _ := netip.ParsePrefix(route.Dst.String())
		if podProtocol(route.Protocol) && !slices.Contains(n.Protocols, route.Protocol) || n.ownsTable(route.Table) ||
			slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(target.Addr()) && r.Bits() <= target.Bits() }) {
			route.Flags = 0 // they report state, and the kernel refuses some in a request
			err = errors.Join(err, removed("route to "+route.Dst.String(), netlink.RouteDel(&route)))
		}
	}
	return err
}

func (n network) ownsTable(table int) bool {
	return podTable(table) && !slices.Contains(n.Tables, table)
}

func (n network) removeRules() error {
	rules, err := listRules()
	for _, rule := range rules {
		if n.ownsTable(rule.Table) && !slices.Contains(n.Rules, ruleName(rule)) {
			err = errors.Join(err, removed(rule.String(), netlink.RuleDel(&rule)))
		}
	}
	return err
}

// removed names what could not be removed. What has gone by itself meanwhile is no failure.
func removed(what string, err error) error {
	if err == nil || errors.Is(err, syscall.ENODEV) || errors.Is(err, syscall.ESRCH) || errors.Is(err, syscall.ENOENT) {
		return nil
	}
	return fmt.Errorf("removing %s: %w", what, err)
}

func hasIPVS() bool {
	const headingLines = 3
	table, _ := os.ReadFile("/proc/net/ip_vs")
	return strings.Count(string(table), "\n") > headingLines
}

func flushIPVS() error {
	const flush, version = 17, 1 // IPVS_CMD_FLUSH and IPVS_GENL_VERSION in linux/ip_vs.h
	family, err := netlink.GenlFamilyGet("IPVS")
	if err == nil {
		request := nl.NewNetlinkRequest(int(family.ID), unix.NLM_F_ACK)
		request.AddData(&nl.Genlmsg{Command: flush, Version: version})
		_, err = request.Execute(unix.NETLINK_GENERIC, 0)
	}
	return removed("the IPVS services", err)
}
