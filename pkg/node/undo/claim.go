// Package undo claims a host, and later gives it back as it was found.
package undo

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/ledger"
	"slipway/pkg/node/store"
)

const claimFile = "claim.json"

// baseline is the host before Slipway changed it.
type baseline struct {
	Paths   map[string]*listing `json:"paths"`
	Mounts  []string            `json:"mounts"`
	Network network             `json:"network"`
	Rules   firewall            `json:"firewall"`
	Sysctls map[string]string   `json:"sysctls"`
}

// Host is the host that the helper runs on.
type Host struct {
	root   disk.Root
	ledger *ledger.Ledger
	store  *store.Store
	mu     sync.Mutex
}

// New makes a Host.
func New(root disk.Root, ledger *ledger.Ledger, store *store.Store) *Host {
	return &Host{root: root, ledger: ledger, store: store}
}

// ReadClaim is nil for a host that is not claimed.
func ReadClaim(root disk.Root) (claim *node.Claim, err error) {
	_, err = disk.Load(root.State(claimFile), &claim)
	return claim, err
}

func (h *Host) load() (claim *node.Claim, base baseline, err error) {
	_, err = disk.Load(h.root.State(claimFile), &claim, &base)
	return claim, base, err
}

// Claim saves the claim and the baseline in one file, so that neither exists without the other.
func (h *Host) Claim(ctx context.Context, claim node.Claim) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	earlier, base, err := h.load()
	switch {
	case err != nil:
		return err
	case earlier == nil:
		if base, err = h.survey(ctx, claim.Adopted); err != nil {
			return err
		}
	case earlier.UID != claim.UID:
		return fmt.Errorf("this host belongs to another cluster, %s (%s): delete it from that one, or reset that one, first", earlier.Cluster, earlier.UID)
	default:
		claim.Paths = slices.Concat(earlier.Paths, claim.Paths)
	}
	claim.Paths = slices.Compact(slices.Sorted(slices.Values(claim.Paths)))
	for _, path := range claim.Paths {
		if err := disk.CheckPath(path); err != nil {
			return err
		}
		if _, known := base.Paths[path]; !known {
			if base.Paths[path], err = list(path); err != nil {
				return err
			}
		}
	}
	if earlier != nil && reflect.DeepEqual(*earlier, claim) {
		return nil
	}
	return disk.Save(h.root.State(claimFile), claim, base)
}

func (h *Host) survey(ctx context.Context, adopted bool) (base baseline, err error) {
	base.Paths = map[string]*listing{}
	for _, path := range slices.Concat(nodePaths(), runtimePaths()) {
		path = h.root.Path(path)
		if base.Paths[path], err = list(path); err != nil {
			return base, err
		}
	}
	if base.Mounts, err = disk.MountPoints(); err != nil {
		return base, err
	}
	if adopted {
		for _, path := range nodePaths() {
			if found := base.Paths[h.root.Path(path)]; found != nil {
				found.Entries, found.Listed = nil, true
			}
		}
		base.Mounts = slices.DeleteFunc(base.Mounts, podMount.MatchString)
	} else if h.root.Real() {
		var firewallErr error
		base.Rules, firewallErr = readFirewall(ctx)
		base.Network, err = readNetwork()
		base.Sysctls, err = readSysctls(), errors.Join(err, firewallErr)
	}
	return base, err
}
