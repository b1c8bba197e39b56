package assemble

import (
	"os"
	"path/filepath"
	"testing"

	"slipway/internal/expect"
	"slipway/pkg/image"
	"slipway/pkg/tree"
)

func TestMain(m *testing.M) {
	image.Reexec()
	os.Exit(m.Run())
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	expect.OK(t, os.MkdirAll(filepath.Dir(name), 0o755))
	expect.OK(t, os.WriteFile(name, []byte(text), 0o644))
	return name
}

func loadText(t *testing.T, text string) (*Manifest, error) {
	t.Helper()
	return LoadFile(writeFile(t, filepath.Join(t.TempDir(), "m.yaml"), text), "amd64")
}

func newAssembler(t *testing.T, lockFile string) *Assembler {
	t.Helper()
	lock, err := OpenLock(lockFile)
	expect.OK(t, err)
	return &Assembler{Cache: t.TempDir(), Lock: lock}
}

func content(t *testing.T, files tree.Tree, name string) string {
	t.Helper()
	file, ok := files.Find(name)
	if !ok {
		t.Fatalf("there is no %s", name)
	}
	data, err := file.Read()
	expect.OK(t, err)
	return string(data)
}
