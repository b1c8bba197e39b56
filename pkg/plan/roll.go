package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/etcd"
	"slipway/pkg/graph"
	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/state"
)

// everything is what a host needs whose last roll did not end, or whose version changes.
func everything() kubeadm.Changes {
	return kubeadm.Changes{APIServer: true, ControllerManager: true, Scheduler: true, Etcd: true, Kubelet: true, KubeProxy: true, DNS: true}
}

// mayRoll is false for commands that are about something else, such as adding a host.
func (p *planner) mayRoll() bool { return p.namesImage(p.rootfs.Repository()) }

// rolls reports whether a joined host must be given another rootfs or other settings.
func (p *planner) rolls(m *member) bool {
	if !m.present() || m.joining() || !p.mayRoll() {
		return false
	}
	return m.was.Rolling || m.was.Rootfs.Inputs != m.now.Rootfs.Inputs || m.was.Settings != m.now.Settings || p.lacksManifest(m)
}

func (p *planner) lacksManifest(m *member) bool {
	return m.master() && slices.ContainsFunc(ControlPlane(), func(component string) bool {
		_, ok := m.Facts.Files[manifestPath(component)]
		skipped := component == "etcd" && p.config.ExternalEtcd() != nil || p.config.Skips("control-plane/"+strings.TrimPrefix(component, "kube-"))
		return !ok && !skipped
	})
}

// roll changes the masters one at a time, then the add-ons, then the workers in batches.
// A host that does not come back stops all that would follow it.
func (p *planner) roll() {
	if !p.mayRoll() && !p.founding && (p.State.Published != p.settings || slices.ContainsFunc(p.members, func(m *member) bool { return m.was.Rolling })) {
		p.note("an upgrade or a change of settings is unfinished: run its command again, or slipway status --repair")
	}
	rolling := where(p.members, p.rolls)
	stocked := each(p.presentMasters(), func(m *member) graph.ID { return m.stocked })
	var staged []graph.ID
	for _, m := range rolling {
		p.checkRollable(m)
		staged = append(staged, p.stage(m, stocked))
	}
	var last []graph.ID
	if len(rolling) > 0 {
		last = []graph.ID{p.all("", "staged", append(staged, p.serial)...)}
	}
	// One that is down or half changed goes first, so that two are never down at once.
	for _, sound := range []bool{false, true} {
		for _, m := range rolling {
			if m.master() && sound == (m.Serving && !m.was.Rolling) {
				last = []graph.ID{p.rollHost(m, last)}
				p.serial = last[0]
			}
		}
	}
	if !p.founding && p.State.Published != p.settings && p.mayRoll() {
		last = []graph.ID{p.republish(last)}
	}
	workers := where(rolling, func(m *member) bool { return !m.master() })
	for batch := range slices.Chunk(workers, max(p.Batch, 1)) {
		last = each(batch, func(m *member) graph.ID { return p.rollHost(m, last) })
	}
	p.rolled = p.all("", "rolled", last...)
}

func (p *planner) checkRollable(m *member) {
	for _, name := range fixedVariables() {
		if was, now := m.was.Rootfs.Fixed[name], m.now.Rootfs.Fixed[name]; was != now && m.was.Rootfs.Fixed != nil {
			p.refuse(m.address(), fmt.Sprintf("%s cannot change from %q to %q on a joined host", name, was, now), "set it back, or delete the host and add it again")
		}
	}
	if m.was.Rootfs.ID == m.now.Rootfs.ID && m.was.Rootfs.Inputs != m.now.Rootfs.Inputs && p.hookLine(contract.Upgrade, m.now.Arch) == "" {
		p.refuse(m.address(), "the variables or Config documents of "+p.rootfs.Image.Ref+" have changed, and its hooks cannot be repeated on a joined host",
			"undo the change, or delete the host and add it again")
	}
}

func (p *planner) rollConfig(m *member) Configure {
	if m.master() {
		return p.configureFor(m, ForMaster, p.layout.MasterConfig())
	}
	return p.configureFor(m, ForKubelet, p.layout.etc("kubeadm-kubelet.yaml"))
}

// stage has kubeadm read the new settings, and pulls their images, while the node is still untouched.
func (p *planner) stage(m *member, stocked []graph.ID) graph.ID {
	configure := p.rollConfig(m)
	configure.Path = p.layout.etc("kubeadm-check.yaml")
	pull := Pull{Kubeadm: p.kubeadmPath(m), ConfigPath: configure.Path, Only: p.nodeImages()}
	if m.master() {
		pull.Only = p.nodeImages(ControlPlane()...)
	}
	return p.add(m.address(), "stage", "check the settings and pull images", Sequence{configure, pull}, append(stocked, m.placed, m.runtime)...).ID
}

