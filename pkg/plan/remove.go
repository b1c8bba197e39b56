package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/etcd"
	"slipway/pkg/graph"
	"slipway/pkg/node"
	"slipway/pkg/state"
)

// takeDown wipes every host that the cluster has claimed, all at once.
func (p *planner) takeDown() {
	for _, address := range slices.Sorted(maps.Keys(p.Hosts)) {
		host := p.Hosts[address]
		switch {
		case host.refusesUs():
			p.refuse(address, host.Err.Error(), "give its login with -u, -p or -i, or switch it off")
		case host.Facts == nil:
			p.note("%s is not wiped: %v; once it is back, run slipway reset --cluster %s --nodes %s", address, host.Err, p.Spec.Name, address)
		case host.Facts.Claim == nil:
		case host.Facts.Claim.UID != p.State.UID && slices.ContainsFunc(p.State.Hosts, func(h *state.Host) bool { return h.Address == address }):
			p.note("%s is not wiped: it now belongs to another cluster", address)
		case host.Facts.Claim.Cluster != p.Spec.Name:
			p.refuse(address, "it belongs to the cluster "+host.Facts.Claim.Cluster, "name that cluster with --cluster")
		default:
			p.wipe(address, host).records(func(s *state.State) { forget(s, host.Facts.MachineID) })
		}
	}
}

func forget(s *state.State, machineID string) {
	s.Hosts = slices.DeleteFunc(s.Hosts, func(h *state.Host) bool { return h.MachineID == machineID })
}

// wipe gives a host back. A volume that stays mounted stops it before any hook can delete through it.
func (p *planner) wipe(address string, host *Host, needs ...graph.ID) *Step {
	p.lose("%s (%s) is wiped: its pods, its container runtime and its Kubernetes data", address, host.Facts.Hostname)
	release := node.Release{Paths: []string{string(p.layout)}}
	if undo := host.Undo; undo != nil {
		if release.Ranges = undo.Ranges; !undo.Native {
			p.note("a published image's hooks do not turn swap, the firewall or SELinux back on, nor unload kernel modules")
		}
	}
	return p.add(address, "wipe", "wipe the host", Sequence{ForgetJobs{Prefix: joinJobs}, StopPods{}, cleanHooks(host), Release{Release: release}}, needs...)
}

func (p *planner) removeMember(was *state.Host) RemoveMember {
	remove := RemoveMember{Member: etcd.MemberAt(was.NodeName, was.NodeAddresses[0])}
	for _, m := range p.presentMasters() {
		if m.now.MachineID != was.MachineID {
			remove.Through = append(remove.Through, m.address())
		}
	}
	return remove
}

// leaveEtcd takes a host out of etcd.
func (p *planner) leaveEtcd(l *leaver) Sequence {
	if !l.was.Master || p.config.ExternalEtcd() != nil || p.founding {
		return nil
	}
	return Sequence{p.removeMember(l.was)}
}

// removeDead drops the hosts that are gone before anything joins: etcd takes no member while one is
// dead, and a new machine may bring the same name.
func (p *planner) removeDead() {
	present := map[string]bool{}
	for _, m := range p.present() {
		present[m.now.MachineID] = true
	}
	for _, l := range p.leaving {
		if l.Host != nil {
			continue
		}
		p.lose("%s (%s) is removed from the cluster; it is off or has been reinstalled, so nothing on it is wiped", l.was.Address, l.was.NodeName)
		p.note("if %s comes back as it was, wipe it with: slipway reset --cluster %s --nodes %[1]s", l.was.Address, p.Spec.Name)
		do := p.leaveEtcd(l)
		if !p.founding {
			do = append(do, ChangeNode{Name: l.was.NodeName, Change: Delete})
		}
		id := l.was.MachineID
		if present[id] {
			id = formerID(l.was)
		}
		p.removed = p.add("", "remove-"+l.was.MachineID, "remove "+l.was.NodeName+" from the cluster", do, p.removed).
			records(func(s *state.State) { forget(s, id) }).ID
		p.serial = p.removed
	}
}

