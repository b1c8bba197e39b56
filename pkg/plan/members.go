package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"slipway/pkg/clusterfile"
	"slipway/pkg/etcd"
	"slipway/pkg/graph"
	"slipway/pkg/kubeadm"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// member is a host of the spec.
type member struct {
	*Host
	spec clusterfile.Host
	// was is its record, zero for a new host; now is its record once the plan has run.
	was, now state.Host
	// stale says that it must lose its Kubernetes identity and join again.
	stale bool
	// wiped says that its hooks are taken back first, and with them what was placed.
	wiped bool

	env   map[string]string
	files tree.Tree
	hooks []hook

	claimed, cleared, placed, content, stocked, named, registry, runtime, serving, registered, started, done graph.ID
}

// present tells a member that this run can and may change.
func (m *member) present() bool { return m.Host != nil && m.Facts != nil }

func (m *member) joining() bool { return m.present() && (!m.was.Joined || m.stale) }

func (m *member) master() bool { return m.now.Master }

func (m *member) address() string { return m.spec.Address }

func (m *member) ip() netip.Addr { return m.now.NodeAddresses[0] }

func (m *member) moved() bool {
	return m.was.MachineID != "" && !slices.Equal(m.was.NodeAddresses, m.now.NodeAddresses)
}

func (m *member) etcd() etcd.Member { return etcd.MemberAt(m.now.NodeName, m.ip()) }

func (p *planner) present() []*member { return where(p.members, (*member).present) }

func (p *planner) masters() []*member { return where(p.members, (*member).master) }

func (p *planner) presentMasters() []*member { return where(p.masters(), (*member).present) }

func (p *planner) presentWorkers() []*member {
	return where(p.present(), func(m *member) bool { return !m.master() })
}

// leaver is a recorded host that the spec no longer has.
type leaver struct {
	// Host is nil if the machine is no longer to be found at its address.
	*Host
	was *state.Host
}

// matchHosts pairs the spec's hosts with the recorded ones, by machine id.
func (p *planner) matchHosts() {
	byID, byAddress := map[string]*state.Host{}, map[string]*state.Host{}
	for _, was := range p.State.Hosts {
		byID[was.MachineID], byAddress[was.Address] = was, was
	}
	kept := map[*state.Host]bool{}
	for _, spec := range p.Spec.Hosts {
		m := &member{spec: spec, Host: p.Hosts[spec.Address]}
		was := byAddress[spec.Address]
		if m.present() {
			was = byID[m.Facts.MachineID]
			if was != nil && was.Rootfs.ID != "" && m.Facts.Claim == nil && !was.Adopting {
				was = nil // it has been reinstalled or reset, and is new to the cluster
			}
		}
		if was != nil {
			m.was, m.now, kept[was] = *was, *was, true
		}
		if p.admit(m) {
			p.members = append(p.members, m)
		}
	}
	for _, was := range p.State.Hosts {
		switch seen := p.Hosts[was.Address]; {
		case kept[was]:
		case !p.namesHost(was.Address):
			p.note("%s has not finished leaving: delete it again, or add it back", was.Address)
		case seen != nil && seen.refusesUs():
			p.refuse(was.Address, seen.Err.Error(), "give its login with -u, -p or -i, or switch it off")
		default:
			p.leaving = append(p.leaving, &leaver{p.stillOurs(was), was})
		}
	}
}

// stillOurs returns what was seen of a recorded host, if that machine was reached and is still claimed.
func (p *planner) stillOurs(was *state.Host) *Host {
	seen := p.Hosts[was.Address]
	if seen == nil || seen.Facts == nil || seen.Facts.MachineID != was.MachineID || seen.Facts.Claim == nil || seen.Facts.Claim.UID != p.State.UID {
		return nil
	}
	return seen
}

