package image

import (
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.podman.io/common/libimage"
	"go.podman.io/image/v5/signature/sigstore"

	bundle "slipway/pkg/bundle/archive"

	"slipway/internal/expect"
)

func skopeo(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("skopeo"); err != nil {
		t.Skip("skopeo is not installed")
	}
	if out, err := exec.Command("skopeo", append([]string{"--insecure-policy"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("skopeo %v: %v\n%s", args, err, out)
	}
}

func TestSaveAndLoadKeepNamesAndIDs(t *testing.T) {
	from := openStore(t)
	build(t, from, "base:1", oneFile("shared content"))
	build(t, from, "child:1", map[string]string{"Kubefile": "FROM base:1\nCOPY g g\n", "g": "g"})
	build(t, from, "both:1", oneFile("shared content"), "linux/amd64", "linux/arm64")
	names := []string{"localhost/base:1", "localhost/child:1", "localhost/both:1"}

	for _, compression := range []Compression{Zstd, Gzip, Uncompressed} {
		path := filepath.Join(t.TempDir(), "images.tar")
		expect.OK(t, from.Save(t.Context(), names, path, compression))
		archive, err := os.ReadFile(path)
		expect.OK(t, err)
		if copies := bytes.Count(archive, []byte("shared content")); compression == Uncompressed && copies != 1 {
			t.Errorf("the shared layer is stored %d times", copies)
		}
		for _, to := range []*Store{openStore(t), from} {
			loaded, err := to.Load(t.Context(), path)
			expect.OK(t, err)
			if !slices.Equal(loaded, names) {
				t.Errorf("loaded %v", loaded)
			}
			for _, name := range names {
				got, want := mount(t, to, name, "arm64"), mount(t, from, name, "arm64")
				if got.ID != want.ID || read(t, got, "f") != "shared content" {
					t.Errorf("%s came back as %+v, not %+v", name, got, want)
				}
			}
		}
	}
}

// sealos and podman load archives with libimage.
func TestArchivesOpenInLibimage(t *testing.T) {
	from := openStore(t)
	build(t, from, "a:1", oneFile("a"))
	build(t, from, "b:1", oneFile("b"))
	for _, names := range [][]string{{"localhost/a:1"}, {"localhost/a:1", "localhost/b:1"}} {
		path := filepath.Join(t.TempDir(), "images.tar")
		expect.OK(t, from.Save(t.Context(), names, path, Zstd))
		loaded, err := openStore(t).runtime.Load(t.Context(), path, &libimage.LoadOptions{})
		expect.OK(t, err)
		if !slices.Equal(loaded, names) {
			t.Errorf("loaded %v, want %v", loaded, names)
		}
	}
}

func TestArchivesPassThroughSkopeo(t *testing.T) {
	from, dir := openStore(t), t.TempDir()
	id := build(t, from, "a:1", oneFile("a"))
	build(t, from, "b:1", oneFile("b"))
	expect.OK(t, from.Save(t.Context(), []string{"a:1", "b:1"}, dir+"/ours.tar", Zstd))
	skopeo(t, "copy", "oci-archive:"+dir+"/ours.tar:localhost/a:1", "oci-archive:"+dir+"/oci.tar:example.com/x:1")
	skopeo(t, "copy", "docker-archive:"+dir+"/ours.tar:localhost/a:1", "docker-archive:"+dir+"/docker.tar:example.com/x:1")

	for _, name := range []string{"oci.tar", "docker.tar"} {
		plain, err := os.ReadFile(filepath.Join(dir, name))
		expect.OK(t, err)
		var zipped bytes.Buffer
		writer := gzip.NewWriter(&zipped)
		_, err = writer.Write(plain)
		expect.OK(t, err)
		expect.OK(t, writer.Close())
		expect.OK(t, os.WriteFile(filepath.Join(dir, name+".gz"), zipped.Bytes(), 0o644))
		for _, file := range []string{name, name + ".gz"} {
			to := openStore(t)
			_, err := to.Load(t.Context(), filepath.Join(dir, file))
			expect.OK(t, err)
			if got := mount(t, to, "example.com/x:1", ""); got.ID != "sha256:"+id || read(t, got, "f") != "a" {
				t.Errorf("%s gave %+v", file, got)
			}
		}
	}
}

func TestDamagedArchivesLoadNothing(t *testing.T) {
	from, to, path := openStore(t), openStore(t), filepath.Join(t.TempDir(), "images.tar")
	build(t, from, "a:1", oneFile("first"))
	build(t, from, "b:1", oneFile("second"))
	expect.OK(t, from.Save(t.Context(), []string{"a:1", "b:1"}, path, Uncompressed))
	whole, err := os.ReadFile(path)
	expect.OK(t, err)
	layer := strings.Index(string(whole), "second")
	header := bytes.LastIndex(whole[:layer], []byte("blobs/sha256/"))
	for name, content := range map[string][]byte{
		"empty": nil, "text": []byte("hello"), "cut": whole[:layer],
		"altered":         bytes.Replace(whole, []byte("second"), []byte("SECOND"), 1),
		"missing a layer": slices.Concat(whole[:header], whole[header+5*tarBlock:]),
	} {
		expect.OK(t, os.WriteFile(path, content, 0o644))
		_, err := to.Load(t.Context(), path)
		if images, _ := to.List(t.Context()); err == nil || len(images) > 0 {
			t.Errorf("%s: error %v, loaded %v", name, err, images)
		}
	}
}

func TestASignedBundleVouchesForItsImages(t *testing.T) {
	from, dir := openStore(t), t.TempDir()
	expect.OK(t, GenerateKeyPair(dir+"/key", dir+"/pub", []byte{}))
	signer, err := sigstore.NewSigner(sigstore.WithPrivateKeyFile(dir+"/key", []byte{}))
	expect.OK(t, err)
	names := []bundle.Name{{Name: "localhost/a:1", IDs: []string{build(t, from, "a:1", oneFile("a"))}}}
	expect.OK(t, bundle.Write(t.Context(), from.Storage(), dir+"/signed", bundle.WriteOptions{Names: names, Signer: signer}))
	expect.OK(t, bundle.Write(t.Context(), from.Storage(), dir+"/unsigned", bundle.WriteOptions{Names: names}))

	options := testOptions(t)
	options.PublicKey = dir + "/pub"
	to, err := Open(options)
	expect.OK(t, err)
	defer func() { expect.OK(t, to.Close()) }()
	_, err = to.Load(t.Context(), dir+"/unsigned")
	expect.Error(t, err, "sign")
	_, err = to.Load(t.Context(), dir+"/signed")
	expect.OK(t, err)
	if got := read(t, mount(t, to, "a:1", ""), "f"); got != "a" {
		t.Errorf("f is %q", got)
	}
	build(t, to, "a:1", oneFile("altered"))
	_, err = to.Mount(t.Context(), "a:1", "")
	expect.Error(t, err, "is not signed")
}

func TestFailedSaveKeepsTheOldArchive(t *testing.T) {
	s, dir := openStore(t), folder(t, map[string]string{"out.tar": "old"})
	build(t, s, "a:1", oneFile("a"))
	expect.Error(t, s.Save(t.Context(), []string{"a:1", "absent:1"}, dir+"/out.tar", Zstd), "absent:1")
	if content, _ := os.ReadFile(dir + "/out.tar"); string(content) != "old" {
		t.Errorf("out.tar is now %q", content)
	}
}
