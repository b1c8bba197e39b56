package assemble

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"slipway/internal/expect"
	"slipway/pkg/tree"
)

func TestALayerUnpacksToItsDigest(t *testing.T) {
	file := filepath.Join(t.TempDir(), "layer")
	declared, err := writeLayer(file, tree.Tree{inline("usr/bin/run", []byte("#!/bin/sh")), symlink("usr/bin/start", "run")})
	expect.OK(t, err)
	compressed, err := os.ReadFile(file)
	expect.OK(t, err)
	plain, err := zstd.DecodeTo(nil, compressed)
	expect.OK(t, err)
	if got := digest.FromBytes(plain); got != declared {
		t.Errorf("the content is %s, not %s", got, declared)
	}
	var listing []string
	for archive := tar.NewReader(bytes.NewReader(plain)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		expect.OK(t, err)
		listing = append(listing, fmt.Sprintf("%s %o%s", header.Name, header.Mode, header.Linkname))
	}
	if want := []string{"tmp/ 1777", "usr/ 755", "usr/bin/ 755", "usr/bin/run 755", "usr/bin/start 777run"}; !slices.Equal(listing, want) {
		t.Errorf("the layer holds %q", listing)
	}
}

func TestAMissingLibraryIsNamed(t *testing.T) {
	bash, err := exec.LookPath("bash")
	expect.OK(t, err)
	expect.Error(t, checkLibraries(tree.Tree{{Path: "bin/bash", Source: bash}}), "bin/bash needs libc.")
}

func TestPatternsThatCannotBeMeant(t *testing.T) {
	sources := map[string]tree.Tree{"s": {inline("bin/a", nil), inline("bin/b", nil)}}
	for want, contents := range map[string]Contents{
		"matches no file":     {Files: map[string][]string{"x/": {"s:bin/c"}}},
		"matches 2 files":     {Files: map[string][]string{"x": {"s:bin/*"}}},
		"is a file or a link": {Files: map[string][]string{"x/": {"s:bin"}}, Links: map[string][]string{"/etc": {"x"}}},
	} {
		_, err := contents.gather(t.Context(), sources)
		expect.Error(t, err, want)
	}
}

func TestAGoModuleIsBuiltAtItsPin(t *testing.T) {
	proxy := t.TempDir()
	for _, version := range []string{"v1.0.0", "v1.1.0"} {
		const goMod = "module tools.example/tool\n"
		var module bytes.Buffer
		archive := zip.NewWriter(&module)
		for name, text := range map[string]string{
			"go.mod":  goMod,
			"main.go": fmt.Sprintf("package main\nvar stamp string\nfunc main() { print(%q, stamp) }", version),
		} {
			out, err := archive.Create("tools.example/tool@" + version + "/" + name)
			expect.OK(t, err)
			_, err = io.WriteString(out, text)
			expect.OK(t, err)
		}
		expect.OK(t, archive.Close())
		for ending, text := range map[string]string{".zip": module.String(), ".mod": goMod, ".info": `{"Version": "` + version + `"}`} {
			writeFile(t, filepath.Join(proxy, "tools.example/tool/@v", version+ending), text)
		}
	}
	t.Setenv("GOPROXY", "file://"+proxy)
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Cleanup(func() { expect.OK(t, exec.Command("go", "clean", "-modcache").Run()) }) // its files are read-only

	assembler := newAssembler(t, filepath.Join(t.TempDir(), LockName))
	for _, pin := range []string{"1.1.0", "1.0.0"} {
		m, err := LoadFile(writeFile(t, filepath.Join(t.TempDir(), "m.yaml"), `
format: 1
image: tool
pins: {tool: `+pin+`}
sources:
  tool: {go: {modules: [tools.example/tool], programs: {tool: tools.example/tool}, stamp: {main.stamp: " as ${tool}"}}}
files: {bin/: ["tool:tool"]}`), runtime.GOARCH)
		expect.OK(t, err)
		assembly, err := assembler.Fetch(t.Context(), m)
		expect.OK(t, err)
		out, err := exec.Command(assembly.files[0].Source).CombinedOutput()
		expect.OK(t, err)
		if string(out) != "v"+pin+" as "+pin {
			t.Errorf("pinned to %s, the program says %q", pin, out)
		}
		if sum := assembler.Lock.checksum("go tools.example/tool@v" + pin); !strings.HasPrefix(sum, "h1:") {
			t.Errorf("the lock has %q", sum)
		}
	}
}
