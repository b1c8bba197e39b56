// Package engine is the one way to change a cluster. A Session finds the cluster and, for a change,
// locks it; a Draft edits what is wanted; Prepare observes and plans; Run carries the plan out.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"slipway/pkg/act"
	"slipway/pkg/clusterfile"
	"slipway/pkg/fleet"
	"slipway/pkg/graph"
	"slipway/pkg/home"
	"slipway/pkg/image"
	"slipway/pkg/node"
	"slipway/pkg/plan"
	"slipway/pkg/ssh"
	"slipway/pkg/state"
)

// Reporter is told of everything that a run does.
type Reporter interface {
	graph.Observer
	act.Reporter
	// Hide names texts that must not be shown or logged.
	Hide(secrets []string)
}

// Options are what every operation on a cluster needs.
type Options struct {
	Home     home.Dir
	Name     string
	Dialer   *ssh.Dialer
	Store    func() (image.Mounter, error)
	Reporter Reporter
	// Patience bounds each wait for the cluster.
	Patience time.Duration

	// Known is a spec whose masters may hold the cluster's state, and whose logins win over saved ones.
	Known *clusterfile.Cluster
	// Login wins over saved logins; Fallback only fills what they lack.
	Login, Fallback ssh.Login
	// Verifying says that Store checks signatures, so that no image may come from elsewhere.
	Verifying bool
	// Holder says who is changing the cluster. Without one, the session only looks.
	Holder string
}

// Session is one operation's hold on a cluster.
type Session struct {
	Options
	Fleet *fleet.Fleet
	// State is the newest copy that was found, or nil.
	State *state.State

	local  state.Local
	unlock func() error
	// saved is State as it was found, encoded, and own is the operator's copy.
	saved []byte
	own   *state.State

	mu     sync.Mutex
	visits map[string]*visit
}

// visit is the first contact with a host.
type visit struct {
	err  error
	copy *state.State
}

// ErrNoCluster is returned for a cluster of which nothing is known.
var ErrNoCluster = errors.New("there is no such cluster")

// Open finds the newest state of a cluster, here or on its masters.
func Open(ctx context.Context, options Options) (_ *Session, err error) {
	if err := clusterfile.CheckName(options.Name); err != nil {
		return nil, err
	}
	s := &Session{Options: options, Fleet: fleet.New(options.Dialer), local: state.Local(options.Home.Cluster(options.Name)), visits: map[string]*visit{}}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.Holder != "" {
		if s.unlock, err = s.local.Lock(s.Holder); err != nil {
			return nil, err
		}
	}
	var damaged error
	if s.own, damaged = s.local.Load(); errors.Is(damaged, state.ErrNewer) {
		return nil, damaged
	}
	if err := s.find(ctx); err != nil {
		return nil, err
	}
	if s.State == nil {
		if damaged != nil && s.Known == nil {
			return nil, fmt.Errorf("%w; name a master with --via to read the cluster's own copy", damaged)
		}
		return s, nil
	}
	s.Reporter.Hide(secretsOf(s.State))
	s.saved, err = s.State.Encode()
	return s, err
}

// find asks the masters that it knows of, and then those that their copies name.
func (s *Session) find(ctx context.Context) error {
	s.State = s.own
	for {
		logins := s.masterLogins()
		maps.DeleteFunc(logins, func(address string, _ ssh.Login) bool { return s.visits[address] != nil })
		if len(logins) == 0 {
			return nil
		}
		if err := s.visit(ctx, logins); err != nil {
			return err
		}
		s.choose()
	}
}

func (s *Session) masterLogins() map[string]ssh.Login {
	logins := map[string]ssh.Login{}
	if s.State != nil {
		for _, host := range s.State.Hosts {
			if host.Master {
				logins[host.Address] = s.savedLogin(host.Login)
			}
		}
	}
	if s.Known != nil {
		for _, host := range s.Known.Hosts {
			if host.IsMaster() {
				logins[host.Address] = s.Login.Over(s.Known.Login(host)).Over(logins[host.Address]).Over(s.Fallback)
			}
		}
	}
	return logins
}

