package store

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"

	"slipway/pkg/node/epoch"
	"slipway/pkg/tree"
)

// stamp is the time of change given to a file whose content is known: the epoch in its seconds, and a
// piece of the digest in its nanoseconds. Any write replaces it, and a power cut can void its epoch.
// So one lstat vouches for a file, with no index to keep.
func stamp(e epoch.Epoch, digest tree.Digest) time.Time {
	piece, _ := strconv.ParseInt(string(digest[:7]), 16, 64)
	return time.Unix(int64(e), piece)
}

// checker tells whether files have their content.
type checker struct {
	book epoch.Book
	// restamp, unless 0, is given to the files that had to be read.
	restamp epoch.Epoch
}

func (c checker) intact(in *os.Root, name string, info fs.FileInfo, want tree.File) bool {
	if !info.Mode().IsRegular() || info.Size() != want.Size {
		return false
	}
	if e := epoch.Epoch(info.ModTime().Unix()); c.book.Trusts(e) && info.ModTime().Equal(stamp(e, want.Digest)) {
		return true
	}
	file, err := in.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil || hex.EncodeToString(hash.Sum(nil)) != string(want.Digest) {
		return false
	}
	if c.restamp != 0 {
		_ = in.Chtimes(name, time.Time{}, stamp(c.restamp, want.Digest)) // without it the file is just read again
	}
	return true
}

// matches says whether the folder holds want.
func (c checker) matches(dir *os.Root, want tree.File) bool {
	info, err := dir.Lstat(want.Path)
	switch {
	case err != nil || info.Mode().Type() != want.Mode.Type():
		return false
	case want.Mode.Type() == fs.ModeSymlink:
		target, err := dir.Readlink(want.Path)
		return err == nil && target == want.Link
	case info.Mode().Perm() != want.Mode.Perm():
		return false
	}
	return info.IsDir() || c.intact(dir, want.Path, info, want)
}
