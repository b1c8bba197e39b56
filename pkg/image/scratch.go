package image

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// scratch is one process's folder for large temporary files. It is locked while in use, so
// that the next process can tell, and delete, what a killed one left.
type scratch struct {
	dir  string
	lock *flock.Flock
}

func newScratch(parent string) (*scratch, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	// Without this lock, a sweep could take a folder between its making and its locking.
	sweeping := lockDir(parent)
	if err := sweeping.Lock(); err != nil {
		return nil, err
	}
	defer sweeping.Close()

	others, err := os.ReadDir(parent)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		left := scratch{dir: filepath.Join(parent, other.Name())}
		left.lock = lockDir(left.dir)
		if abandoned, _ := left.lock.TryLock(); abandoned {
			_ = left.remove() // what stays is tried again next time
		}
	}

	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	s := &scratch{dir: dir, lock: lockDir(dir)}
	return s, s.lock.Lock()
}

func lockDir(dir string) *flock.Flock {
	return flock.New(dir, flock.SetFlag(os.O_RDONLY))
}

func (s *scratch) remove() error {
	return errors.Join(os.RemoveAll(s.dir), s.lock.Close())
}

// write stores a small file and returns its path.
func (s *scratch) write(name string, content []byte) (string, error) {
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, content, 0o600)
}
