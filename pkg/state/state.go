// Package state records what was asked of a cluster, and what has been achieved.
package state

import (
	"crypto/rand"
	"net/netip"
	"slices"
	"time"

	"slipway/pkg/clusterfile"
	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/pki"
	"slipway/pkg/ssh"
	"slipway/pkg/tree"
)

// State is one cluster. The operator's machine and every master hold a copy.
type State struct {
	Version int    `json:"version"`
	UID     string `json:"uid"`
	// Serial grows with every save: the copy with the highest is the true one.
	Serial  int64   `json:"serial"`
	Secrets Secrets `json:"secrets"`

	// Spec is what was last asked for and accepted.
	Spec clusterfile.Cluster `json:"spec"`
	// Added names what came from run, add and cert, which a Clusterfile that lacks it does not remove.
	Added Added `json:"added,omitzero"`

	// Founders are the etcd members that started the cluster together.
	Founders string `json:"founders,omitempty"`
	// Seed is the snapshot that the founders start from, until they have.
	Seed *Snapshot `json:"seed,omitempty"`
	// Published names the Settings that the cluster's own configuration and add-ons follow.
	// It is empty until the cluster has been founded.
	Published tree.Digest                     `json:"published,omitempty"`
	Settings  map[tree.Digest]kubeadm.Options `json:"settings,omitempty"`

	// Inherited is the configuration that an adopted cluster was found with. It takes the place of the rootfs's.
	Inherited *kubeadm.Documents `json:"inherited,omitempty"`

	Hosts  []*Host  `json:"hosts,omitempty"`
	Images []*Image `json:"images,omitempty"`
	// Renumbered says that nodes have moved, and the daemons that know their addresses have yet to start again.
	Renumbered bool `json:"renumbered,omitempty"`
	// Pushed identifies the container images in the site's own registry.
	Pushed tree.Digest `json:"pushed,omitempty"`
	// Checkpoint is the cluster as it was before its last upgrade.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
}

// Secrets are made once, with the cluster.
type Secrets struct {
	Authorities       pki.Authorities `json:"authorities"`
	RegistryAuthority pki.Pair        `json:"registryAuthority"`
	RegistryPassword  string          `json:"registryPassword"`
}

// Added lists hosts by address, and images by repository.
type Added struct {
	Hosts  []string `json:"hosts,omitempty"`
	Images []string `json:"images,omitempty"`
	// Names are in the API servers' certificates.
	Names []string `json:"names,omitempty"`
}

// Snapshot names a copy of etcd's data.
type Snapshot struct {
	Digest tree.Digest `json:"digest"`
	Taken  time.Time   `json:"taken"`
}

// Checkpoint is a moment that a cluster can be brought back to.
type Checkpoint struct {
	Snapshot Snapshot            `json:"snapshot"`
	Spec     clusterfile.Cluster `json:"spec"`
	Images   []*Image            `json:"images"`
	// Upgrade is the version that the upgrade which followed was going to.
	Upgrade string `json:"upgrade,omitempty"`
}

// Host is a machine that Slipway has begun to change.
type Host struct {
	MachineID string `json:"machineID"`
	Address   string `json:"address"`
	// Login still reaches the host after it has been dropped from the spec.
	Login         ssh.Login    `json:"login,omitzero"`
	Master        bool         `json:"master,omitempty"`
	Arch          string       `json:"arch"`
	NodeName      string       `json:"nodeName"`
	NodeAddresses []netip.Addr `json:"nodeAddresses"`

	// Founder says that it is one of State.Founders, and need not be added to etcd.
	Founder bool `json:"founder,omitempty"`
	// Stale says that its identity and etcd data belong to an earlier life of the cluster.
	Stale  bool `json:"stale,omitempty"`
	Joined bool `json:"joined,omitempty"`
	// Adopting says that sealos set it up, and that Slipway has not finished taking it over.
	Adopting bool `json:"adopting,omitempty"`
	// Rolling says that a change of its Rootfs or Settings has begun and not ended.
	Rolling bool `json:"rolling,omitempty"`

	// Rootfs is set once the hooks have run.
	Rootfs   Rootfs      `json:"rootfs,omitzero"`
	Settings tree.Digest `json:"settings,omitempty"`
	Marks    kube.Marks  `json:"marks,omitzero"`
	// Files has each named set of files that Slipway keeps on the host.
	Files map[string]FileSet `json:"files,omitempty"`
	// Ran has the inputs with which each rootfs's and patch's commands last ended, by repository.
	Ran map[string]tree.Digest `json:"ran,omitempty"`
}

// Rootfs is what a host's hooks were given.
type Rootfs struct {
	ID     string      `json:"id"`
	Inputs tree.Digest `json:"inputs"`
	// Fixed are the variables that cannot change afterwards.
	Fixed map[string]string `json:"fixed,omitempty"`
	// Registry says that the host runs one.
	Registry bool `json:"registry,omitempty"`
}

// FileSet is a set of files that has been written and put into effect.
type FileSet struct {
	Digest tree.Digest `json:"digest"`
	Paths  []string    `json:"paths"`
}

// New makes the state of a cluster that does not exist yet.
func New() (*State, error) {
	authorities, err := pki.NewAuthorities()
	if err != nil {
		return nil, err
	}
	registry, err := pki.NewAuthority("slipway-registry")
	return &State{Version: version, UID: rand.Text(), Secrets: Secrets{authorities, registry, rand.Text()}}, err
}

// Founded reports whether the control plane has ever been complete.
func (s *State) Founded() bool { return s.Published != "" }

// Host finds a host by its machine id.
func (s *State) Host(machineID string) *Host {
	if i := slices.IndexFunc(s.Hosts, func(h *Host) bool { return h.MachineID == machineID }); i >= 0 {
		return s.Hosts[i]
	}
	return nil
}

// Rewind makes every host start again from a checkpoint, keeping what its hooks installed.
func (s *State) Rewind(to Checkpoint) {
	s.Images, s.Seed, s.Published, s.Founders = to.Images, &to.Snapshot, "", ""
	for _, host := range s.Hosts {
		host.Stale, host.Joined, host.Founder = true, false, false
	}
}
