package plan

import (
	"slipway/pkg/graph"
	"slipway/pkg/kube"
)

// verify waits for what this run is answerable for.
func (p *planner) verify() {
	if p.NoWait {
		return
	}
	verify := Verify{Nodes: map[string]string{}}
	var registered []graph.ID
	for _, m := range p.present() {
		if p.namesHost(m.address()) || m.joining() || p.RenewCertificates {
			verify.Nodes[m.now.NodeName], registered = m.address(), append(registered, m.registered, m.started, m.runtime)
		}
	}
	for _, image := range p.Images {
		if p.namesImage(image.Repository()) || p.founding {
			verify.Repositories = append(verify.Repositories, image.Repository())
		}
	}
	if p.mayRoll() || p.founding {
		if !p.config.Skips("addon/kube-proxy") {
			verify.Workloads = append(verify.Workloads, kube.Proxy())
		}
		if !p.config.Skips("addon/coredns") {
			verify.Workloads = append(verify.Workloads, kube.DNS())
		}
	}
	p.add("", "verify", "wait for nodes and workloads", verify, p.installed, p.leader.serving).after(registered...).check()
}