// removeLive drains and wipes the hosts that leave, once those that come have joined.
func (p *planner) removeLive() {
	live := where(p.leaving, func(l *leaver) bool { return l.Host != nil })
	if len(live) == 0 {
		return
	}
	joined := p.all("", "grown", append(each(p.present(), func(m *member) graph.ID { return cmp.Or(m.done, m.runtime) }), p.leader.serving)...)
	for _, l := range live {
		host, name, last := l.was.Address, l.was.NodeName, joined
		if p.Cluster != nil && p.Cluster.Nodes[name].Ready {
			last = p.add(host, "drain", "drain the node", ChangeNode{Name: name, Change: Evacuate}, last).ID
		}
		if do := p.leaveEtcd(l); do != nil {
			last = p.add(host, "leave-etcd", "leave etcd", do, last, p.serial).ID
			p.serial = last
		}
		// The kubelet must be gone before its Node is, or it would register again.
		last = p.wipe(host, l.Host, last).ID
		p.add("", "remove-"+l.was.MachineID, "remove "+name+" from the cluster", ChangeNode{Name: name, Change: Delete}, last).
			records(func(s *state.State) { forget(s, l.was.MachineID) })
	}
}

// checkQuorum refuses a change of masters that etcd would not survive, or would not take.
func (p *planner) checkQuorum() {
	leaving := where(p.leaving, func(l *leaver) bool { return l.was.Master })
	adding := slices.ContainsFunc(p.masters(), func(m *member) bool { return m.joining() && !m.now.Founder })
	if p.founding || p.config.ExternalEtcd() != nil || len(leaving) == 0 && !adding {
		return
	}
	staying := where(p.masters(), func(m *member) bool { return m.was.Joined && !m.stale })
	down := where(staying, func(m *member) bool { return !m.present() || !m.Voting })
	switch {
	case len(down) == len(staying):
		p.refuse("", "etcd has no quorum, so its members cannot change", "start the masters that are off, or restore a backup")
	case adding && len(down) > 0:
		p.refuse(down[0].address(), "etcd takes no new member while this one is down", "start it, or delete it first")
	case len(staying)-len(down) <= len(staying)/2:
		p.refuse("", fmt.Sprintf("only %d of the %d masters that would remain are up, so etcd would lose its quorum", len(staying)-len(down), len(staying)),
			"start or delete "+down[0].address()+" first")
	}
}

// uninstall removes the images that the spec no longer has, the latest first.
func (p *planner) uninstall() {
	for _, was := range slices.Backward(p.State.Images) {
		if slices.ContainsFunc(p.Images, func(i *Image) bool { return i.Repository() == was.Repository }) || !p.namesImage(was.Repository) {
			continue
		}
		ref := was.Latest().Image.Ref
		var do Sequence
		if was.Type == contract.Application {
			p.lose("%s is uninstalled: %s", ref, p.describeRemoval(was))
			do = Sequence{Uninstall{Repository: was.Repository, DeleteData: p.DeleteData}}
		} else if was.Current != nil {
			p.note("%s is no longer sent to hosts; what its commands did there stays", ref)
		}
		p.installed = p.add("", "uninstall-"+slug(was.Repository), "uninstall "+ref, do, p.leader.serving, p.addons, p.installed).records(func(s *state.State) {
			s.Images = slices.DeleteFunc(s.Images, func(i *state.Image) bool { return i.Repository == was.Repository })
		}).ID
	}
}

func (p *planner) describeRemoval(was *state.Image) string {
	names := texts(was.Releases)
	names = append(names, texts(was.Select(func(o state.Object) bool { return o.Created && (p.DeleteData || !o.HoldsData()) }))...)
	if len(names) == 0 {
		return "it created no objects"
	}
	return "\n    " + strings.Join(names, "\n    ")
}
