package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"slipway/pkg/graph"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
)

func timeUnits() []string { return []string{"chrony", "chronyd", "systemd-timesyncd"} }

func chronyConfigs() []string { return []string{"/etc/chrony/chrony.conf", "/etc/chrony.conf"} }

func zoneFile(zone string) string { return path.Join("/usr/share/zoneinfo", zone) }

// timeService finds the unit that keeps a host's clock, and chrony's file if it is chrony.
func timeService(facts *node.Facts) (unit, chronyConfig string) {
	for _, name := range timeUnits() {
		if facts.Units[name].Exists {
			unit = cmp.Or(unit, name)
		}
	}
	for _, config := range chronyConfigs() {
		if _, ok := facts.Files[config]; ok && strings.HasPrefix(unit, "chrony") {
			return unit, config
		}
	}
	return unit, ""
}

func (p *planner) checkSite(m *member) {
	site := p.Spec.Site
	if _, ok := m.Facts.Files[zoneFile(site.TimeZone)]; site.TimeZone != "" && !ok {
		p.refuse(m.address(), "it does not know the time zone "+site.TimeZone, "install tzdata")
	}
	if unit, _ := timeService(m.Facts); site.NTPServers != nil && unit == "" {
		p.refuse(m.address(), "it has no time service to give ntpServers to", "install chrony or systemd-timesyncd")
	}
}

// applySite writes the site's settings, and returns the step after which the container runtime may start.
func (p *planner) applySite(m *member, needs []graph.ID) graph.ID {
	zone := fileSet{name: "time-zone", title: "set the time zone"}
	if name := p.Spec.Site.TimeZone; name != "" {
		zone.files = []node.File{{Path: "/etc/localtime", Link: zoneFile(name)}}
	}
	ids := known([]graph.ID{
		p.keep(m, zone, needs...), p.keep(m, p.timeServers(m), needs...),
		p.keep(m, p.httpProxy(m), needs...), p.keep(m, p.siteRegistries(), needs...),
		p.keep(m, p.registryLogins(m), needs...), p.keep(m, p.serviceRoutes(m), needs...),
	})
	if len(ids) == 0 {
		return ""
	}
	return p.add(m.address(), "site", "", nil, ids...).check().ID
}

func (p *planner) timeServers(m *member) fileSet {
	unit, chronyConfig := timeService(m.Facts)
	// A host in a container may not set its clock, and its unit then does not start.
	set := fileSet{name: "ntp", title: "set the time servers", then: []Action{Run{Command: run("systemctl", "restart", unit).Command, Optional: true}}}
	servers := p.Spec.Site.NTPServers
	if len(servers) == 0 {
		return set
	}
	if chronyConfig == "" {
		set.files = []node.File{textFile("/etc/systemd/timesyncd.conf.d/slipway.conf", "[Time]\nNTP=\nNTP="+strings.Join(servers, " ")+"\n")}
		return set
	}
	config := "driftfile /var/lib/chrony/drift\nmakestep 1 3\nrtcsync\n"
	for _, server := range servers {
		config += "server " + server + " iburst\n"
	}
	set.files = []node.File{textFile(chronyConfig, config)}
	return set
}

// proxyEnviron is the site's HTTP proxy, from which the cluster's own names and ranges are exempt.
func (p *planner) proxyEnviron() []string {
	if p.proxy != nil || p.Spec.Site.Proxy.HTTP+p.Spec.Site.Proxy.HTTPS == "" {
		return slices.Clip(p.proxy)
	}
	site := p.Spec.Site.Proxy
	endpoint, _, _ := kubeadm.SplitAddress(p.config.Endpoint()) // kubeadm.New has checked it
	exempt := slices.Concat(site.NoProxy, texts(p.config.PodSubnets()), texts(p.config.ServiceSubnets()),
		[]string{"localhost", "127.0.0.1", "::1", kubeadm.APIName, endpoint, ".svc", "." + p.config.DNSDomain()})
	if registry := p.Spec.Site.PrivateRegistry; registry != nil {
		host, _, _ := kubeadm.SplitAddress(registry.Address)
		exempt = append(exempt, host)
	}
	exempt = append(append(exempt, p.leader.env["registryDomain"]), texts(p.nodeSubnets())...)
	slices.Sort(exempt)
	for _, pair := range [][2]string{{"HTTP_PROXY", site.HTTP}, {"HTTPS_PROXY", site.HTTPS}, {"NO_PROXY", strings.Join(slices.Compact(exempt), ",")}} {
		if pair[1] != "" {
			p.proxy = append(p.proxy, pair[0]+"="+pair[1], strings.ToLower(pair[0])+"="+pair[1])
		}
	}
	return slices.Clip(p.proxy)
}