func (p *planner) rollHost(m *member, needs []graph.ID) graph.ID {
	changes := p.changesSince(m.was.Settings)
	replaced := m.was.Rootfs.Inputs != m.now.Rootfs.Inputs || m.was.Rolling && p.hookLine(contract.Upgrade, m.now.Arch) != ""
	upgraded := changes.Version || m.was.Rootfs.ID != m.now.Rootfs.ID
	if changes.Version || m.was.Rolling || p.lacksManifest(m) {
		certificates := changes.Certificates || m.was.Rolling
		changes = everything()
		changes.Certificates = certificates
	}
	host, name := m.address(), m.now.NodeName
	last := p.add(host, "begin-roll", "", nil, needs...).durably().recordsHost(m, func(h *state.Host) { h.Rolling = true }).check().ID
	then := func(id, title string, do ...Action) { last = p.add(host, id, title, Sequence(do), last).ID }

	healthy := p.Cluster != nil && p.Cluster.Nodes[name].Ready
	if upgraded && healthy && len(p.members) > 1 {
		then("drain", "drain the node", ChangeNode{Name: name, Change: Drain})
	}
	if replaced {
		then("replace", "install "+p.rootfs.Image.Ref, p.replaceRootfs(m))
	}
	configure := p.rollConfig(m)
	then("reconfigure", "write the settings"+listed(changes.Keys), configure)
	if m.master() {
		p.rollControlPlane(m, changes, then)
	}
	if replaced || changes.Kubelet || changes.KubeletFlags {
		back := ChangeNode{Name: name, Change: AwaitReport}
		if healthy || m.was.Rolling && p.networked() {
			back.Change = AwaitReady
		}
		then("kubelet", "restart the kubelet", run("systemctl", "stop", "kubelet"), ChangeNode{Name: name, Change: Silence},
			p.phase(m, "kubelet-start", configure.Path), back)
	}
	m.done = p.add(host, "end-roll", "put the node back to work", Sequence{ChangeNode{Name: name, Change: Uncordon}, Flush{}}, last).
		recordsHost(m, func(h *state.Host) { h.Rolling, h.Rootfs, h.Settings = false, m.now.Rootfs, m.now.Settings }).ID
	return m.done
}

func (p *planner) networked() bool {
	return p.Cluster != nil && slices.ContainsFunc(slices.Collect(maps.Values(p.Cluster.Nodes)), func(n kube.Node) bool { return n.Ready })
}

func listed(keys []string) string {
	const shown = 3
	if len(keys) == 0 {
		return ""
	}
	if len(keys) > shown {
		keys = append(keys[:shown:shown], "...")
	}
	return " (" + strings.Join(keys, ", ") + ")"
}

func (p *planner) rollControlPlane(m *member, changes kubeadm.Changes, then func(id, title string, do ...Action)) {
	config := p.layout.MasterConfig()
	if changes.Certificates {
		// The API server and etcd read theirs again by themselves.
		then("certs", "issue certificates", run(append([]string{"rm", "-f", "--"}, leafFiles()...)...), p.phase(m, "certs all", config))
	}
	// All manifests are written before any is waited for, since the API may be down until then.
	var write, wait Sequence
	restart := func(component string, phase ...Action) {
		write, wait = append(write, phase...), append(wait, AwaitStaticPod{Node: m.now.NodeName, Path: manifestPath(component)})
	}
	if changes.Etcd && p.config.ExternalEtcd() == nil {
		var members []etcd.Member
		for _, master := range p.masters() {
			members = append(members, master.etcd())
		}
		// With "existing", a member that has lost its data never starts a cluster of its own.
		configure := p.configureFor(m, ForEtcd, p.layout.etc("kubeadm-etcd.yaml"))
		configure.Etcd = kubeadm.MasterOptions{EtcdInitialCluster: etcd.InitialCluster(members), EtcdClusterState: "existing"}
		restart("etcd", configure, p.phase(m, "etcd local", configure.Path))
		wait = append(wait, AwaitEtcd{})
	}
	for _, component := range []struct {
		name    string
		changed bool
	}{{"apiserver", changes.APIServer}, {"controller-manager", changes.ControllerManager}, {"scheduler", changes.Scheduler}} {
		if phase := p.phase(m, "control-plane "+component.name, config); component.changed && len(phase) > 0 {
			restart("kube-"+component.name, phase)
		}
	}
	if write != nil {
		then("control-plane", "restart the control plane", write, run("systemctl", "start", "kubelet"), wait, AwaitAPI{})
	}
}

// republish brings the cluster's own configuration and its add-ons to the settings.
func (p *planner) republish(needs []graph.ID) graph.ID {
	m, config := p.leader, p.layout.MasterConfig()
	changes := p.changesSince(p.State.Published)
	do := Sequence{p.configureFor(m, ForMaster, config), p.phase(m, "upload-config all", config)}
	if changes.Version {
		changes = everything()
		do = append(do, p.phase(m, "bootstrap-token", config), Token{Delete: true})
	}
	if changes.KubeProxy {
		do = append(do, p.proxyAddon(m))
	}
	if changes.DNS && p.config.Skips("addon/coredns") {
		do = append(do, DeleteObjects{Objects: []kube.Object{kube.DNS()}})
	} else if changes.DNS {
		do = append(do, p.dnsAddon(m))
	}
	p.addons = p.add(m.address(), "publish", "update the cluster's configuration and add-ons", do, append(needs, m.serving)...).
		after(each(p.presentWorkers(), func(m *member) graph.ID { return m.registered })...).
		records(func(s *state.State) { s.Published = p.settings }).ID
	return p.addons
}
