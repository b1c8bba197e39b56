// Package tree describes a folder of files by their digests, so that it can be
// compared, layered and sent without reading it again.
package tree

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// Digest is the SHA-256 of some content, in hex.
type Digest string

// Sum returns the digest of data.
func Sum(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest(hex.EncodeToString(sum[:]))
}

// File is a regular file, a symbolic link or an empty folder.
type File struct {
	// Path is relative to the tree's top, with slashes.
	Path   string      `json:"path"`
	Mode   fs.FileMode `json:"mode"`
	Size   int64       `json:"size,omitempty"`
	Digest Digest      `json:"digest,omitempty"`
	Link   string      `json:"link,omitempty"`

	// The content is at Source on the operator's disk or, without one, in Data.
	// Data may hold secrets: it goes to its own host only, and into no cache.
	Source string `json:"-"`
	Data   []byte `json:"-"`
}

// Inline makes a regular file that exists only in memory.
func Inline(path string, mode fs.FileMode, data []byte) File {
	return File{Path: path, Mode: mode, Size: int64(len(data)), Digest: Sum(data), Data: data}
}

// Open streams a regular file's content.
func (f File) Open() (io.ReadCloser, error) {
	if f.Source == "" {
		return io.NopCloser(bytes.NewReader(f.Data)), nil
	}
	return os.Open(f.Source)
}

// Read returns a regular file's content.
func (f File) Read() ([]byte, error) {
	if f.Source == "" {
		return f.Data, nil
	}
	return os.ReadFile(f.Source)
}

// Tree is a list of files sorted by path. Folders that hold something are implied.
type Tree []File

// Overlay lays trees over each other; for one path the last wins. Its inputs need not be sorted.
func Overlay(trees ...Tree) Tree {
	byPath := map[string]File{}
	for _, t := range trees {
		for _, f := range t {
			byPath[f.Path] = f
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
}

// Find returns the file at path.
func (t Tree) Find(path string) (File, bool) {
	i, ok := slices.BinarySearchFunc(t, path, func(f File, p string) int { return strings.Compare(f.Path, p) })
	if !ok {
		return File{}, false
	}
	return t[i], true
}

// Sub returns what is inside dir, with paths relative to it.
func (t Tree) Sub(dir string) Tree {
	var sub Tree
	for _, f := range t {
		if rest, ok := strings.CutPrefix(f.Path, dir+"/"); ok {
			f.Path = rest
			sub = append(sub, f)
		}
	}
	return sub
}

// Without returns the tree less dir and what is inside it.
func (t Tree) Without(dir string) Tree {
	return slices.DeleteFunc(slices.Clone(t), func(f File) bool {
		return f.Path == dir || strings.HasPrefix(f.Path, dir+"/")
	})
}

// Size is the total size of the files.
func (t Tree) Size() int64 {
	var size int64
	for _, f := range t {
		size += f.Size
	}
	return size
}

// Digest identifies the paths, modes and contents of the whole tree.
func (t Tree) Digest() Digest {
	var listing []byte
	for _, f := range t {
		listing = fmt.Appendf(listing, "%q %o %s %q\n", f.Path, uint32(f.Mode), f.Digest, f.Link)
	}
	return Sum(listing)
}
