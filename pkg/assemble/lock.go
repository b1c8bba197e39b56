package assemble

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"

	"slipway"
)

// LockName is the usual name of a lock file.
const LockName = "checksums.lock"

// builtinLock holds the checksums of what the built-in manifests take.
const builtinLock = "images/" + LockName

// Lock remembers the checksum of everything that was ever fetched, and refuses another.
type Lock struct {
	path    string
	builtin map[string]string

	mu    sync.Mutex
	own   map[string]string
	grown bool
}

type lockFile struct {
	Format    int               `json:"format"`
	Checksums map[string]string `json:"checksums"`
}

// OpenLock reads a lock file, which need not exist yet. What it lacks is looked up in the built-in one.
func OpenLock(path string) (*Lock, error) {
	builtin, err := parseLock(fs.ReadFile(slipway.Builtin(), builtinLock))
	if err != nil {
		return nil, fmt.Errorf("built-in lock file: %w", err)
	}
	own, err := parseLock(os.ReadFile(path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("lock file %s: %w", path, err)
	}
	return &Lock{path: path, builtin: builtin, own: merged(own, nil)}, nil
}

func parseLock(data []byte, err error) (map[string]string, error) {
	if err != nil {
		return nil, err
	}
	var file lockFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	if file.Format != format {
		return nil, fmt.Errorf("format is %d, and this Slipway reads only %d", file.Format, format)
	}
	return file.Checksums, nil
}

// checksum is empty for an artifact that was never seen.
func (l *Lock) checksum(artifact string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if sum, ok := l.own[artifact]; ok {
		return sum
	}
	return l.builtin[artifact]
}

// verify records the checksum of a new artifact, and compares that of a known one.
func (l *Lock) verify(artifact, sum string) error {
	if want := l.checksum(artifact); want != "" && want != sum {
		return fmt.Errorf("%s has the checksum %s, but is locked to %s: if you trust the change, set the new one in %s",
			artifact, sum, want, l.path)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.grown = l.grown || l.own[artifact] == ""
	l.own[artifact] = sum
	return nil
}

func (l *Lock) save() error {
	if !l.grown {
		return nil
	}
	data, err := json.MarshalIndent(lockFile{Format: format, Checksums: l.own}, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(l.path, append(data, '\n'), 0o644)
}
