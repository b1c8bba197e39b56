package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// MountPoints lists where something is mounted, the latest mount first.
func MountPoints() ([]string, error) {
	mounts, err := mountinfo.GetMounts(nil)
	var points []string
	for _, mount := range slices.Backward(mounts) {
		points = append(points, mount.Mountpoint)
	}
	return points, err
}

// Within says whether path is dir or inside it.
func Within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// Resolve follows the links among the folders above path.
func Resolve(path string) string {
	if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(parent, filepath.Base(path))
	}
	return path
}

// CheckPath refuses a path whose meaning depends on the current folder, and / itself.
func CheckPath(path string) error {
	if !filepath.IsAbs(path) || filepath.Clean(path) != path || path == "/" {
		return fmt.Errorf("%q is not a clean, absolute path below /", path)
	}
	return nil
}

// RemoveTree removes path and what is in it, but for mount points and the folders that lead to them.
func RemoveTree(path string) error {
	if !Exists(path) {
		return nil
	}
	mounts, err := MountPoints()
	if err != nil {
		return err
	}
	return removeAround(Resolve(path), mounts)
}

func removeAround(path string, mounts []string) error {
	switch {
	case slices.Contains(mounts, path):
		return nil
	case !slices.ContainsFunc(mounts, func(mount string) bool { return Within(mount, path) }):
		return os.RemoveAll(path)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		err = errors.Join(err, removeAround(filepath.Join(path, entry.Name()), mounts))
	}
	return err
}

// RemoveEmpty removes a folder unless it holds something or is a mount point.
func RemoveEmpty(dir string) error {
	err := syscall.Rmdir(dir)
	if IgnoreMissing(err) == nil || errors.Is(err, syscall.ENOTEMPTY) || errors.Is(err, syscall.EBUSY) {
		return nil
	}
	return &os.PathError{Op: "remove", Path: dir, Err: err}
}
