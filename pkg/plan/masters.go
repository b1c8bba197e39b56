package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"slipway/pkg/graph"
	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/state"
)

// installMasters makes each new master with the phases of kubeadm init, all at once. Founders start
// etcd together; a master that comes later waits only for its turn to be added to it.
func (p *planner) installMasters() {
	masters := p.presentMasters()
	for _, m := range masters {
		p.installRuntime(m, "")
	}
	// No member of an earlier etcd may be running when the new one starts.
	cleared := each(masters, func(m *member) graph.ID { return m.cleared })
	p.renewCertificates()
	// Joined masters and founders first: the others need their etcd.
	for _, later := range []bool{false, true} {
		for _, m := range masters {
			switch {
			case later != (m.joining() && !m.now.Founder):
			case m.joining():
				p.joinMaster(m, cleared)
			default:
				p.keepShared(m)
				// One that is down and about to be rolled is mended by that.
				if m.serving = m.runtime; !m.Serving && !p.rolls(m) && (m == p.leader || p.Whole) {
					m.serving = p.add(m.address(), "api", "wait for the API server", AwaitAPI{}, m.runtime, m.started).check().ID
				}
			}
		}
	}
}

// keepShared writes what all masters have in common.
func (p *planner) keepShared(m *member) graph.ID {
	authorities := p.State.Secrets.Authorities
	byName := authorities.Files()
	var files []node.File
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if text := *byName[name]; text != "" && (p.config.ExternalEtcd() == nil || !strings.HasPrefix(name, "etcd/")) {
			file := textFile(path.Join(PKIDir, name), text)
			if path.Ext(name) == ".key" {
				file.Mode = 0o600
			}
			files = append(files, file)
		}
	}
	if policy, ok := m.files.Find(auditPolicy); ok {
		data, err := policy.Read()
		if err != nil {
			p.refuse("", err.Error(), "")
		}
		files = append(files, node.File{Path: kubeadm.AuditPolicyPath, Data: data})
	}
	if external, site := p.config.ExternalEtcd(), p.Spec.Site.ExternalEtcd; external != nil && site != nil {
		files = append(files, where([]node.File{
			textFile(external.CAFile, site.CA), textFile(external.CertFile, site.Cert), {Path: external.KeyFile, Data: []byte(site.Key)},
		}, func(f node.File) bool { return len(f.Data) > 0 })...)
	}
	return p.keep(m, fileSet{name: "shared", title: "write the certificate authorities", files: files}, m.claimed, m.cleared)
}

// phase is one phase of kubeadm init, such as "addon coredns", or nothing if the settings skip it.
func (p *planner) phase(m *member, name, configPath string) Sequence {
	if p.config.Skips(strings.ReplaceAll(strings.TrimSuffix(name, " all"), " ", "/")) {
		return Sequence{}
	}
	argv := slices.Concat([]string{p.kubeadmPath(m), "init", "phase"}, strings.Fields(name), []string{"--config", configPath})
	// kubeadm copies its own proxy variables into the control plane's pods.
	return Sequence{Run{Command: node.Command{Argv: argv, Env: p.proxyEnviron()}}}
}

// joinPhase is a phase whose files a power cut could leave empty, so the journal watches over it.
func (p *planner) joinPhase(m *member, name, configPath string) Sequence {
	do := p.phase(m, name, configPath)
	for i, action := range do {
		if run, ok := action.(Run); ok {
			do[i] = Job{Job: node.Job{Name: joinJobs + name, Key: p.joinKey(m), Volatile: true, Command: run.Command}}
		}
	}
	return do
}

