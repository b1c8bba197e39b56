package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"slipway/pkg/node/disk"
	"slipway/pkg/node/epoch"
	"slipway/pkg/tree"
)

// A placed folder has two records. Its list of files is saved durably before they are written.
// Its seal is written after them and not synced: it counts only while its epoch is trusted.
const (
	listSuffix = ".json"
	sealSuffix = ".seal"
	sealFormat = "v1 %s %d\n"
)

func (s *Store) record(dir string) string {
	return s.root.State(filepath.Join("placed", string(tree.Sum([]byte(dir)))))
}

// Manifest is the tree that was placed in dir.
func (s *Store) Manifest(dir string) (files tree.Tree, err error) {
	_, err = disk.Load(s.record(dir)+listSuffix, new(string), &files)
	return files, err
}

func (s *Store) sealed(dir string, book epoch.Book) tree.Digest {
	var (
		digest tree.Digest
		e      epoch.Epoch
	)
	seal, _ := os.ReadFile(s.record(dir) + sealSuffix)
	if _, err := fmt.Sscanf(string(seal), sealFormat, &digest, &e); err != nil || !book.Trusts(e) {
		return ""
	}
	return digest
}

func (s *Store) seal(dir string, digest tree.Digest) error {
	e, err := epoch.Current(s.root)
	if err != nil {
		return err
	}
	return os.WriteFile(s.record(dir)+sealSuffix, fmt.Appendf(nil, sealFormat, digest, e), 0o600)
}

// Placed has the digest of each placed folder, which is empty unless the folder is known to be whole.
func (s *Store) Placed() (map[string]tree.Digest, error) {
	book, err := epoch.Read(s.root)
	if err != nil {
		return nil, err
	}
	records, err := os.ReadDir(s.root.State("placed"))
	placed := map[string]tree.Digest{}
	for _, record := range records {
		if filepath.Ext(record.Name()) != listSuffix {
			continue
		}
		var dir string
		if found, err := disk.Load(s.root.State(filepath.Join("placed", record.Name())), &dir); err != nil {
			return nil, err
		} else if found {
			placed[dir] = s.sealed(dir, book)
		}
	}
	return placed, disk.IgnoreMissing(err)
}

// Drift lists the placed files that are no longer as they were placed.
func (s *Store) Drift(dir string) ([]string, error) {
	files, err := s.Manifest(dir)
	if err != nil {
		return nil, err
	}
	book, err := epoch.Read(s.root)
	if err != nil {
		return nil, err
	}
	differing, err := checker{book: book}.differing(dir, files)
	var paths []string
	for _, f := range differing {
		paths = append(paths, f.Path)
	}
	return paths, err
}

func (c checker) differing(dir string, files tree.Tree) (tree.Tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return files, disk.IgnoreMissing(err)
	}
	defer root.Close()
	return slices.DeleteFunc(slices.Clone(files), func(f tree.File) bool { return c.matches(root, f) }), nil
}

// RemoveDir removes a placed folder, with those placed inside it.
func (s *Store) RemoveDir(dir string) error {
	s.placing.Lock()
	defer s.placing.Unlock()
	placed, err := s.Placed()
	if err != nil {
		return err
	}
	for inner := range placed {
		if disk.Within(inner, dir) {
			err = errors.Join(err, s.unplace(inner))
		}
	}
	return errors.Join(err, s.ledger.RemoveEmptyFolders(dir))
}

func (s *Store) unplace(dir string) error {
	files, err := s.Manifest(dir)
	if err != nil {
		return err
	}
	made, err := s.ledger.Made()
	if err != nil {
		return err
	}
	if err := disk.IgnoreMissing(os.Remove(s.record(dir) + sealSuffix)); err != nil {
		return err
	}
	if slices.Contains(made, dir) {
		err = disk.RemoveTree(dir)
	} else {
		err = removeFiles(dir, files)
	}
	if err != nil {
		return err
	}
	return os.Remove(s.record(dir) + listSuffix)
}
