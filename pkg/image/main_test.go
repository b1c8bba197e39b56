package image

import (
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"slipway/internal/expect"
	"slipway/pkg/contract"
	"slipway/pkg/home"
)

func TestMain(m *testing.M) {
	Reexec()
	if err := enterNamespace(); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

func testOptions(t *testing.T) Options {
	return Options{Root: t.TempDir(), Home: home.Dir(t.TempDir())}
}

func openStore(t *testing.T) *Store {
	t.Helper()
	s, err := Open(testOptions(t))
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, s.Close()) })
	return s
}

// folder writes files. Content that starts with "-> " makes a link, and a name that ends in "/" a folder.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		expect.OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
		target, isLink := strings.CutPrefix(content, "-> ")
		switch {
		case isLink:
			expect.OK(t, os.Symlink(target, path))
		case strings.HasSuffix(name, "/"):
			expect.OK(t, os.MkdirAll(path, 0o750))
		case strings.HasSuffix(name, ".sh"):
			expect.OK(t, os.WriteFile(path, []byte(content), 0o755))
		default:
			expect.OK(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

func build(t *testing.T, s *Store, tag string, files map[string]string, platforms ...string) string {
	t.Helper()
	id, err := s.Build(t.Context(), BuildOptions{Context: folder(t, files), Tags: []string{tag}, Platforms: platforms})
	expect.OK(t, err)
	return id
}

func mount(t *testing.T, s Mounter, ref, arch string) *contract.Image {
	t.Helper()
	image, err := s.Mount(t.Context(), ref, arch)
	expect.OK(t, err)
	return image
}

func read(t *testing.T, image *contract.Image, path string) string {
	t.Helper()
	f, ok := image.Files.Find(path)
	if !ok {
		t.Fatalf("%s has no %s, only %v", image.Ref, path, image.Files)
	}
	content, err := f.Read()
	expect.OK(t, err)
	return string(content)
}

// oneFile is the context of an image that holds the file f.
func oneFile(content string) map[string]string {
	return map[string]string{"Kubefile": "FROM scratch\nCOPY f f\n", "f": content}
}