func (p *planner) joinMaster(m *member, cleared []graph.ID) {
	host, config := m.address(), p.layout.MasterConfig()
	shared := p.keepShared(m)
	configured := p.add(host, "configure", "write kubeadm's configuration", p.configureFor(m, ForMaster, config), m.runtime, m.cleared).ID
	pulled := p.add(host, "pull", "pull the control plane's images",
		Pull{Kubeadm: p.kubeadmPath(m), ConfigPath: config, Only: ControlPlane()[:2]}, configured, m.registry, m.content).ID
	certified := p.add(host, "certs", "issue certificates", p.joinPhase(m, "certs all", config), configured, shared).ID
	identified := p.add(host, "kubeconfigs", "write kubeconfigs", Sequence{
		p.joinPhase(m, "kubeconfig all", config), p.kubeletIdentity(m), ShareKubeconfig{Users: adminUsers(m)},
	}, configured, shared).ID

	start := Sequence{p.joinPhase(m, "control-plane apiserver", config), p.joinPhase(m, "kubelet-start", config)}
	needs := append([]graph.ID{pulled, certified, identified}, cleared...)
	if p.config.ExternalEtcd() == nil {
		configure := p.configureFor(m, ForEtcd, p.layout.etc("kubeadm-etcd.yaml"))
		local := p.joinPhase(m, "etcd local", configure.Path)
		if m.now.Founder {
			configure.Etcd = kubeadm.MasterOptions{EtcdInitialCluster: cmp.Or(p.founders, p.State.Founders), EtcdClusterState: "new"}
			start = Sequence{p.seedEtcd(m), configure, local, start}
		} else {
			configure.Learner = m.etcd()
			// The API server comes last, since a learner would not answer it.
			p.serial = p.add(host, "etcd", "join etcd", Sequence{configure, local, start[1], Promote{Member: m.etcd()}},
				append(needs, p.leader.serving, p.serial)...).ID
			start, needs = start[:1], []graph.ID{p.serial}
		}
	}
	started := p.add(host, "start", "start the API server", start, needs...).ID
	rest := p.add(host, "pull-rest", "pull Kubernetes's other images", Pull{Kubeadm: p.kubeadmPath(m), ConfigPath: config, Only: p.nodeImages(ControlPlane()[2:]...)}, started).ID
	m.serving = p.add(host, "api", "wait for the API server", AwaitAPI{}, started).ID
	// Started any earlier, these would back off for seconds. So has the kubelet, by now.
	m.started = p.add(host, "controllers", "start the controllers", Sequence{
		p.joinPhase(m, "control-plane controller-manager", config), p.joinPhase(m, "control-plane scheduler", config),
		run("systemctl", "restart", "kubelet"),
	}, m.serving, rest).ID
	m.registered = p.add(host, "node", "register the node", MarkNode{Name: m.now.NodeName, Old: m.was.Marks, Wanted: m.now.Marks, Socket: true}, m.started).ID
}

// nodeImages name the images of the add-ons that are not skipped, and more.
func (p *planner) nodeImages(more ...string) []string {
	return append(more, where([]string{"kube-proxy", "coredns"}, func(name string) bool { return !p.config.Skips("addon/" + name) })...)
}

func (p *planner) seedEtcd(m *member) Sequence {
	if p.State.Seed == nil && !p.salvaging {
		return nil
	}
	return Sequence{SeedEtcd{Member: m.etcd(), InitialCluster: p.founders, DataDir: p.config.EtcdDataDir()}}
}

func (p *planner) kubeletIdentity(m *member) KubeletIdentity {
	server := p.config.Endpoint()
	if m.master() {
		// A kubelet must never be newer than its API server, so in an upgrade it talks to its own.
		server = fmt.Sprintf("%s:%d", kubeadm.APIName, p.config.APIPort())
	}
	return KubeletIdentity{Node: m.now.NodeName, Server: "https://" + server}
}

func adminUsers(m *member) []node.User {
	users := []node.User{{Name: "root", Home: "/root"}}
	if user := m.Facts.User; user.UID != 0 {
		users = append(users, user)
	}
	return users
}

// publish gives a new cluster its own configuration, its rules for joining, and its add-ons.
func (p *planner) publish() {
	if !p.founding {
		return
	}
	m, config := p.leader, p.layout.MasterConfig()
	// From 1.29 on, the first phase to use the API also grants administrators their role.
	rules := p.add(m.address(), "rules", "let nodes join", p.phase(m, "bootstrap-token", config), m.serving).ID
	stored := p.add(m.address(), "upload", "store the configuration in the cluster", p.phase(m, "upload-config all", config), m.serving).ID
	var forgotten graph.ID
	if p.State.Seed != nil || p.salvaging {
		keep := KeepNodes{}
		for _, m := range p.members {
			keep.MachineIDs = append(keep.MachineIDs, m.now.MachineID)
		}
		forgotten = p.add("", "forget-nodes", "remove the nodes that are gone", keep, m.serving).ID
	}
	p.published = p.all("", "published", rules, stored, forgotten)
	proxy := p.add(m.address(), "kube-proxy", "install kube-proxy", p.proxyAddon(m), m.serving).ID
	dns := p.add(m.address(), "dns", "install CoreDNS", p.dnsAddon(m), m.serving).ID
	p.addons = p.add("", "controllers", "wait for the controllers", AwaitControllers{}, p.published, proxy, dns, m.started).durably().
		records(func(s *state.State) { s.Published, s.Seed = p.settings, nil }).ID
}

func (p *planner) proxyAddon(m *member) Sequence {
	do := p.phase(m, "addon kube-proxy", p.layout.MasterConfig())
	switch existed := p.State.Founded() || p.State.Seed != nil; {
	case !existed:
	case len(do) == 0:
		do = append(do, DeleteObjects{Objects: []kube.Object{kube.Proxy()}})
	default:
		do = append(do, RestartProxy{Revision: string(p.settings)[:12]})
	}
	return do
}

func (p *planner) dnsAddon(m *member) Sequence {
	do := p.phase(m, "addon coredns", p.layout.MasterConfig())
	if len(do) > 0 {
		return Sequence{InstallDNS{Phase: do, Kubeadm: p.kubeadmPath(m), ConfigPath: p.layout.MasterConfig()}}
	}
	return do
}
