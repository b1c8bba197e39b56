package tree

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// ErrLeaves is the fault of a link that would be followed out of the folder that holds it.
var ErrLeaves = errors.New("leaves its folder")

// Scan reads the folder dir. It refuses links that lead out of it, and special files.
func Scan(dir string) (Tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()

	var found Tree
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		// The walk is depth first, so a folder that holds something is the entry just before.
		if last := len(found) - 1; last >= 0 && found[last].Path == path.Dir(name) {
			found = found[:last]
		}
		f, err := describe(root, name, entry)
		found = append(found, f)
		return err
	})
	if err != nil {
		return nil, err
	}

	var hashers errgroup.Group
	hashers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range found {
		if f := &found[i]; f.Mode.IsRegular() {
			hashers.Go(func() (err error) {
				f.Digest, err = SumFile(f.Source)
				return err
			})
		}
	}
	if err := hashers.Wait(); err != nil {
		return nil, err
	}
	return Overlay(found), nil
}

func describe(root *os.Root, name string, entry fs.DirEntry) (File, error) {
	info, err := entry.Info()
	if err != nil {
		return File{}, err
	}
	f := File{Path: name, Mode: info.Mode() & (fs.ModeType | fs.ModePerm)}
	switch f.Mode.Type() {
	case 0:
		f.Size, f.Source = info.Size(), filepath.Join(root.Name(), name)
	case fs.ModeDir:
	case fs.ModeSymlink:
		if f.Link, err = root.Readlink(name); err != nil {
			return f, err
		}
		_, err := root.Stat(name)
		dangling := errors.Is(err, fs.ErrNotExist) && filepath.IsLocal(path.Join(path.Dir(name), f.Link))
		if err != nil && !dangling {
			return f, fmt.Errorf("%s is a link to %s, which %w: ship the file itself, or a relative link", name, f.Link, ErrLeaves)
		}
	default:
		return f, fmt.Errorf("%s is a device, pipe or socket: only files, folders and links can be sent", name)
	}
	return f, nil
}

// SumFile returns the digest of the file at path.
func SumFile(path string) (Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return Digest(hex.EncodeToString(hash.Sum(nil))), nil
}
