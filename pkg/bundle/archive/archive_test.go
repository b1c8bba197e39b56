package archive

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/image/v5/signature/sigstore"
	"go.podman.io/storage"
	"go.podman.io/storage/pkg/reexec"
	"pgregory.net/rapid"

	"slipway/internal/expect"
)

func TestMain(m *testing.M) {
	if !reexec.Init() {
		os.Exit(m.Run())
	}
}

func newStore(t *testing.T) storage.Store {
	if os.Geteuid() != 0 {
		t.Skip("unpacking layers needs root")
	}
	return expect.Value(storage.GetStore(storage.StoreOptions{GraphRoot: t.TempDir(), RunRoot: t.TempDir(), GraphDriverName: "vfs"}))
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	expect.Value(rand.NewChaCha8([32]byte{seed}).Read(data))
	return data
}

func layerOf(contents ...[]byte) []byte {
	var layer bytes.Buffer
	out := tar.NewWriter(&layer)
	for i, content := range contents {
		expect.Value(0, out.WriteHeader(&tar.Header{Name: fmt.Sprint(strings.Repeat("long", i*10), i), Size: int64(len(content)), Mode: 0o644}))
		expect.Value(out.Write(content))
	}
	expect.Value(0, out.Close())
	return layer.Bytes()
}

func addImage(store storage.Store, name string, layers ...[]byte) Name {
	var config v1.Image
	top := ""
	for _, layer := range layers {
		stored, _, err := store.PutLayer("", top, nil, "", false, nil, bytes.NewReader(layer))
		top, config.RootFS.DiffIDs = expect.Value(stored, err).ID, append(config.RootFS.DiffIDs, digest.FromBytes(layer))
	}
	raw := expect.Value(json.Marshal(config))
	id := digest.FromBytes(raw)
	expect.Value(store.CreateImage(id.Encoded(), []string{name}, top, "", &storage.ImageOptions{BigData: []storage.ImageBigDataOption{{Key: id.String(), Data: raw}}}))
	return Name{name, []string{id.Encoded()}}
}

func write(t *testing.T, store storage.Store, opts WriteOptions) (path string, content []byte) {
	path = filepath.Join(t.TempDir(), "bundle")
	expect.OK(t, Write(t.Context(), store, path, opts))
	return path, expect.Value(os.ReadFile(path))
}

func refused(t *testing.T, store storage.Store, content []byte, key, want string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "bundle")
	expect.OK(t, os.WriteFile(path, content, 0o600))
	if _, err := Load(t.Context(), store, path, key); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("error %v, want %q", err, want)
	}
	if images, layers := expect.Value(store.Images()), expect.Value(store.Layers()); len(images)+len(layers) > 0 {
		t.Fatalf("%d images and %d layers were loaded", len(images), len(layers))
	}
}

func TestRecipeGivesBackEveryByte(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(r *rapid.T) {
		var contents [][]byte
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, 2000), 0, 6).Draw(r, "sizes") {
			contents = append(contents, noise(byte(i), size))
		}
		layer := append(layerOf(contents...), make([]byte, rapid.IntRange(0, 9000).Draw(r, "padding"))...)
		var recipe, joined bytes.Buffer
		kept := map[sum][]byte{}
		err := split(bytes.NewReader(layer), &recipe, func(content io.Reader, _ int64) (sum, error) {
			data, err := io.ReadAll(content)
			kept[sha256.Sum256(data)] = data
			return sha256.Sum256(data), err
		})
		err = errors.Join(err, join(&recipe, &joined, func(file step) error { _, err := joined.Write(kept[file.Sum]); return err }))
		if err != nil || !bytes.Equal(joined.Bytes(), layer) {
			r.Fatalf("the layer came back changed: %v", err)
		}
	})
}

