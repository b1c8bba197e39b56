package scan

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"slipway/pkg/tree"
)

const (
	maxFileSize = 64 << 20
	maxLinks    = 8
)

// disk reads a tree as a file system would, following links. Its top is ".".
type disk tree.Tree

// stat returns what name leads to, with the Path where that really is.
func (d disk) stat(name string) (tree.File, bool) {
	for range maxLinks {
		if f, ok := tree.Tree(d).Find(name); ok && f.Link == "" {
			return f, true
		}
		if name == "." || len(d.below(name)) > 0 {
			return tree.File{Path: name, Mode: fs.ModeDir | 0o755}, true
		}
		link, ok := d.linkIn(name)
		if !ok {
			break
		}
		name = path.Join(path.Dir(link.Path), link.Link, strings.TrimPrefix(name, link.Path))
	}
	return tree.File{}, false
}

func (d disk) linkIn(name string) (tree.File, bool) {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if f, ok := tree.Tree(d).Find(name); ok && f.Link != "" {
			return f, true
		}
	}
	return tree.File{}, false
}

func (d disk) position(name string) int {
	i, _ := slices.BinarySearchFunc(d, name, func(f tree.File, name string) int { return strings.Compare(f.Path, name) })
	return i
}

func (d disk) below(dir string) disk {
	if dir == "." {
		return d
	}
	return d[d.position(dir+"/"):d.position(dir+"0")] // '0' is the character after '/'
}

// walk returns the regular files inside dir, with paths relative to it.
func (d disk) walk(dir string) tree.Tree { return d.walkOnce(dir, map[string]bool{}) }

func (d disk) walkOnce(dir string, inside map[string]bool) tree.Tree {
	top, ok := d.stat(dir)
	if !ok || inside[top.Path] || len(inside) > maxLinks {
		return nil
	}
	inside[top.Path] = true
	defer delete(inside, top.Path)
	var files tree.Tree
	for _, entry := range d.below(top.Path) {
		name := strings.TrimPrefix(entry.Path, top.Path+"/")
		switch f, ok := d.stat(entry.Path); {
		case !ok:
		case f.Mode.IsDir():
			for _, inner := range d.walkOnce(f.Path, inside) {
				inner.Path = path.Join(name, inner.Path)
				files = append(files, inner)
			}
		default:
			f.Path = name
			files = append(files, f)
		}
	}
	return files
}

func (d disk) read(name string) ([]byte, error) {
	f, ok := d.stat(name)
	if !ok || f.Mode.IsDir() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	return readLimited(f)
}

func readLimited(f tree.File) ([]byte, error) {
	if f.Size > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a file that is scanned", f.Path, maxFileSize>>20)
	}
	return f.Read()
}

// fileInfo shows a tree's file to libraries.
type fileInfo struct{ file tree.File }

func (i fileInfo) Name() string       { return path.Base(i.file.Path) }
func (i fileInfo) Size() int64        { return i.file.Size }
func (i fileInfo) Mode() fs.FileMode  { return i.file.Mode }
func (i fileInfo) ModTime() time.Time { return time.Time{} }
func (i fileInfo) IsDir() bool        { return i.file.Mode.IsDir() }
func (i fileInfo) Sys() any           { return nil }
