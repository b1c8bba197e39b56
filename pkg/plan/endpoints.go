package plan

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"slipway/pkg/graph"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/proxy"
)

const (
	proxyUnit   = "slipway-proxy"
	proxyConfig = "/etc/slipway/proxy.json"
	proxyCA     = "/etc/slipway/ca.crt"
)

// nameEndpoints makes the API's and the registry's names lead to this host itself: to its own
// servers on a master, and to the proxy on a worker.
func (p *planner) nameEndpoints(m *member, needs []graph.ID) graph.ID {
	names := map[string]string{kubeadm.APIName: "127.0.0.1"}
	if m.master() {
		names[kubeadm.APIName] = m.ip().String()
	}
	if p.Spec.Site.PrivateRegistry == nil {
		names[m.env["registryDomain"]] = "127.0.0.1"
	}
	last := p.keepProxy(m, needs)
	if m.was.Joined {
		// Its names change only once they lead somewhere.
		needs = append(slices.Clip(needs), last, m.stocked)
	}
	for name, address := range names {
		if resolve(m.Names, name) != address {
			return p.add(m.address(), "names", "name the API and the registry", Names{Addresses: names}, append(needs, last)...).ID
		}
	}
	return last
}

// resolve finds a name's first address in the text of /etc/hosts.
func resolve(hosts, name string) string {
	for line := range strings.Lines(hosts) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 && slices.Contains(fields[1:], name) {
			return fields[0]
		}
	}
	return ""
}

// keepProxy points a worker's proxy at the masters. A master that is yet to join is harmless there:
// it refuses connections until it can serve them.
func (p *planner) keepProxy(m *member, needs []graph.ID) graph.ID {
	if m.master() {
		return ""
	}
	route := func(port int, check proxy.Check) proxy.Route {
		route := proxy.Route{Listen: proxy.Loopback(port), Check: check}
		for _, address := range p.masterAddresses {
			route.Backends = append(route.Backends, net.JoinHostPort(address, strconv.Itoa(port)))
		}
		return route
	}
	config := proxy.Config{Routes: []proxy.Route{route(p.config.APIPort(), proxy.Check{Kind: proxy.CheckReadyz, CAFile: proxyCA})}}
	if p.Spec.Site.PrivateRegistry == nil {
		config.Routes = append(config.Routes, route(registryPort(m), proxy.Check{Kind: proxy.CheckTCP}))
	}
	data, err := config.Marshal()
	if err != nil {
		p.refuse(m.address(), err.Error(), "check the variable registryPort")
	}
	return p.keep(m, fileSet{
		name: "proxy", title: "point the proxy at the masters", unit: proxyUnit, helper: true,
		files: []node.File{
			textFile(proxyConfig, string(data)),
			textFile(proxyCA, p.State.Secrets.Authorities.Cluster.Cert),
			textFile(unitDir+"/"+proxyUnit+".service", string(proxy.Unit(HelperPath, proxyConfig))),
		},
		then: []Action{run("systemctl", "enable", proxyUnit), run("systemctl", "reload-or-restart", proxyUnit)},
	}, needs...)
}

func registryPort(m *member) int {
	port, _ := strconv.Atoi(m.env["registryPort"]) // preflight refuses 0
	return port
}
