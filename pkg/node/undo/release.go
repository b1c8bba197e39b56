package undo

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/epoch"
	"slipway/pkg/node/facts"
	"slipway/pkg/node/process"
	"slipway/pkg/node/store"
)

var unitFile = regexp.MustCompile(`^/(etc|usr/lib|usr/local/lib|lib)/systemd/system/[^/]*[^/@]\.(service|socket|timer|path)$`)

// Release undoes everything. The claim goes last, and only after success, so that a repeat can finish the job.
func (h *Host) Release(ctx context.Context, release node.Release) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, path := range release.Paths {
		if err := disk.CheckPath(path); err != nil {
			return err
		}
	}
	claim, base, err := h.load()
	if err != nil {
		return err
	}
	system := claim != nil && h.root.Real()
	if system {
		if err := base.stopPods(ctx); err != nil {
			return err
		}
	}
	units, err := h.disableUnits(ctx)
	if err != nil {
		return err
	}
	if system { // before the files go, for the programs that it needs may be among them
		err = errors.Join(base.Rules.restore(ctx), base.Network.restore(release.Ranges), restoreSysctls(base.Sysctls))
	}
	err = errors.Join(err, h.ledger.SetHosts(nil), h.removePlaced())
	if claim != nil {
		err = errors.Join(err, h.removePaths(base, release.Paths))
	}
	err = errors.Join(err, h.ledger.RestoreAll())
	if claim != nil && claim.Adopted { // the ledger has brought back files of the node that was found here
		err = errors.Join(err, h.removePaths(base, release.Paths))
	}
	if err != nil {
		return err
	}
	if h.root.Real() && facts.Systemd() && (system || len(units) > 0) {
		if _, err := process.Output(ctx, "systemctl", "daemon-reload"); err != nil {
			return err
		}
		// This fails for each unit that has no failure to forget.
		_, _ = process.Output(ctx, append([]string{"systemctl", "reset-failed", "--", "kubelet.service"}, units...)...)
	}
	return h.forget(release.KeepBlobs)
}

// disableUnits stops the units that Slipway wrote.
func (h *Host) disableUnits(ctx context.Context) (units []string, _ error) {
	made, err := h.ledger.Made()
	if err != nil || !h.root.Real() {
		return nil, err
	}
	for _, path := range made {
		if unitFile.MatchString(path) && disk.Exists(path) {
			units = append(units, filepath.Base(path))
		}
	}
	return units, stopUnits(ctx, "disable --now --no-reload", units...)
}

func (h *Host) removePlaced() error {
	placed, err := h.store.Placed()
	for dir := range placed {
		err = errors.Join(err, h.store.RemoveDir(dir))
	}
	return err
}

func (h *Host) removePaths(base baseline, extra []string) (err error) {
	paths := slices.DeleteFunc(slices.AppendSeq(extra, maps.Keys(base.Paths)), func(path string) bool {
		return base.Paths[path] != nil && slices.ContainsFunc(runtimePaths(), func(p string) bool { return h.root.Path(p) == path })
	})
	for _, path := range paths {
		if base.spares(path) {
			continue
		}
		err = errors.Join(err, base.removeNew(path))
	}
	return err
}

// spares says whether path was never listed itself, but overlaps something that was there.
func (b baseline) spares(path string) bool {
	if _, listed := b.Paths[path]; listed {
		return false
	}
	for known, before := range b.Paths {
		if before != nil && (disk.Within(path, known) || disk.Within(known, path)) {
			return true
		}
	}
	return false
}

// forget removes the helper's own folder.
func (h *Host) forget(keepBlobs bool) error {
	defer h.store.Forget()
	entries, err := os.ReadDir(h.root.State(""))
	if err != nil {
		return disk.IgnoreMissing(err)
	}
	for _, entry := range entries {
		if name := entry.Name(); name != claimFile && (!keepBlobs || name != store.Folder && name != epoch.FileName) {
			err = errors.Join(err, disk.RemoveTree(h.root.State(name)))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(disk.IgnoreMissing(os.Remove(h.root.State(claimFile))), disk.RemoveEmpty(h.root.State("")))
}