// nodeSubnets cover the nodes' addresses. They are whole subnets, so that adding a host seldom changes the others.
func (p *planner) nodeSubnets() []netip.Prefix {
	subnets := map[netip.Prefix]bool{}
	for _, m := range p.presentMasters() {
		for _, address := range m.now.NodeAddresses {
			_, prefix := linkOf(m, address)
			subnets[prefix.Masked()] = true
		}
	}
	ofMasters := slices.Collect(maps.Keys(subnets))
	// A worker's own prefix is known only when it is visited.
	for _, m := range p.members {
		for _, address := range m.now.NodeAddresses {
			if !slices.ContainsFunc(ofMasters, func(subnet netip.Prefix) bool { return subnet.Contains(address) }) {
				subnets[netip.PrefixFrom(address, min(address.BitLen()-8, 64)).Masked()] = true
			}
		}
	}
	return slices.Collect(maps.Keys(subnets))
}

// linkOf finds the interface that has one of a host's addresses.
func linkOf(m *member, address netip.Addr) (name string, prefix netip.Prefix) {
	for _, link := range m.Facts.Interfaces {
		for _, prefix := range link.Addresses {
			if prefix.Addr() == address {
				return link.Name, prefix
			}
		}
	}
	return "", netip.PrefixFrom(address, address.BitLen())
}

// unrouted lists the Service ranges to which a host has no route. It would refuse to send to a
// ClusterIP, before kube-proxy's rules could say where that leads.
func (p *planner) unrouted(m *member) []netip.Prefix {
	return where(p.config.ServiceSubnets(), func(subnet netip.Prefix) bool {
		return subnet.Addr().Is4() && m.Facts.DefaultRoute4 == "" || subnet.Addr().Is6() && m.Facts.DefaultRoute6 == ""
	})
}

// serviceRoutes has each start of the kubelet add the routes that the host lacks, so that they outlast a reboot.
func (p *planner) serviceRoutes(m *member) fileSet {
	set := fileSet{name: "service-routes", title: "route the Services' range", then: []Action{run("systemctl", "daemon-reload")}}
	var lines string
	for _, subnet := range p.unrouted(m) {
		for _, address := range where(m.now.NodeAddresses, func(a netip.Addr) bool { return a.Is4() == subnet.Addr().Is4() }) {
			link, _ := linkOf(m, address)
			argv := []string{cmp.Or(m.Facts.Programs["ip"], "ip"), "route", "replace", subnet.String(), "dev", link, "src", address.String(), "metric", "4096"}
			lines, set.then = lines+"ExecStartPre=-"+strings.Join(argv, " ")+"\n", append(set.then, run(argv...))
		}
	}
	if lines != "" {
		set.files = []node.File{textFile(unitDir+"/kubelet.service.d/slipway-routes.conf", "[Service]\n"+lines)}
	}
	return set
}

// rereadByContainerd puts a change to containerd's files into effect. Containers keep running.
func rereadByContainerd(m *member) []Action {
	if !m.Facts.Units["containerd"].Active {
		return []Action{run("systemctl", "daemon-reload")}
	}
	return []Action{run("systemctl", "daemon-reload"), run("systemctl", "try-restart", "containerd")}
}

func (p *planner) httpProxy(m *member) fileSet {
	set := fileSet{name: "http-proxy", title: "set the HTTP proxy", then: rereadByContainerd(m)}
	if p.proxyEnviron() == nil {
		return set
	}
	// The values stay out of the unit, which every user can read through systemctl.
	const values = "/etc/slipway/http-proxy.env"
	var text bytes.Buffer
	for _, pair := range p.proxyEnviron() {
		name, value, _ := strings.Cut(pair, "=")
		fmt.Fprintf(&text, "%s=%s\n", name, strconv.Quote(value))
	}
	set.files = []node.File{{Path: values, Data: text.Bytes()}}
	for _, unit := range []string{"containerd", "crio", "docker"} {
		set.files = append(set.files, textFile(unitDir+"/"+unit+".service.d/slipway-proxy.conf", "[Service]\nEnvironmentFile="+values+"\n"))
	}
	return set
}
