package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"slipway/pkg/contract"
	"slipway/pkg/fleet"
	"slipway/pkg/kube"
	"slipway/pkg/plan"
	"slipway/pkg/ssh"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// Prepared is a plan, with what was seen to make it.
type Prepared struct {
	*plan.Plan
	Input plan.Input

	draft *Draft
	// api is nil if no API server answered.
	api *kube.Client
}

// Prepare observes the hosts that a draft is about, and plans. It changes nothing.
func (s *Session) Prepare(ctx context.Context, d *Draft) (*Prepared, error) {
	p, err := s.observe(ctx, d)
	if err != nil {
		return nil, err
	}
	if p.Plan, err = plan.Make(p.Input); p.Plan != nil {
		var unlinked plan.Problems
		problems, _ := errors.AsType[plan.Problems](err)
		if linkErr := s.checkLinks(ctx, p.Links); errors.As(linkErr, &unlinked) {
			err = slices.Concat(problems, unlinked)
		} else if err == nil {
			err = linkErr
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.leaveStrangers(ctx, p))
	}
	p.Losses = append(d.losses, p.Losses...)
	return p, nil
}

func (s *Session) observe(ctx context.Context, d *Draft) (*Prepared, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	if !d.state.Founded() {
		// An unfinished cluster has nothing to leave as it is.
		d.Whole = true
	}
	d.nameChangedSettings()
	p := &Prepared{draft: d, Input: plan.Input{
		Spec: d.Spec, Added: d.added, State: d.state, Options: d.Options, Hosts: map[string]*plan.Host{},
		Token: strings.ToLower(rand.Text()[:6] + "." + rand.Text()[:16]),
	}}
	in := &p.Input
	s.Reporter.Hide(append(d.Spec.Secrets(), in.Token, d.state.Secrets.RegistryPassword))
	if err := s.observeHosts(ctx, in, s.concerned(d, d.Whole)); err != nil || len(d.Spec.Hosts) == 0 {
		return p, err
	}
	if err := s.loadImages(ctx, d, in); err != nil {
		return nil, errors.Join(err, s.leaveStrangers(ctx, p))
	}
	err := s.observeHosts(ctx, in, s.concerned(d, reachesWorkers(in)))
	if err == nil {
		err = s.observeHosts(ctx, in, s.dropped(in))
	}
	if err == nil {
		p.api, err = s.observeCluster(ctx, in)
	}
	return p, err
}

// concerned lists the logins of the masters and the named hosts, or of all.
func (s *Session) concerned(d *Draft, all bool) map[string]ssh.Login {
	saved, named := map[string]ssh.Login{}, map[string]bool{}
	for _, host := range d.state.Hosts {
		saved[host.Address] = s.savedLogin(host.Login)
	}
	if len(d.Spec.Hosts) == 0 {
		for _, host := range d.wiping {
			saved[host.Address] = d.Spec.Login(host).Over(saved[host.Address])
		}
		return saved
	}
	for _, address := range d.NamedHosts {
		named[address] = true
	}
	logins := map[string]ssh.Login{}
	for _, host := range d.Spec.Hosts {
		if all || host.IsMaster() || named[host.Address] {
			logins[host.Address] = s.Login.Over(d.Spec.Login(host)).Over(saved[host.Address])
		}
	}
	return logins
}

// dropped lists the logins of the recorded hosts that the spec no longer has, at any address.
func (s *Session) dropped(in *plan.Input) map[string]ssh.Login {
	kept := map[string]bool{}
	for _, host := range in.Spec.Hosts {
		if kept[host.Address] = true; in.Hosts[host.Address] != nil && in.Hosts[host.Address].Facts != nil {
			kept[in.Hosts[host.Address].Facts.MachineID] = true
		}
	}
	logins := map[string]ssh.Login{}
	for _, host := range in.State.Hosts {
		if !kept[host.Address] && !kept[host.MachineID] && (in.Whole || slices.Contains(in.NamedHosts, host.Address)) {
			logins[host.Address] = s.savedLogin(host.Login)
		}
	}
	return logins
}

// reachesWorkers reports whether a change concerns every worker: it changes the masters, or what all hosts get.
func reachesWorkers(in *plan.Input) bool {
	masters := map[string]bool{}
	for _, host := range in.Spec.Hosts {
		if host.IsMaster() {
			masters[host.Address] = true
		}
	}
	for _, host := range in.State.Hosts {
		if host.Master && (!masters[host.Address] || !host.Joined || slices.Contains(in.NamedHosts, host.Address)) {
			return true
		}
		delete(masters, host.Address)
	}
	return len(masters) > 0 || in.Prune || in.RenewCertificates || slices.ContainsFunc(in.Images, func(i *plan.Image) bool {
		return slices.Contains(in.NamedImages, i.Repository()) && i.Kind() != contract.Application
	})
}

// Abandon ends a plan that will not be run.
func (s *Session) Abandon(ctx context.Context, p *Prepared) error { return s.leaveStrangers(ctx, p) }

// leaveStrangers takes the helper off the hosts that no cluster has claimed.
func (s *Session) leaveStrangers(ctx context.Context, p *Prepared) error {
	return fleet.Each(slices.Collect(maps.Keys(p.Input.Hosts)), func(address string) error {
		if facts := p.Input.Hosts[address].Facts; facts == nil || facts.Claim != nil || ctx.Err() != nil {
			return nil
		}
		return s.Fleet.Leave(ctx, address)
	})
}

// fetchSeed makes sure that this machine has the snapshot which the cluster is to start from.
func (s *Session) fetchSeed(ctx context.Context, in plan.Input, seed state.Snapshot) error {
	path := s.local.Snapshot(seed.Digest)
	sound := func() bool { digest, err := tree.SumFile(path); return err == nil && digest == seed.Digest }
	for _, address := range slices.Sorted(maps.Keys(in.Hosts)) {
		dir := plan.LayoutOf(in.Spec).Snapshots()
		if host := in.Hosts[address]; !sound() && host.Facts != nil && host.Facts.Placed[dir] != "" {
			if err := errors.Join(s.local.Make(), CopyOut(ctx, s.Fleet.Reader(address), dir+"/"+string(seed.Digest), path)); err != nil {
				s.Reporter.Note(fmt.Sprintf("%s has no copy of the snapshot: %v", address, err))
			}
		}
	}
	if !sound() {
		return fmt.Errorf("the etcd snapshot of %s is neither on this machine nor on a master: restore a backup", seed.Taken.Format(time.DateTime))
	}
	return nil
}
