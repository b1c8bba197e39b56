package plan

import (
	"slices"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/graph"
	"slipway/pkg/node"
	"slipway/pkg/state"
)

// installRuntime brings a host to where it can run pods. Registry is the step after which it can pull images.
func (p *planner) installRuntime(m *member, registry graph.ID) {
	ready := []graph.ID{m.claimed, m.cleared}
	m.named = p.nameEndpoints(m, ready)
	site := p.applySite(m, ready)
	undo := p.keep(m, fileSet{name: "undo", title: "note how to undo the hooks", files: []node.File{p.undoFile(m)}}, ready...)
	last := []graph.ID{m.placed, undo, site}
	if m.was.Rootfs.ID != "" {
		m.runtime = p.reviveRuntime(m, last)
		m.registry = m.runtime
		return
	}
	for _, h := range m.hooks {
		var do Sequence
		switch {
		case h.name == contract.InitRegistry:
			// It must have every image before other hosts can find it.
			do, last = p.registrySetup(m), append(last, m.content, m.named)
		case h.name == contract.Init && !p.rootfs.some().Native():
			last = append(last, m.named)
			if !p.rootfs.some().RegistryInContainer() {
				last = append(last, registry)
			} else if lists := m.files.Sub("images/shim"); len(lists) > 0 {
				do = Sequence{run("cp", "-aT", p.layout.Rootfs()+"/images/shim", "/var/lib/image-cri-shim")}
			}
		}
		job := node.Job{Name: hookJobs + string(h.name), Key: p.hookKey(m), Volatile: true, Command: hookCommand(p.layout.Rootfs(), h.line, p.environ(m.env))}
		id := p.add(m.address(), string(h.name), "run the hook "+string(h.name), append(do, Job{Job: job}), last...).ID
		if h.name == contract.InitRegistry {
			if m.registry = id; p.rootfs.some().Native() {
				last = last[:len(last)-2] // its init does not need the registry
				continue
			}
		}
		last = []graph.ID{id}
	}
	m.runtime = p.all(m.address(), "runtime", append(last, m.named)...)
}

func (p *planner) registrySetup(m *member) Sequence {
	credentials := RegistryCredentials{Dir: p.layout.Rootfs() + "/etc", User: m.env["registryUsername"], Password: m.env["registryPassword"]}
	if p.rootfs.some().Native() {
		credentials.Domain = m.env["registryDomain"]
	}
	return Sequence{credentials}
}

// reviveRuntime mends a host whose hooks have run: it starts units that were stopped and, where the
// hooks can be repeated, installs again what is gone. A new rootfs is left to the roll.
func (p *planner) reviveRuntime(m *member, needs []graph.ID) graph.ID {
	var mend Sequence
	if m.joining() && m.was.Rootfs.Inputs != m.now.Rootfs.Inputs {
		mend = p.replaceRootfs(m)
	} else if m.was.Rootfs.Inputs == m.now.Rootfs.Inputs && p.damaged(m) {
		if !p.rootfs.some().Native() {
			p.refuse(m.address(), "its kubelet or container runtime is gone, and the image's hooks cannot be repeated", "delete the host, then add it again")
		}
		mend = p.replaceRootfs(m)
	}
	if line := p.hookLine(contract.InitRegistry, m.now.Arch); m.now.Rootfs.Registry && !m.was.Rootfs.Registry && !p.rootfs.some().Native() {
		job := node.Job{Name: hookJobs + string(contract.InitRegistry), Key: p.hookKey(m), Command: hookCommand(p.layout.Rootfs(), line, p.environ(m.env))}
		mend, needs = append(mend, p.registrySetup(m), Job{Job: job}), append(needs, m.stocked)
	}
	var stopped []string
	for _, name := range runtimeUnits() {
		ours := name != "registry" || m.was.Rootfs.Registry
		if unit := m.Facts.Units[name]; ours && unit.Exists && (!unit.Active || !unit.Enabled) && (name != "kubelet" || !m.joining()) {
			stopped = append(stopped, name)
		}
	}
	if stopped != nil {
		mend = append(mend, run(append([]string{"systemctl", "enable", "--now"}, stopped...)...))
	}
	if mend == nil {
		return p.all(m.address(), "runtime", append(needs, m.named)...)
	}
	return p.add(m.address(), "runtime", strings.TrimSuffix("mend the runtime: start "+strings.Join(stopped, ", "), ": start "), mend, append(needs, m.named)...).
		recordsHost(m, func(h *state.Host) { h.Rootfs.Registry = m.now.Rootfs.Registry }).ID
}

func runtimeUnits() []string {
	return []string{"containerd", "crio", "cri-docker", "image-cri-shim", "registry", "kubelet"}
}

func (p *planner) damaged(m *member) bool {
	gone := m.Facts.Programs["kubelet"] == "" || !m.Facts.Units["kubelet"].Exists
	if !p.rootfs.some().Native() {
		return gone
	}
	return gone || m.Facts.Programs["containerd"] == "" || !m.Facts.Units["containerd"].Exists ||
		slices.ContainsFunc(runtimeFiles(), func(path string) bool { _, ok := m.Facts.Files[path]; return !ok })
}

func runtimeFiles() []string {
	return []string{"/etc/containerd/config.toml", "/etc/containerd/certs.d/_default/hosts.toml", unitDir + "/kubelet.service.d/10-kubeadm.conf"}
}

// replaceRootfs installs the programs of a rootfs over those of another.
func (p *planner) replaceRootfs(m *member) Sequence {
	if line := p.hookLine(contract.Upgrade, m.now.Arch); line != "" {
		var do Sequence
		if m.now.Rootfs.Registry {
			do = p.registrySetup(m)
		}
		return append(do, Run{Command: hookCommand(p.layout.Rootfs(), line, p.environ(m.env))})
	}
	return p.replacePublished(m)
}
