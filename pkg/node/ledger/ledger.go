// Package ledger writes a host's files, and remembers first how to bring back what was there.
package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/tree"
)

// was says what a path was before Slipway touched it.
type was string

const (
	wasAbsent was = "absent"
	// wasNoFolder is a folder made on the way to something else; it goes only when it is empty.
	wasNoFolder was = "no-folder"
	wasFile     was = "file"
	wasLink     was = "link"
	wasSetAside was = "set-aside"
)

// AsideSuffix ends the name of what SetAside moved.
const AsideSuffix = ".before-slipway"

type entry struct {
	Path  string      `json:"path"`
	Was   was         `json:"was"`
	Link  string      `json:"link,omitempty"`
	Mode  fs.FileMode `json:"mode,omitempty"`
	Owner node.Owner  `json:"owner,omitzero"`
}

// Ledger is a host's ledger.
type Ledger struct {
	root disk.Root
	mu   sync.Mutex
}

// New opens the ledger.
func New(root disk.Root) *Ledger { return &Ledger{root: root} }

// page is the ledger while one call works on it.
type page struct {
	root    disk.Root
	entries []entry
	changed bool
}

func (l *Ledger) open(paths []string, work func(*page) error) error {
	for _, path := range paths {
		if err := disk.CheckPath(path); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &page{root: l.root}
	if _, err := disk.Load(p.file(), &p.entries); err != nil {
		return err
	}
	return errors.Join(work(p), p.save())
}

func (p *page) file() string { return p.root.State("ledger.json") }

func (p *page) backup(path string) string {
	return p.root.State(filepath.Join("backups", string(tree.Sum([]byte(path)))))
}

func (p *page) save() error {
	if !p.changed {
		return nil
	}
	p.changed = false
	return disk.Save(p.file(), p.entries)
}

func (p *page) find(path string) entry {
	if i := slices.IndexFunc(p.entries, func(e entry) bool { return e.Path == path }); i >= 0 {
		return p.entries[i]
	}
	return entry{}
}

func (p *page) add(e entry) {
	if p.find(e.Path).Was == "" {
		p.entries, p.changed = append(p.entries, e), true
	}
}

// noteFolders enters dir and those above it that do not exist, and lists them from the top down.
func (p *page) noteFolders(dir string) []string {
	if disk.Exists(dir) {
		return nil
	}
	missing := append(p.noteFolders(filepath.Dir(dir)), dir)
	p.add(entry{Path: dir, Was: wasNoFolder})
	return missing
}

// note enters what is at path now, unless an earlier state is known. A folder is not entered.
func (p *page) note(path string) error {
	if p.find(path).Was != "" {
		return nil
	}
	e := entry{Path: path, Was: wasAbsent}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		p.noteFolders(filepath.Dir(path))
		err = nil
	case err != nil, info.IsDir():
		return err
	case info.Mode().IsRegular():
		e.Was, e.Mode, e.Owner = wasFile, info.Mode(), disk.OwnerOf(info)
		if err = disk.MakePrivate(filepath.Dir(p.backup(path))); err == nil {
			err = copyFile(path, p.backup(path), 0o600, node.Owner{})
		}
	default:
		e.Was = wasLink
		e.Link, err = os.Readlink(path)
	}
	if err == nil {
		p.add(e)
	}
	return err
}

func copyFile(from, to string, mode fs.FileMode, owner node.Owner) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return disk.Replace(to, source, mode, owner)
}

// Preserve enters files that something else will change, also through a link.
func (l *Ledger) Preserve(paths []string) error {
	return l.open(paths, func(p *page) (err error) {
		for _, path := range paths {
			err = errors.Join(err, p.note(path))
			if target, linkErr := filepath.EvalSymlinks(path); linkErr == nil && p.find(path).Was == wasLink {
				if info, statErr := os.Stat(target); statErr == nil && info.Mode().IsRegular() {
					err = errors.Join(err, p.note(target))
				}
			}
		}
		return err
	})
}

// SetAside renames what is at path, unless it is Slipway's own.
func (l *Ledger) SetAside(path string) error {
	return l.open([]string{path}, func(p *page) error {
		aside, known := path+AsideSuffix, p.find(path).Was
		switch {
		case known == "" && !disk.Exists(path):
			return p.note(path)
		case known == "" && disk.Exists(aside):
			return fmt.Errorf("cannot set %s aside, because %s exists: move one of them away", path, aside)
		case known != "" && (known != wasSetAside || disk.Exists(aside) || !disk.Exists(path)):
			return nil
		}
		p.add(entry{Path: path, Was: wasSetAside})
		if err := p.save(); err != nil {
			return err
		}
		if err := disk.Rename(path, aside); err != nil {
			return fmt.Errorf("cannot set %s aside (is it a mount point?): %w", path, err)
		}
		return nil
	})
}

// MakeFolder makes dir and those above it, and says whether Slipway made it, now or before.
func (l *Ledger) MakeFolder(dir string) (ours bool, err error) {
	err = l.open([]string{dir}, func(p *page) error {
		missing := p.noteFolders(dir)
		ours = p.find(dir).made()
		if err := p.save(); err != nil {
			return err
		}
		return makeFolders(missing, node.Owner{})
	})
	return ours, err
}

func (e entry) made() bool { return e.Was == wasAbsent || e.Was == wasNoFolder || e.Was == wasSetAside }

// Made lists the paths that did not exist before Slipway.
func (l *Ledger) Made() (paths []string, err error) {
	err = l.open(nil, func(p *page) error {
		for _, e := range p.entries {
			if e.made() {
				paths = append(paths, e.Path)
			}
		}
		return nil
	})
	return paths, err
}

func makeFolders(dirs []string, owner node.Owner) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if owner != (node.Owner{}) {
			if err := os.Lchown(dir, owner.UID, owner.GID); err != nil {
				return err
			}
		}
	}
	return nil
}
