package helperbin

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"io"
	"strings"
	"testing"
)

func TestMissingHelperNamesTheMend(t *testing.T) {
	if _, err := Gzipped("vax"); err == nil || !strings.Contains(err.Error(), "run make build") {
		t.Errorf("got %v", err)
	}
}

func TestHelpersAreStaticAndForTheirMachine(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		program, err := elf.NewFile(bytes.NewReader(unpacked(t, arch)))
		if err != nil || program.Machine != machine || program.Section(".interp") != nil {
			t.Errorf("the helper for %s is not a static program for it: %v", arch, err)
		}
	}
}

func unpacked(t *testing.T, arch string) []byte {
	t.Helper()
	packed, err := Gzipped(arch)
	if err != nil {
		t.Skip(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	plain, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return plain
}
