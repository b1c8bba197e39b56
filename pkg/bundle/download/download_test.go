package download_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"slipway/pkg/bundle/download"
	"slipway/pkg/tree"
)

func TestFetch(t *testing.T) {
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{"a.tgz": {Data: []byte("chart")}}))
	defer server.Close()
	dir, cache := t.TempDir(), t.TempDir()
	fetch := func(path, name string, sum tree.Digest) (tree.Tree, error) {
		list := fmt.Sprintf("version: 1\nfiles: [{path: %q, url: '%s/%s', sha256: %q}]", path, server.URL, name, sum)
		if err := os.WriteFile(filepath.Join(dir, download.ListFile), []byte(list), 0o600); err != nil {
			t.Fatal(err)
		}
		return download.Fetch(t.Context(), dir, cache, nil)
	}
	arrives := func(sum tree.Digest) {
		t.Helper()
		files, err := fetch("charts/a.tgz", "a.tgz", sum)
		if err != nil || len(files) != 1 {
			t.Fatal(files, err)
		}
		if content, _ := files[0].Read(); string(content) != "chart" || files[0].Path != "charts/a.tgz" {
			t.Errorf("%s holds %q", files[0].Path, content)
		}
	}
	for want, given := range map[string][3]string{
		"not the pinned": {"a", "a.tgz", string(tree.Sum(nil))},
		"64 hex digits":  {"a", "a.tgz", "abc"},
		"404":            {"a", "gone"},
		"stay inside":    {"../a", "a.tgz"},
	} {
		if _, err := fetch(given[0], given[1], tree.Digest(given[2])); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: error %v, want %q", given, err, want)
		}
	}
	arrives("")

	server.Close()
	arrives(tree.Sum([]byte("chart")))
	if files, err := fetch(download.ListFile, "a.tgz", ""); err != nil || len(files) != 0 {
		t.Errorf("a file that the context holds gave %v, %v", files, err)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the context now holds %v", left)
	}
}
