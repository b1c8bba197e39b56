package plan

import (
	"cmp"
	"slices"
	"strings"

	"slipway/pkg/clusterfile"
	"slipway/pkg/node"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// The order in which files leave the operator: the control plane is the longest chain.
const (
	restPriority = iota
	workerPriority
	masterPriority
)

// clearHosts claims new hosts, and takes back whatever an earlier run left half done on unfinished ones.
func (p *planner) clearHosts() {
	for _, m := range p.present() {
		if m.Facts.Claim == nil || m.Undo == nil {
			m.claimed = p.add(m.address(), "claim", "claim the host", p.claim(m)).records(func(*state.State) {}).ID
		}
		if !m.joining() {
			continue
		}
		m.claimed = p.moveStore(m)
		var undo Sequence
		m.wiped = m.was.Rootfs.ID == "" && spoilt(m.Facts, hookJobs, p.hookKey(m))
		if m.wiped || m.stale || spoilt(m.Facts, joinJobs, p.joinKey(m)) {
			undo = unjoin()
		}
		if m.wiped {
			if m.Facts.Placed[p.layout.Rootfs()] == "" {
				undo = append(undo, p.sendRootfs(m)) // a power cut may have emptied the hooks
			}
			undo = append(undo, cleanHooks(m.Host)...)
		}
		if dir := p.config.EtcdDataDir(); m.stale && m.master() && dir != "" {
			if !p.founding && m.was.MachineID != "" {
				undo = append(undo, p.removeMember(&m.was))
			}
			if _, ok := m.Facts.Files[dir+"/member"]; ok {
				undo = append(undo, run("rm", "-rf", "--one-file-system", "--", dir+"/replaced"), run("mv", "-T", "--", dir+"/member", dir+"/replaced"))
			}
		}
		if undo != nil {
			m.cleared = p.add(m.address(), "clear", "undo the earlier join", undo, m.claimed).durably().
				recordsHost(m, func(h *state.Host) { h.Stale, h.NodeAddresses = false, m.now.NodeAddresses }).ID
		}
	}
}

func (p *planner) hookKey(m *member) string { return string(m.now.Rootfs.Inputs) }

func (p *planner) joinKey(m *member) string {
	return string(digestOf([]any{p.settings, m.now.NodeName, m.now.NodeAddresses}))
}

func (p *planner) claim(m *member) Claim {
	claim := Claim{Claim: node.Claim{Cluster: p.Spec.Name, UID: p.State.UID, Role: clusterfile.RoleNode, Adopted: m.was.Adopting}}
	if m.master() {
		claim.Role = clusterfile.RoleMaster
		if dir := p.config.EtcdDataDir(); dir != "" {
			claim.Paths = []string{dir}
		}
	}
	// Slipway replaces these after kubeadm and the kubelet have made them, and their versions must not come back.
	claim.Preserve = []string{KubeletConf, KubeletPKIDir + "/kubelet-client-current.pem"}
	if p.rootfs.some().Native() || m.was.Rootfs.ID != "" {
		return claim
	}
	return protect(claim, m)
}

func (p *planner) send(m *member, dir string, files tree.Tree, priority int) Send {
	return Send{Dir: dir, Files: files, Priority: priority, RelayIP: m.ip().String()}
}

func (p *planner) sendRootfs(m *member) Send {
	if m.master() {
		return p.send(m, p.layout.Rootfs(), m.files, masterPriority)
	}
	return p.send(m, p.layout.Rootfs(), m.files, workerPriority)
}

// lacks reports whether a folder on the host differs from files. Hooks may edit what is under etc.
func (m *member) lacks(dir string, files tree.Tree) bool {
	return m.wiped || m.Facts.Placed[dir] != files.Digest() ||
		slices.ContainsFunc(m.Drift[dir], func(name string) bool { return !strings.HasPrefix(name, "etc/") })
}

// placeFiles sends the rootfs to every host, and the container images to the masters or the site's registry.
func (p *planner) placeFiles() {
	if site := p.Spec.Site.PrivateRegistry; site != nil {
		if key := digestOf([]any{p.registry.Digest(), site.Address, site.Namespace}); key != p.State.Pushed {
			p.pushed = p.add("", "push", "push container images to "+site.Address, Push{Files: p.registry, Registry: *site}).
				records(func(s *state.State) { s.Pushed = key }).ID
		}
	}
	for _, m := range p.present() {
		if m.lacks(p.layout.Rootfs(), m.files) {
			m.placed = p.add(m.address(), "rootfs", "send the rootfs", p.sendRootfs(m), m.claimed, m.cleared).ID
		}
		if !m.now.Rootfs.Registry {
			m.content, m.stocked = p.pushed, p.pushed
			continue
		}
		// Pods may still run images that no cluster image has any more.
		dir := p.layout.Registry()
		kept := where(m.Registry, func(f tree.File) bool { return !p.Prune && !m.wiped && !slices.Contains(m.Drift[dir], f.Path) })
		wanted := tree.Overlay(kept, p.registry)
		if !m.lacks(dir, wanted) {
			continue
		}
		if m.was.Rootfs.ID == "" {
			// The control plane need not wait for the applications' images.
			base := tree.Overlay(kept, p.registryOf(p.rootfs))
			m.content = p.add(m.address(), "base-images", "send Kubernetes's container images", p.send(m, dir, base, masterPriority), m.claimed, m.cleared).ID
		}
		m.stocked = p.add(m.address(), "images", "send container images", p.send(m, dir, wanted, restPriority), m.claimed, m.cleared, m.content).ID
		m.content = cmp.Or(m.content, m.stocked)
	}
}
