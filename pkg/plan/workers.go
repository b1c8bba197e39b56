package plan

import (
	"net/netip"
	"slices"

	"slipway/pkg/graph"
	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/state"

	"k8s.io/client-go/tools/clientcmd/api"
)

// installWorkers prepares every worker at once, and joins each as soon as the cluster will have it.
func (p *planner) installWorkers() {
	workers := p.presentWorkers()
	if slices.ContainsFunc(workers, (*member).joining) {
		p.token = p.add("", "token", "create a token for joining", Token{}, p.leader.serving).ID
	}
	// With the authority at hand, kubeadm need not wait for the controllers to sign cluster-info.
	discovery, err := kube.Kubeconfig(p.Spec.Name, "https://"+p.config.Endpoint(), p.State.Secrets.Authorities.Cluster.Cert, &api.AuthInfo{})
	if err != nil {
		p.refuse("", err.Error(), "")
	}
	for _, m := range workers {
		p.installRuntime(m, p.leader.registry)
		if m.joining() {
			p.joinWorker(m, discovery)
		} else if p.RenewCertificates {
			m.started = p.add(m.address(), "renew", "renew the kubelet's certificate", p.renewKubelet(m), m.runtime).ID
		}
	}
}

func (p *planner) joinWorker(m *member, discovery []byte) {
	host := m.address()
	configure := p.configureFor(m, ForJoin, p.layout.etc("kubeadm-join.yaml"))
	list := p.configureFor(m, ForKubelet, p.layout.etc("kubeadm-kubelet.yaml"))
	configured := p.add(host, "configure", "write kubeadm's configuration",
		Sequence{Write{Files: []node.File{{Path: DiscoveryPath(configure.Path), Data: discovery}}}, configure, list}, m.runtime, m.cleared).ID
	p.add(host, "pull", "pull the node's images", Pull{Kubeadm: p.kubeadmPath(m), ConfigPath: list.Path, Only: p.nodeImages()},
		configured, p.leader.registry, p.leader.content)

	var join Sequence
	if m.cleared != "" {
		join = Sequence{ChangeNode{Name: m.now.NodeName, Change: Silence}}
	}
	join = append(join, Job{Job: node.Job{
		Name: joinJobs + "worker", Key: p.joinKey(m), Volatile: true,
		Command: node.Command{Argv: []string{p.kubeadmPath(m), "join", "--config", configure.Path}},
	}})
	m.started = p.add(host, "join", "join the cluster", join, configured, p.token, p.published, p.removed, p.leader.started).ID
	m.registered = p.add(host, "node", "register the node", MarkNode{Name: m.now.NodeName, Old: m.was.Marks, Wanted: m.now.Marks}, m.started).ID
}

// DiscoveryPath is where a worker keeps the API's address and authority, beside its file for kubeadm join.
func DiscoveryPath(configPath string) string { return configPath + ".discovery" }

// finishHosts records each host that has joined, and mends the Node objects of the others.
func (p *planner) finishHosts() {
	for _, m := range p.present() {
		var upkeep []graph.ID
		if m.master() {
			upkeep = []graph.ID{p.keepRenewing(m), p.keepImages(m)}
		}
		if m.joining() {
			m.done = p.add(m.address(), "finish", "make the install durable", Flush{}, m.registered, m.registry, m.stocked, p.addons).after(upkeep...).
				recordsHost(m, func(h *state.Host) {
					h.Joined, h.Rolling, h.Rootfs, h.Settings, h.Marks = true, false, m.now.Rootfs, m.now.Settings, m.now.Marks
				}).ID
			continue
		}
		p.mendNode(m)
		if sent := known(append(upkeep, m.placed, m.stocked)); len(sent) > 0 {
			p.add(m.address(), "flush", "make the files durable", Flush{}, sent...)
		}
	}
	p.restartDaemons()
	if p.token != "" {
		p.add("", "end-token", "end the token for joining", Token{Delete: true}, p.token, p.published).
			after(each(p.presentWorkers(), func(m *member) graph.ID { return m.registered })...)
	}
}

// restartDaemons follows a move, since a pod network need not notice that a node's address has changed.
func (p *planner) restartDaemons() {
	if !p.renumbered() {
		return
	}
	restart := RestartDaemons{Addresses: map[string]netip.Addr{}}
	for _, m := range p.present() {
		restart.Addresses[m.now.NodeName] = m.ip()
	}
	needs := append(each(p.present(), func(m *member) graph.ID { return m.registered }), p.addons, p.leader.serving)
	p.addons = p.add("", "restart-daemons", "tell the pod network of the new addresses", restart, needs...).
		records(func(s *state.State) { s.Renumbered = false }).ID
}

func (p *planner) mendNode(m *member) {
	p.takeOver(m)
	if p.Cluster == nil {
		return
	}
	var mend Sequence
	seen, exists := p.Cluster.Nodes[m.now.NodeName]
	if seen.Drained && !m.was.Rolling && m.done == "" && p.namesHost(m.address()) {
		p.add(m.address(), "uncordon", "put the node back to work", ChangeNode{Name: m.now.NodeName, Change: Uncordon})
	}
	if !exists {
		mend = Sequence{run("systemctl", "restart", "kubelet")}
	}
	// Administrators untaint masters by hand, so only what the spec itself names counts as drift.
	named := kube.Marks{Labels: m.spec.Labels, Taints: m.spec.Taints}
	if exists && digestOf(m.was.Marks) == digestOf(m.now.Marks) && seen.Marks.Include(named) {
		return
	}
	wanted := m.now.Marks
	if exists {
		wanted.Taints = where(wanted.Taints, func(t kubeadm.Taint) bool {
			return !isRoleTaint(t) || seen.Marks.Include(kube.Marks{Taints: []kubeadm.Taint{t}}) || !slices.Contains(m.was.Marks.Taints, t)
		})
	}
	mend = append(mend, MarkNode{Name: m.now.NodeName, Old: m.was.Marks, Wanted: wanted, Socket: !exists})
	m.registered = p.add(m.address(), "node", "set the node's labels and taints", mend, m.runtime, m.done).
		recordsHost(m, func(h *state.Host) { h.Marks = m.now.Marks }).ID
}
