package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/tree"
)

// Write writes the files that differ, and lists them. Of two for one path the last wins.
func (l *Ledger) Write(files []node.File) (changed []string, err error) {
	wanted := map[string]node.File{}
	var paths []string
	for _, f := range files {
		if _, seen := wanted[f.Path]; !seen {
			paths = append(paths, f.Path)
		}
		f.Mode = cmp.Or(f.Mode, 0o600)
		wanted[f.Path] = f
	}
	err = l.open(paths, func(p *page) error {
		folders := map[string][]string{}
		for _, path := range paths {
			if same(wanted[path]) {
				continue
			}
			if info, err := os.Lstat(path); err == nil && info.IsDir() {
				return fmt.Errorf("cannot write %s, which is a folder: move it away", path)
			}
			changed, folders[path] = append(changed, path), p.noteFolders(filepath.Dir(path))
			if err := p.note(path); err != nil {
				return err
			}
		}
		if err := p.save(); err != nil {
			return err
		}
		var writers errgroup.Group // together, so that their syncs share the file system's commits
		writers.SetLimit(16)
		for _, path := range changed {
			writers.Go(func() error { return write(wanted[path], folders[path]) })
		}
		return writers.Wait()
	})
	return changed, err
}

func write(f node.File, folders []string) error {
	if err := makeFolders(folders, f.Owner); err != nil {
		return err
	}
	if f.Link != "" {
		return disk.ReplaceLink(f.Path, f.Link)
	}
	err := disk.Replace(f.Path, bytes.NewReader(f.Data), f.Mode, f.Owner)
	if errors.Is(err, syscall.EBUSY) { // a bind mount, as /etc/hostname is in a container
		return disk.Overwrite(f.Path, f.Data)
	}
	return err
}

func same(f node.File) bool {
	if f.Link != "" {
		target, err := os.Readlink(f.Path)
		return err == nil && target == f.Link
	}
	info, err := os.Lstat(f.Path)
	if err != nil || info.Mode() != f.Mode || info.Size() != int64(len(f.Data)) || os.Geteuid() == 0 && disk.OwnerOf(info) != f.Owner {
		return false
	}
	data, err := os.ReadFile(f.Path)
	return err == nil && bytes.Equal(data, f.Data)
}

// Restore brings paths back to what they were, with the folders that were made only for them.
func (l *Ledger) Restore(paths []string) error {
	return l.restore(paths, func(e entry) bool {
		return slices.ContainsFunc(paths, func(path string) bool {
			return path == e.Path || e.Was == wasNoFolder && disk.Within(path, e.Path)
		})
	})
}

// RestoreAll replays the whole ledger backwards.
func (l *Ledger) RestoreAll() error { return l.restore(nil, func(entry) bool { return true }) }

func (l *Ledger) restore(paths []string, chosen func(entry) bool) error {
	return l.open(paths, func(p *page) (failed error) {
		for i, e := range slices.Backward(p.entries) {
			if !chosen(e) {
				continue
			}
			if err := p.undo(e); err != nil {
				failed = errors.Join(failed, fmt.Errorf("restoring %s: %w", e.Path, err))
			} else if e.Was != wasNoFolder || !disk.Exists(e.Path) {
				p.entries, p.changed = slices.Delete(p.entries, i, i+1), true
			}
		}
		return failed
	})
}

func (p *page) undo(e entry) error {
	_ = os.Remove(disk.Temporary(e.Path))
	switch e.Was {
	case wasAbsent:
		return disk.RemoveTree(e.Path)
	case wasNoFolder:
		return disk.RemoveEmpty(e.Path)
	case wasSetAside:
		if !disk.Exists(e.Path + AsideSuffix) {
			return nil
		}
		if err := disk.RemoveTree(e.Path); err != nil {
			return err
		}
		return disk.Rename(e.Path+AsideSuffix, e.Path)
	}
	if err := os.MkdirAll(filepath.Dir(e.Path), 0o755); err != nil {
		return err
	}
	if e.Was == wasLink {
		return disk.ReplaceLink(e.Path, e.Link)
	}
	err := copyFile(p.backup(e.Path), e.Path, e.Mode, e.Owner)
	if !errors.Is(err, syscall.EBUSY) {
		return err
	}
	data, err := os.ReadFile(p.backup(e.Path))
	if err != nil {
		return err
	}
	return disk.Overwrite(e.Path, data)
}

// RemoveEmptyFolders removes the folders above, at and below dir that Slipway made and that are empty.
func (l *Ledger) RemoveEmptyFolders(dir string) error {
	return l.restore([]string{dir}, func(e entry) bool {
		return e.Was == wasNoFolder && (disk.Within(dir, e.Path) || disk.Within(e.Path, dir))
	})
}

// Install copies a program to path, and says whether that changed it.
func (l *Ledger) Install(program, path string) (changed bool, err error) {
	want, err := tree.SumFile(program)
	if err != nil {
		return false, err
	}
	if have, err := tree.SumFile(path); err == nil && have == want {
		return false, nil
	}
	return true, l.open([]string{path}, func(p *page) error {
		folders := p.noteFolders(filepath.Dir(path))
		if err := errors.Join(p.note(path), p.save()); err != nil {
			return err
		}
		if err := makeFolders(folders, node.Owner{}); err != nil {
			return err
		}
		return copyFile(program, path, 0o755, node.Owner{})
	})
}
