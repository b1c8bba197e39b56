package tree_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"slipway/pkg/tree"
)

// folder makes files whose content is their path. "a/" is a folder, and "a -> b" a link.
func folder(t *testing.T, entries ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		path := dir + "/" + name
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else if !strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.WriteFile(path, []byte(name), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func hasPaths(t *testing.T, files tree.Tree, want ...string) {
	t.Helper()
	var got []string
	for _, f := range files {
		got = append(got, f.Path)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestScanListsFilesLinksAndEmptyFolders(t *testing.T) {
	files, err := tree.Scan(folder(t, "a/b/file", "a.txt", "a/empty/", "a/link -> ../a.txt", "dangling -> a/later"))
	if err != nil {
		t.Fatal(err)
	}
	hasPaths(t, files, "a.txt", "a/b/file", "a/empty", "a/link", "dangling")
	file, _ := files.Find("a/b/file")
	content, err := file.Read()
	if err != nil || string(content) != "a/b/file" || file.Digest != tree.Sum(content) || file.Size != 8 || file.Mode != 0o600 {
		t.Errorf("got %+v with %q, %v", file, content, err)
	}
	if link, _ := files.Find("a/link"); link.Link != "../a.txt" || link.Mode.Type() != fs.ModeSymlink {
		t.Errorf("got %+v", link)
	}
}

func TestScanRefusesLinksThatLeave(t *testing.T) {
	for _, entries := range [][]string{
		{"link -> /etc/passwd"},
		{"link -> /absent"},
		{"link -> .."},
		{"a/link -> ../../absent"},
		{"a/top -> ..", "link -> a/top/.."},
		{"link -> absent/../../outside"},
	} {
		if _, err := tree.Scan(folder(t, entries...)); !errors.Is(err, tree.ErrLeaves) || !strings.Contains(err.Error(), entries[len(entries)-1][:4]) {
			t.Errorf("%q: got %v", entries, err)
		}
	}
}

func TestScanRefusesAPipe(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := tree.Scan(dir); err == nil || !strings.Contains(err.Error(), "fifo is a device, pipe or socket") {
		t.Errorf("got %v", err)
	}
}

func TestOverlayLetsTheLastWin(t *testing.T) {
	file := func(path, text string) tree.File { return tree.Inline(path, 0o644, []byte(text)) }
	below := tree.Tree{file("etc/b", "old"), file("etcd", ""), file("etc/a", "")}
	files := tree.Overlay(below, tree.Tree{file("etc/b", "new")})
	hasPaths(t, files, "etc/a", "etc/b", "etcd")
	hasPaths(t, files.Sub("etc"), "a", "b")
	hasPaths(t, files.Without("etc"), "etcd")
	if won, _ := files.Find("etc/b"); string(won.Data) != "new" {
		t.Errorf("etc/b holds %q", won.Data)
	}
	if files.Digest() == tree.Overlay(below).Digest() {
		t.Error("the digest ignores content")
	}
}