func TestSinceCarriesOnlyChangedFiles(t *testing.T) {
	maker, site := newStore(t), newStore(t)
	big, base := noise(1, 4<<20), layerOf(noise(2, 5000))
	first := WriteOptions{Names: []Name{addImage(maker, "r.io/a:1", base, layerOf(big, noise(3, 900))), addImage(maker, "r.io/b:1", layerOf(big))}}
	path, full := write(t, maker, first)
	if len(full) > len(big)*11/10 {
		t.Errorf("the bundle has %d bytes, for a shared file of %d", len(full), len(big))
	}
	if _, again := write(t, maker, first); !bytes.Equal(full, again) {
		t.Error("the same images gave another bundle")
	}
	expect.Value(Load(t.Context(), site, path, ""))

	for version := range byte(2) { // the second is made since a bundle that is itself partial
		layer := layerOf(big, noise(10+version, 900))
		name, old := addImage(maker, fmt.Sprint("r.io/a:", version+2), base, layer), expect.Value(Open(path))
		var small []byte
		path, small = write(t, maker, WriteOptions{Names: []Name{name}, Since: []*Reader{old}})
		expect.OK(t, old.Close())
		if len(small) > len(full)/100 {
			t.Errorf("the later bundle has %d bytes, and the full one %d", len(small), len(full))
		}
		refused(t, newStore(t), small, "", "load the earlier bundle first")
		expect.Value(Load(t.Context(), site, path, ""))
		if id := expect.Value(site.Image(name.Name)).ID; id != name.IDs[0] {
			t.Errorf("loaded as %s, want %s", id, name.IDs[0])
		}
		expect.OK(t, readLayer(t.Context(), site, digest.FromBytes(layer), func(stream io.Reader) error { _, err := io.Copy(io.Discard, stream); return err }))
	}
}

func TestDamageAnywhereLoadsNothing(t *testing.T) {
	maker, site := newStore(t), newStore(t)
	_, whole := write(t, maker, WriteOptions{Names: []Name{addImage(maker, "r.io/a:1", layerOf(noise(1, 700)), layerOf(noise(2, 700)))}})
	for at := len(markerName) + 1; at < len(whole); at += 61 {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		refused(t, site, flipped, "", "damaged")
		refused(t, site, whole[:at], "", "damaged")
		refused(t, site, whole[:max(at&^(blockSize-1), blockSize)], "", "damaged")
	}
	refused(t, site, append(whole, 0), "", "damaged")
}

func TestSignatures(t *testing.T) {
	maker, site, dir := newStore(t), newStore(t), t.TempDir()
	private, public, stranger := filepath.Join(dir, "key"), filepath.Join(dir, "pub"), filepath.Join(dir, "other")
	keys := expect.Value(sigstore.GenerateKeyPair([]byte{}))
	expect.OK(t, errors.Join(os.WriteFile(private, keys.PrivateKey, 0o600), os.WriteFile(public, keys.PublicKey, 0o600),
		os.WriteFile(stranger, expect.Value(sigstore.GenerateKeyPair([]byte{})).PublicKey, 0o600)))
	name := addImage(maker, "r.io/a:1", layerOf(noise(1, 700)), layerOf(noise(2, 700)))
	_, unsigned := write(t, maker, WriteOptions{Names: []Name{name}})
	path, signed := write(t, maker, WriteOptions{Names: []Name{name}, Signer: expect.Value(sigstore.NewSigner(sigstore.WithPrivateKeyFile(private, []byte{})))})
	refused(t, site, unsigned, public, "not signed")
	refused(t, site, signed, stranger, "not signed by")

	// With the last layer's recipe replaced and the digests made right again, only the signature and the image's ID can tell.
	r := expect.Value(Open(path))
	defer r.Close()
	body, diffs := bytes.Clone(signed[:r.bodySize]), expect.Value(r.Images[0].Config()).RootFS.DiffIDs
	for _, layer := range diffs[1:] {
		copy(body[r.entries[layersDir+layer.Encoded()].offset:], expect.Value(io.ReadAll(r.section(layersDir+diffs[0].Encoded()))))
	}
	r.Body = digest.FromBytes(body)
	altered := slices.Concat(body, expect.Value(seal{expect.Value(json.Marshal(r.Contents)), r.seal.Signature}.encode()))
	refused(t, site, altered, public, "altered, or not signed by")
	refused(t, site, altered, "", "")

	expect.Value(Load(t.Context(), site, path, public))
	vouches := func(name, key string) bool { return Vouches(t.Context(), site, r.Images[0].ID, name, key) }
	if !vouches(name.Name, public) || vouches("r.io/other:1", public) || vouches(name.Name, stranger) {
		t.Error("the store must vouch for the image under its own name and key, and no other")
	}
}