func (s *Session) savedLogin(saved ssh.Login) ssh.Login {
	if s.Known != nil && saved.Passwd == "" && saved.PkData == "" {
		saved = saved.Over(s.Known.SSH)
	}
	return s.Login.Over(saved).Over(s.Fallback)
}

// choose takes the copy with the highest serial: of the cluster that this machine knows, if any master still holds that one.
func (s *Session) choose() {
	var copies []*state.State
	for _, address := range slices.Sorted(maps.Keys(s.visits)) {
		if found := s.visits[address].copy; found != nil && found.Spec.Name == s.Name {
			copies = append(copies, found)
		}
	}
	ours := func(c *state.State) bool { return s.own != nil && c.UID == s.own.UID }
	if s.own != nil && (slices.ContainsFunc(copies, ours) || !s.ownIsGone()) {
		copies = append([]*state.State{s.own}, slices.DeleteFunc(copies, func(c *state.State) bool { return !ours(c) })...)
	}
	s.State = nil
	for _, c := range copies {
		if s.State == nil || c.UID == s.State.UID && c.Serial > s.State.Serial {
			s.State = c
		}
	}
	if s.State != nil && s.State != s.own && ours(s.State) {
		s.State.TakeLogins(s.own)
	}
}

// ownIsGone reports whether every master that this machine knows answers, and none knows the cluster.
func (s *Session) ownIsGone() bool {
	joined := false
	for _, host := range s.own.Hosts {
		if v := s.visits[host.Address]; host.Master && (v == nil || v.err != nil) {
			return false
		}
		joined = joined || host.Joined
	}
	return joined
}

// visit connects to the hosts that have not been visited, locks them for a change, and reads their
// copies of the state. A host that cannot be reached is no error here; one that is locked is.
func (s *Session) visit(ctx context.Context, logins map[string]ssh.Login) error {
	var locked *node.LockedError
	err := fleet.Each(slices.Sorted(maps.Keys(logins)), func(address string) error {
		s.mu.Lock()
		known := s.visits[address] != nil
		s.mu.Unlock()
		if known {
			return nil
		}
		s.Fleet.Add(address, logins[address])
		v, err := s.greet(ctx, address)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.visits[address] = v
		return err
	})
	if errors.As(err, &locked) {
		return fmt.Errorf("%w: wait for it to end", locked)
	}
	return errors.Join(err, ctx.Err())
}

func (s *Session) greet(ctx context.Context, address string) (*visit, error) {
	v := &visit{}
	if s.Holder != "" {
		if v.err = s.Fleet.Client(address).Lock(ctx, s.Holder); errors.As(v.err, new(*node.LockedError)) {
			return v, v.err
		}
	}
	if v.err != nil {
		return v, nil //nolint:nilerr // the planner says whether this host is needed
	}
	data, err := s.Fleet.Reader(address).ReadFile(ctx, plan.StatePath)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			v.err = err
		}
		return v, nil
	}
	// A damaged copy is written again from a sound one.
	if v.copy, err = state.Decode(data); errors.Is(err, state.ErrNewer) {
		return v, err
	}
	return v, nil
}

// Existing returns the state, or says how to find a cluster that this machine does not know.
func (s *Session) Existing() (*state.State, error) {
	if s.State != nil {
		return s.State, nil
	}
	for _, address := range slices.Sorted(maps.Keys(s.visits)) {
		if err := s.visits[address].err; err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w as %s: name another with --cluster, or one of its masters with --via", ErrNoCluster, s.Name)
}

// Introduce lets the Fleet reach a host of the spec.
func (s *Session) Introduce(spec *clusterfile.Cluster, host clusterfile.Host) {
	s.Fleet.Add(host.Address, s.savedLogin(spec.Login(host)))
}

// Close ends the connections, and with them the locks.
func (s *Session) Close() {
	s.Fleet.Close()
	if s.unlock != nil {
		_ = s.unlock() // the process is about to end, which does the same
	}
}

func secretsOf(s *state.State) []string {
	secrets := append(s.Spec.Secrets(), s.Secrets.RegistryPassword)
	for _, host := range s.Hosts {
		secrets = append(secrets, host.Login.Passwd, host.Login.SudoPasswd, host.Login.PkPasswd)
	}
	return secrets
}
