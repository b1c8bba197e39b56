package plan

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"

	"slipway/pkg/clusterfile"
	"slipway/pkg/graph"
	"slipway/pkg/kubeadm"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// accept records the spec and its hosts before any is changed, so that a later run knows them as
// ours. What an upgrade or a move must do first, while the cluster is still as it was, comes before it.
func (p *planner) accept() {
	needs := []graph.ID{p.prepareUpgrade(), p.salvage()}
	records := map[string]state.Host{}
	same := p.State.Settings[p.settings].Version != "" && bytes.Equal(encode(p.Spec.WithoutLogins()), encode(p.State.Spec.WithoutLogins())) &&
		bytes.Equal(encode(p.Added), encode(p.State.Added)) && (!p.founding || p.founders == p.State.Founders)
	for _, m := range p.present() {
		record := m.was
		record.MachineID, record.Address, record.Login, record.Master, record.Arch = m.now.MachineID, m.now.Address, m.now.Login, m.now.Master, m.now.Arch
		record.NodeName, record.Founder, record.Stale = m.now.NodeName, m.now.Founder && (p.founding || !m.stale), m.stale
		if record.Joined = m.was.Joined && !m.stale; p.founding || !m.moved() {
			// Otherwise the old address is still needed, to find the etcd member that must go.
			record.NodeAddresses = m.now.NodeAddresses
		}
		m.now.Founder = record.Founder
		records[record.MachineID] = record
		same = same && m.was.MachineID != "" && m.was.Address == record.Address && m.was.Stale == m.stale
		if m.moved() {
			p.note("%s is renumbered from %s to %s", m.now.NodeName, m.was.NodeAddresses[0], m.ip())
		}
	}
	// A machine that was reset and comes back has two records, until its old one has been dealt with.
	returning := where(p.leaving, func(l *leaver) bool { _, ok := records[l.was.MachineID]; return ok })
	step := p.add("", "accept", "record the spec", nil, needs...).durably().records(func(s *state.State) {
		s.Spec, s.Added, s.Renumbered = *p.Spec, p.Added, p.renumbered()
		if s.Settings == nil {
			s.Settings = map[tree.Digest]kubeadm.Options{}
		}
		s.Settings[p.settings] = p.options
		if p.founding {
			s.Founders, s.Published = p.founders, ""
		}
		for _, l := range returning {
			s.Host(l.was.MachineID).MachineID = formerID(l.was)
		}
		for _, host := range s.Hosts {
			if record, ok := records[host.MachineID]; ok {
				*host = record
				delete(records, host.MachineID)
			}
		}
		for _, m := range p.present() {
			if record, ok := records[m.now.MachineID]; ok {
				s.Hosts = append(s.Hosts, &record)
			}
		}
	})
	if same {
		step.Check, step.Title = true, ""
	}
	p.accepted = step.ID
}

func formerID(was *state.Host) string { return "former-" + was.MachineID }

// prepareUpgrade checks the settings against the new version's own programs, and takes a checkpoint.
func (p *planner) prepareUpgrade() graph.ID {
	if p.founding || !p.changesSince(p.State.Published).Version {
		return ""
	}
	from, to := p.State.Settings[p.State.Published].Version, p.options.Version
	p.note("Kubernetes is upgraded from %s to %s", from, to)
	for _, m := range p.members {
		if !m.present() {
			p.refuse(m.address(), "it cannot be reached, and an upgrade needs every host", "start it, or delete it first")
		}
	}
	if c := p.State.Checkpoint; c != nil && c.Upgrade == to && slices.ContainsFunc(p.State.Spec.Images, func(i clusterfile.Image) bool { return i.Ref == p.rootfs.Image.Ref }) {
		return "" // this upgrade has begun, and its checkpoint must stay the one from before it
	}
	m := p.leader
	content := p.rootfs.Content[m.now.Arch]
	staged := p.layout.Image(content.ID)
	configure := p.configureFor(m, ForMaster, p.layout.etc("kubeadm-check.yaml"))
	checked := p.add(m.address(), "check-upgrade", "check the settings against "+to, Sequence{
		Send{Dir: staged, Files: archive(content), RelayIP: m.ip().String()},
		configure,
		run(staged+"/bin/kubeadm", "config", "images", "list", "--config", configure.Path),
		CheckGates{Old: "kubelet", New: staged + "/bin/kubelet", Version: to, Gates: p.config.FeatureGates()},
	}).ID
	if p.config.ExternalEtcd() != nil {
		p.note("the external etcd is not Slipway's to snapshot, so this upgrade cannot be rolled back")
		return checked
	}
	checkpoint := state.Checkpoint{Spec: p.State.Spec, Images: p.State.Images, Upgrade: to}
	return p.add("", "checkpoint", fmt.Sprintf("take a snapshot of etcd at %s", from),
		Checkpoint{Checkpoint: checkpoint, Dir: p.layout.Snapshots()}, checked).durably().ID
}

// salvage saves the data of an etcd whose masters have all moved, for the new one to start from.
func (p *planner) salvage() graph.ID {
	if !p.salvaging || p.State.Seed != nil {
		return ""
	}
	addresses := map[string]netip.Addr{}
	for _, m := range p.masters() {
		if m.was.Joined {
			addresses[m.address()] = m.was.NodeAddresses[0]
		}
	}
	return p.add("", "salvage", "save etcd's data from the masters' disks", Salvage{Masters: addresses, Manifest: manifestPath("etcd")}).durably().ID
}

func (p *planner) renumbered() bool {
	return p.State.Renumbered || slices.ContainsFunc(p.present(), (*member).moved)
}