// admit fills in a member's record, and says whether it has a part in this plan.
func (p *planner) admit(m *member) bool {
	named := p.namesHost(m.address())
	if !m.was.Joined && !named && p.State.Founded() {
		p.note("%s has not finished joining: add it again, or delete it", m.address())
		return false
	}
	if !m.present() {
		switch {
		case m.Host == nil:
		case !m.was.Joined:
			p.refuse(m.address(), m.Err.Error(), "")
		case named:
			p.Unreached = append(p.Unreached, m.address())
			fallthrough
		default:
			p.note("%s is left as it is: %v", m.address(), m.Err)
		}
		return m.was.Joined
	}
	if m.was.MachineID != "" && m.was.Master != m.spec.IsMaster() {
		p.refuse(m.address(), "its role cannot change between master and node", "delete the host, then add it in its new role")
	}
	m.now.MachineID, m.now.Address, m.now.Login = m.Facts.MachineID, m.address(), p.Spec.Login(m.spec)
	m.now.Master, m.now.Arch = m.spec.IsMaster(), m.Facts.Arch
	m.now.NodeName = cmp.Or(m.spec.NodeName, m.was.NodeName, strings.ToLower(m.Facts.Hostname))
	if m.was.Joined && m.now.NodeName != m.was.NodeName {
		p.refuse(m.address(), fmt.Sprintf("Kubernetes cannot rename the node %s to %s", m.was.NodeName, m.now.NodeName), "delete the host, then add it under its new name")
	}
	p.chooseAddresses(m)
	// One that was removed while it was off still has its old identity.
	m.stale = m.was.Stale || m.moved() || m.was.MachineID == "" && m.Facts.Claim != nil
	return true
}

func (p *planner) chooseAddresses(m *member) {
	var interfaces []clusterfile.Interface
	held := 0
	for _, link := range m.Facts.Interfaces {
		interfaces = append(interfaces, clusterfile.Interface{Name: link.Name, Addresses: link.Addresses})
		held += len(where(link.Addresses, func(prefix netip.Prefix) bool { return slices.Contains(m.was.NodeAddresses, prefix.Addr()) }))
	}
	selector := cmp.Or(m.spec.NodeAddress, p.Spec.NodeAddress)
	if selector == "" && held > 0 && held >= len(m.was.NodeAddresses) {
		return // a node keeps its addresses while it has them, whatever links its pods have added
	}
	families := p.Spec.Kubeadm.Families()
	if families == nil && p.State.Founded() {
		for _, address := range p.State.Settings[p.State.Published].MasterAddresses {
			families = append(families, kubeadm.FamilyOf(address))
		}
	}
	addresses, err := clusterfile.SelectNodeAddresses(selector, m.address(), interfaces, families)
	if err != nil {
		p.refuse(m.address(), err.Error(), "")
	}
	m.now.NodeAddresses = addresses
}

// chooseLeader decides whether the masters found a control plane, and which acts for the cluster.
func (p *planner) chooseLeader() {
	masters := p.presentMasters()
	for _, m := range p.masters() {
		p.masterAddresses = append(p.masterAddresses, m.ip().String())
	}
	moved := slices.ContainsFunc(masters, func(m *member) bool { return m.was.Joined && m.moved() })
	quorum := slices.ContainsFunc(masters, func(m *member) bool { return m.Voting && !m.moved() })
	p.salvaging = moved && !quorum && p.config.ExternalEtcd() == nil
	p.founding = !p.State.Founded() || p.salvaging || !slices.ContainsFunc(masters, func(m *member) bool { return !m.moved() })
	if p.founding {
		p.chooseFounders()
	}
	candidates := where(masters, func(m *member) bool { return !m.joining() || m.now.Founder && !m.stale || p.founding })
	if len(candidates) == 0 {
		p.refuse("", fmt.Sprintf("none of the masters of the cluster %s would remain, or none can be reached", p.Spec.Name),
			"keep one until the new masters have joined; for a separate cluster, choose another name")
		return
	}
	p.leader = candidates[max(slices.IndexFunc(candidates, func(m *member) bool { return m.Serving }), 0)]
	for _, m := range append([]*member{p.leader}, where(masters, func(m *member) bool { return m != p.leader })...) {
		p.Masters = append(p.Masters, Master{m.address(), p.apiAddress(m)})
	}
}

func (p *planner) apiAddress(m *member) netip.AddrPort {
	return netip.AddrPortFrom(m.ip(), uint16(p.config.APIPort())) //nolint:gosec // kubeadm.New has checked it
}

func (p *planner) chooseFounders() {
	var founders []etcd.Member
	for _, m := range p.masters() {
		founders = append(founders, m.etcd())
	}
	p.founders = etcd.InitialCluster(founders)
	for _, m := range p.members {
		if !m.present() {
			p.refuse(m.address(), "it cannot be reached, and the whole cluster must start again", "start it, or give its new address")
			continue
		}
		m.now.Founder = m.master()
		m.stale = m.stale || m.was.MachineID != "" && (p.founders != p.State.Founders || p.salvaging)
	}
}
