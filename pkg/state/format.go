package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"slipway/pkg/kubeadm"
	"slipway/pkg/ssh"
	"slipway/pkg/tree"
)

// version is that of the format. A change that an older file would not survive needs a migration in Decode.
const version = 1

// ErrNewer means that a later Slipway wrote the state.
var ErrNewer = errors.New("the cluster's state was written by a newer Slipway: upgrade Slipway")

// Decode reads a stored state.
func Decode(data []byte) (*State, error) {
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err == nil && head.Version > version {
		return nil, fmt.Errorf("%w (its format is %d, this one reads %d)", ErrNewer, head.Version, version)
	}
	var s State
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("the state is damaged: %w", err)
	}
	if s.Version == 0 || s.UID == "" {
		return nil, errors.New("the state is damaged: it names no cluster")
	}
	return &s, nil
}

// Encode returns the state as it is stored, less settings that nothing follows any more.
func (s *State) Encode() ([]byte, error) {
	used := map[tree.Digest]bool{s.Published: true}
	for _, host := range s.Hosts {
		used[host.Settings] = true
	}
	stored := *s
	stored.Settings = maps.Clone(s.Settings)
	maps.DeleteFunc(stored.Settings, func(key tree.Digest, _ kubeadm.Options) bool { return !used[key] })
	return json.Marshal(stored)
}

// Clone returns a copy that shares nothing.
func (s *State) Clone() (*State, error) {
	data, err := s.Encode()
	if err != nil {
		return nil, err
	}
	return Decode(data)
}

// WithoutLogins returns the state less its SSH secrets, as masters and backups hold it.
func (s *State) WithoutLogins() *State {
	shared := *s
	shared.Spec = *s.Spec.WithoutLogins()
	if s.Checkpoint != nil {
		checkpoint := *s.Checkpoint
		checkpoint.Spec, shared.Checkpoint = *checkpoint.Spec.WithoutLogins(), &checkpoint
	}
	shared.Hosts = make([]*Host, len(s.Hosts))
	for i, host := range s.Hosts {
		bare := *host
		bare.Login = host.Login.WithoutSecrets()
		shared.Hosts[i] = &bare
	}
	return &shared
}

// TakeLogins gives a master's copy the SSH secrets that only the operator's own copy has.
func (s *State) TakeLogins(own *State) {
	s.Spec.SSH = s.Spec.SSH.Over(own.Spec.SSH)
	logins := map[string]ssh.Login{}
	for _, host := range own.Spec.Hosts {
		logins[host.Address] = host.SSH
	}
	for i, host := range s.Spec.Hosts {
		s.Spec.Hosts[i].SSH = host.SSH.Over(logins[host.Address])
	}
	for _, host := range own.Hosts {
		logins[host.Address] = host.Login
	}
	for _, host := range s.Hosts {
		host.Login = host.Login.Over(logins[host.Address])
	}
}
