package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"slipway/pkg/tree"
)

// Local is the folder in which the operator's machine keeps one cluster.
type Local string

// Path is the file of the state.
func (l Local) Path() string { return filepath.Join(string(l), "state.json") }

// Snapshot is the file of an etcd snapshot.
func (l Local) Snapshot(digest tree.Digest) string {
	return filepath.Join(string(l), "snapshot-"+string(digest)+".db")
}

// Load returns nil if there is no state.
func (l Local) Load() (*State, error) {
	data, err := os.ReadFile(l.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	s, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.Path(), err)
	}
	return s, nil
}

// Make creates the folder, for its owner alone.
func (l Local) Make() error { return os.MkdirAll(string(l), 0o700) }

// Write replaces the state atomically.
func (l Local) Write(_ context.Context, data []byte) error {
	if err := l.Make(); err != nil {
		return err
	}
	return renameio.WriteFile(l.Path(), data, 0o600, renameio.WithTempDir(string(l)))
}

// KeepSnapshot moves a file into the folder as a snapshot, and returns its digest.
func (l Local) KeepSnapshot(path string) (tree.Digest, error) {
	digest, err := tree.SumFile(path)
	if err != nil {
		return "", err
	}
	return digest, os.Rename(path, l.Snapshot(digest))
}

// DropSnapshots removes the snapshots that s does not name.
func (l Local) DropSnapshots(s *State) error {
	paths, err := filepath.Glob(l.Snapshot("*"))
	for _, path := range paths {
		if (s.Seed == nil || path != l.Snapshot(s.Seed.Digest)) && (s.Checkpoint == nil || path != l.Snapshot(s.Checkpoint.Snapshot.Digest)) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// Lock keeps other operations on this machine off the cluster until unlock is called or the process ends.
func (l Local) Lock(holder string) (unlock func() error, err error) {
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(filepath.Dir(string(l)), "."+filepath.Base(string(l))+".lock")
	lock := flock.New(path)
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		other, _ := os.ReadFile(path) // only for the message
		return nil, fmt.Errorf("another operation is changing this cluster (%s): wait for it to end", other)
	}
	return lock.Unlock, os.WriteFile(path, []byte(holder), 0o600)
}

// ImagesInUse lists the IDs of the images that any cluster under dir has, or could go back to.
func ImagesInUse(dir string) ([]string, error) {
	clusters, err := filepath.Glob(filepath.Join(dir, "[^.]*"))
	var ids []string
	for _, cluster := range clusters {
		s, err := Local(cluster).Load()
		if err != nil {
			return nil, err
		}
		if s != nil {
			ids = append(ids, s.ImageIDs()...)
		}
	}
	return ids, err
}
