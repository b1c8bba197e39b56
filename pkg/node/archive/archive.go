// Package archive copies a file or folder as a stream of tar, for either end of a connection.
package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Pack writes source, following it if it is a link. Sockets, pipes and devices inside are left out.
func Pack(w io.Writer, source string) error {
	source, err := filepath.Abs(source)
	if err != nil {
		return err
	}
	top, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	batch := bufio.NewWriterSize(w, 256<<10)
	archive := tar.NewWriter(batch)
	if err := filepath.Walk(top, func(file string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			if file == top {
				return fmt.Errorf("%s is neither a file nor a folder", source)
			}
			return nil
		}
		return add(archive, file, path.Join(filepath.Base(source), strings.TrimPrefix(file, top)), info)
	}); err != nil {
		return err
	}
	return errors.Join(archive.Close(), batch.Flush())
}

func add(archive *tar.Writer, file, name string, info fs.FileInfo) error {
	link, _ := os.Readlink(file)
	header, err := tar.FileInfoHeader(info, link)
	if err != nil {
		return err
	}
	header.Name = name
	if err := archive.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := io.CopyN(archive, content, header.Size); err != nil { // a log may be growing
		return fmt.Errorf("reading %s: %w", file, err)
	}
	return nil
}

// Unpack stores what Pack wrote, as cp does: into target if that is a folder or ends in a slash,
// and otherwise as target. Nothing is written outside.
func Unpack(r io.Reader, target string) error {
	dir, rename := filepath.Split(target)
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		dir, rename = target, ""
	}
	if err := os.MkdirAll(filepath.Clean(dir), 0o755); err != nil {
		return err
	}
	parent, err := os.OpenRoot(filepath.Clean(dir))
	if err != nil {
		return err
	}
	defer parent.Close()

	archive := tar.NewReader(r)
	first, err := archive.Next()
	if err != nil {
		return err
	}
	name := cmp.Or(rename, first.Name)
	if err := extract(parent, name, first, archive); err != nil || first.Typeflag != tar.TypeDir {
		return err
	}
	top, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer top.Close()
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = extract(top, strings.TrimPrefix(header.Name, first.Name+"/"), header, archive)
		}
		if err != nil {
			return err
		}
	}
}

// extract replaces a file in one step, so that a broken copy leaves the old one.
func extract(root *os.Root, name string, header *tar.Header, content io.Reader) (err error) {
	mode, temporary := header.FileInfo().Mode().Perm(), path.Join(path.Dir(name), ".slipway-"+rand.Text())
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, mode|0o700)
	case tar.TypeSymlink:
		err = root.Symlink(header.Linkname, temporary)
	case tar.TypeReg:
		var file *os.File
		if file, err = root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, err = io.Copy(file, content)
			err = errors.Join(err, file.Chmod(mode), file.Close())
		}
	default:
		return fmt.Errorf("%s is not a file, folder or link", header.Name)
	}
	if err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary)
		return fmt.Errorf("writing %s: %w", filepath.Join(root.Name(), name), err)
	}
	return nil
}
