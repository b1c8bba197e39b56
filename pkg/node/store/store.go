// Package store keeps a host's blobs, and places folders from them.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"slipway/pkg/node/disk"
	"slipway/pkg/node/epoch"
	"slipway/pkg/node/ledger"
	"slipway/pkg/tree"
)

// Folder is where the blobs are, in the helper's own folder.
const Folder = "blobs"

const partialSuffix = ".part"

var digestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Store is a host's blobs and placed folders.
type Store struct {
	root   disk.Root
	ledger *ledger.Ledger
	// placing is held while folders change. They share blobs' inodes, and may be nested.
	placing sync.Mutex
	// flushing guards epoch, which is 0 until it is needed.
	flushing sync.Mutex
	epoch    epoch.Epoch
	inbox
}

// New opens the store, without writing anything.
func New(root disk.Root, ledger *ledger.Ledger) *Store {
	return &Store{root: root, ledger: ledger, inbox: newInbox()}
}

func (s *Store) blob(digest tree.Digest) string {
	return s.root.State(filepath.Join(Folder, string(digest)))
}

func checkDigest(digest tree.Digest) error {
	if !digestPattern.MatchString(string(digest)) {
		return fmt.Errorf("%q is not a SHA-256 digest", digest)
	}
	return nil
}

// explain adds the mend to the error of a full disk.
func explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("the disk is full (%w): free some space and run the same command again; what has arrived is kept", err)
	}
	return err
}

// Prune removes the blobs that no placed folder uses, and returns their size.
func (s *Store) Prune() (freed int64, _ error) {
	s.placing.Lock()
	defer s.placing.Unlock()
	dirs, err := s.Placed()
	if err != nil {
		return 0, err
	}
	used := map[tree.Digest]bool{}
	for dir := range dirs {
		files, err := s.Manifest(dir)
		if err != nil {
			return 0, err
		}
		for _, f := range files {
			used[f.Digest] = true
		}
	}
	blobs, err := os.ReadDir(s.root.State(Folder))
	for _, blob := range blobs {
		digest := tree.Digest(strings.TrimSuffix(blob.Name(), partialSuffix))
		if info, statErr := blob.Info(); statErr == nil && !used[digest] && s.retire(digest) {
			freed += info.Size()
			err = errors.Join(err, os.Remove(s.blob(tree.Digest(blob.Name()))))
		}
	}
	return freed, disk.IgnoreMissing(err)
}

func links(info fs.FileInfo) uint64 { return uint64(info.Sys().(*syscall.Stat_t).Nlink) } //nolint:unconvert // 32 bits on arm64

// currentEpoch is epoch.Current, without reading the book for each of thousands of small blobs.
func (s *Store) currentEpoch() (e epoch.Epoch, err error) {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	if s.epoch == 0 {
		s.epoch, err = epoch.Current(s.root)
	}
	return s.epoch, err
}

// Flush makes the placed folders durable, with whatever else is on the file systems of paths.
func (s *Store) Flush(paths []string) error {
	s.placing.Lock()
	defer s.placing.Unlock()
	placed, err := s.Placed()
	if err != nil {
		return err
	}
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.epoch = 0
	return epoch.Flush(s.root, slices.AppendSeq(paths, maps.Keys(placed)))
}

// Forget drops what the store remembers, after its folder was removed.
func (s *Store) Forget() {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch = 0
	maps.DeleteFunc(s.arrivals, func(_ tree.Digest, a *arrival) bool { return !a.writing })
}
