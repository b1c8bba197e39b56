package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"slipway/pkg/node"
	"slipway/pkg/node/chunk"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/epoch"
	"slipway/pkg/tree"
)

// Missing lists the content that a placement needs and the host lacks.
func (s *Store) Missing(p node.Placement) ([]node.Gap, error) {
	if err := check(p); err != nil {
		return nil, err
	}
	book, err := epoch.Read(s.root)
	if err != nil {
		return nil, err
	}
	_, gaps, err := s.survey(p, checker{book: book})
	return gaps, err
}

func check(p node.Placement) error {
	for i, f := range p.Files {
		if !fs.ValidPath(f.Path) || f.Path == "." {
			return fmt.Errorf("the path %q leaves its folder", f.Path)
		}
		if i > 0 && p.Files[i-1].Path >= f.Path {
			return fmt.Errorf("the tree is not sorted at %q", f.Path)
		}
		if f.Mode.IsRegular() {
			if err := checkDigest(f.Digest); err != nil {
				return fmt.Errorf("%s: %w", f.Path, err)
			}
		}
	}
	for digest, data := range p.Inline {
		if tree.Sum(data) != digest {
			return fmt.Errorf("inline content does not have its digest %s", digest)
		}
	}
	return disk.CheckPath(p.Dir)
}

// survey finds the files to write, and the content that is lacking for them.
func (s *Store) survey(p node.Placement, c checker) (stale tree.Tree, gaps []node.Gap, err error) {
	if stale, err = c.differing(p.Dir, p.Files); err != nil {
		return nil, nil, err
	}
	blobs, err := os.OpenRoot(s.root.State(Folder))
	if err == nil {
		defer blobs.Close()
	} else if disk.IgnoreMissing(err) != nil {
		return nil, nil, err
	}
	seen := map[tree.Digest]bool{}
	for _, f := range stale {
		if _, inline := p.Inline[f.Digest]; inline || !f.Mode.IsRegular() || f.Size == 0 || seen[f.Digest] {
			continue
		}
		seen[f.Digest] = true
		gap, name := node.Gap{Digest: f.Digest, Size: f.Size}, string(f.Digest)
		if blobs != nil {
			if info, err := blobs.Lstat(name); err == nil && c.intact(blobs, name, info, f) {
				continue
			}
			if info, err := blobs.Lstat(name + partialSuffix); err == nil {
				gap.Offset = min(info.Size(), f.Size-1) / chunk.Size * chunk.Size
			}
		}
		gaps = append(gaps, gap)
	}
	return stale, gaps, nil
}

// Place makes a folder equal to a tree, or lists the content that is lacking.
func (s *Store) Place(p node.Placement) (gaps []node.Gap, err error) {
	if err := check(p); err != nil {
		return nil, err
	}
	s.placing.Lock()
	defer s.placing.Unlock()
	defer func() { err = explain(err) }()

	var c checker
	if c.restamp, err = epoch.Current(s.root); err != nil {
		return nil, err
	}
	if c.book, err = epoch.Read(s.root); err != nil {
		return nil, err
	}
	stale, gaps, err := s.survey(p, c)
	if err != nil || len(gaps) > 0 {
		s.expect(gaps)
		return gaps, err
	}
	s.settle(p.Files)
	digest := p.Files.Digest()
	if len(stale) == 0 && s.sealed(p.Dir, c.book) == digest {
		return nil, nil
	}

	linksChanged, err := s.relist(p)
	if err == nil && linksChanged { // some files may have been seen through them
		stale, gaps, err = s.survey(p, c)
	}
	if err != nil || len(gaps) > 0 {
		return gaps, err
	}
	if err := s.write(p, stale); err != nil {
		return nil, err
	}
	return nil, s.seal(p.Dir, digest)
}

// relist removes the files that are no longer wanted, and saves the new list.
func (s *Store) relist(p node.Placement) (linksChanged bool, err error) {
	before, err := s.Manifest(p.Dir)
	if err != nil {
		return false, err
	}
	if err := disk.IgnoreMissing(os.Remove(s.record(p.Dir) + sealSuffix)); err != nil {
		return false, err
	}
	unwanted := slices.DeleteFunc(before, func(old tree.File) bool {
		f, found := p.Files.Find(old.Path)
		return found && f.Mode.Type() == old.Mode.Type()
	})
	if err := removeFiles(p.Dir, unwanted); err != nil {
		return false, err
	}
	linksChanged = slices.ContainsFunc(unwanted, func(f tree.File) bool { return !f.Mode.IsRegular() })
	return linksChanged, disk.Save(s.record(p.Dir)+listSuffix, p.Dir, p.Files)
}

// removeFiles also removes the folders that this leaves empty, and spares whatever is in a mount.
func removeFiles(dir string, files tree.Tree) error {
	if len(files) == 0 {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return disk.IgnoreMissing(err)
	}
	defer root.Close()
	mounts, err := disk.MountPoints()
	if err != nil {
		return err
	}
	top, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	mounts = slices.DeleteFunc(mounts, func(mount string) bool { return mount == top || !disk.Within(mount, top) })
	for _, f := range files {
		info, statErr := root.Lstat(f.Path)
		if statErr != nil || slices.ContainsFunc(mounts, func(mount string) bool { return disk.Within(filepath.Join(top, f.Path), mount) }) {
			continue
		}
		if removeErr := root.Remove(f.Path); !info.IsDir() {
			err = errors.Join(err, removeErr)
		}
		for parent := path.Dir(f.Path); parent != "."; parent = path.Dir(parent) {
			if info, err := root.Lstat(parent); err != nil || !info.IsDir() || root.Remove(parent) != nil {
				break
			}
		}
	}
	return err
}
