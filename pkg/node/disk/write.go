package disk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"slipway/pkg/node"
)

// Replace writes a file atomically and durably.
func Replace(path string, content io.Reader, mode fs.FileMode, owner node.Owner) error {
	file, err := os.OpenFile(Temporary(path), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, content)
	if err == nil && os.Geteuid() == 0 {
		err = file.Chown(owner.UID, owner.GID)
	}
	if err := errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return Rename(file.Name(), path)
}

// ReplaceLink makes path a symbolic link, atomically and durably.
func ReplaceLink(path, target string) error {
	_ = os.Remove(Temporary(path))
	defer os.Remove(Temporary(path))
	if err := os.Symlink(target, Temporary(path)); err != nil {
		return err
	}
	return Rename(Temporary(path), path)
}

// Temporary is where path is prepared. The name is fixed, so that what a crash leaves can be found,
// and hidden, so that the kubelet and systemd do not read it.
func Temporary(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".slipway-new")
}

// Rename moves a file durably.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(to))
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Overwrite changes a file in place, which keeps its owner, label and bind mounts.
func Overwrite(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Truncate(int64(len(data)))
	}
	return errors.Join(err, file.Sync(), file.Close())
}

const formatVersion = 1

type header struct {
	Version int `json:"version"`
}

// Save stores values as lines of JSON, after one that has the format's version.
func Save(path string, values ...any) error {
	var lines bytes.Buffer
	for _, value := range append([]any{header{formatVersion}}, values...) {
		if err := json.NewEncoder(&lines).Encode(value); err != nil {
			return err
		}
	}
	if err := MakePrivate(filepath.Dir(path)); err != nil {
		return err
	}
	return Replace(path, &lines, 0o600, node.Owner{})
}

// Load reads the first values of a file from Save, and says whether it exists.
func Load(path string, values ...any) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, IgnoreMissing(err)
	}
	defer file.Close()
	var head header
	lines := json.NewDecoder(file)
	for _, value := range append([]any{&head}, values...) {
		if err := lines.Decode(value); err != nil {
			return true, fmt.Errorf("reading %s: %w", path, err)
		}
		if head.Version != formatVersion {
			return true, fmt.Errorf("%s has format %d, which this slipway does not know: use a newer one", path, head.Version)
		}
	}
	return true, nil
}

// IgnoreMissing drops the error of a path that does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

// Exists says whether anything, even a dangling link, is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// OwnerOf is who owns a file.
func OwnerOf(info fs.FileInfo) node.Owner {
	stat := info.Sys().(*syscall.Stat_t)
	return node.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}
