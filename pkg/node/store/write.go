package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"slipway/pkg/node"
	"slipway/pkg/node/epoch"
	"slipway/pkg/tree"
)

const (
	// linkedFrom is the size from which a file shares its blob's inode. Smaller ones are what hooks edit in place.
	linkedFrom = 64 << 10
	newName    = ".slipway-new"
)

// writer writes the files of one folder of a tree.
type writer struct {
	*Store
	inline map[tree.Digest][]byte
	epoch  epoch.Epoch
	in     *os.Root
	handle *os.File
}

func (s *Store) write(p node.Placement, files tree.Tree) error {
	ours, err := s.ledger.MakeFolder(p.Dir)
	if err == nil && ours && p.Mode != 0 {
		err = os.Chmod(p.Dir, p.Mode)
	}
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(p.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	e, err := epoch.Current(s.root)
	if err != nil {
		return err
	}
	for len(files) > 0 {
		parent, count := path.Dir(files[0].Path), 1
		for count < len(files) && path.Dir(files[count].Path) == parent {
			count++
		}
		w := writer{Store: s, inline: p.Inline, epoch: e}
		if err := w.fill(root, parent, files[:count]); err != nil {
			return fmt.Errorf("in %s: %w", path.Join(p.Dir, parent), err)
		}
		files = files[count:]
	}
	return nil
}

func (w writer) fill(root *os.Root, parent string, files tree.Tree) (err error) {
	if err := root.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	if w.in, err = root.OpenRoot(parent); err != nil {
		return err
	}
	defer w.in.Close()
	if w.handle, err = w.in.Open("."); err != nil {
		return err
	}
	defer w.handle.Close()
	_ = w.in.Remove(newName)
	for _, f := range files {
		if err := w.put(path.Base(f.Path), f); err != nil {
			_ = w.in.Remove(newName)
			return fmt.Errorf("%s: %w", path.Base(f.Path), err)
		}
	}
	return nil
}

// put replaces a file in one step, because it may be running or being served.
func (w writer) put(name string, f tree.File) (err error) {
	switch {
	case f.Mode.IsDir():
		return errors.Join(w.in.MkdirAll(name, 0o755), w.in.Chmod(name, f.Mode.Perm()))
	case f.Mode.Type() == fs.ModeSymlink:
		err = w.in.Symlink(f.Link, newName)
	case w.link(f):
		defer w.in.Remove(newName) //nolint:errcheck // a rename between two links of one inode leaves both
	default:
		err = w.copy(f)
	}
	if err != nil {
		return err
	}
	return w.in.Rename(newName, name)
}

// link fails for a blob on another file system, or one that is already linked with another mode.
func (w writer) link(f tree.File) bool {
	if _, inline := w.inline[f.Digest]; inline || f.Size < linkedFrom {
		return false
	}
	blob := w.blob(f.Digest)
	info, err := os.Lstat(blob)
	if err != nil || info.Mode() != f.Mode && (links(info) > 1 || os.Chmod(blob, f.Mode) != nil) {
		return false
	}
	return unix.Linkat(unix.AT_FDCWD, blob, int(w.handle.Fd()), newName, 0) == nil
}

func (w writer) copy(f tree.File) error {
	file, err := w.in.OpenFile(newName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(w.copyContent(file, f), file.Chmod(f.Mode), file.Close()); err != nil {
		return err
	}
	return w.in.Chtimes(newName, time.Time{}, stamp(w.epoch, f.Digest))
}

func (w writer) copyContent(to io.Writer, f tree.File) error {
	if data, inline := w.inline[f.Digest]; inline || f.Size == 0 {
		_, err := to.Write(data)
		return err
	}
	blob, err := os.Open(w.blob(f.Digest))
	if err != nil {
		return err
	}
	defer blob.Close()
	_, err = io.Copy(to, blob)
	return err
}
