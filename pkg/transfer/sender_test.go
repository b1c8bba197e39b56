package transfer_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"slipway/pkg/node"
	nt "slipway/pkg/node/nodetest"
	"slipway/pkg/transfer"
	"slipway/pkg/tree"
)

func TestMain(m *testing.M) { nt.Main(m) }

// noise is text that compresses to about half its size.
func noise(seed uint64, size int) string {
	random, text := rand.New(rand.NewPCG(seed, 0)), make([]byte, 0, size+16)
	for len(text) < size {
		text = fmt.Appendf(text, "%08x--------", random.Uint32())
	}
	return string(text[:size])
}

func scan(t *testing.T, dir string) tree.Tree {
	t.Helper()
	files, err := tree.Scan(dir)
	nt.Must(t, err)
	return files
}

// sample makes a folder with every kind of file.
func sample(t *testing.T, bigSize int) string {
	t.Helper()
	dir, packed := t.TempDir(), make([]byte, 1<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(packed)
	for path, content := range map[string]string{
		"bin/big": noise(1, bigSize), "layer.gz": string(packed), "same-layer.gz": string(packed), "etc/small": "small", "etc/empty": "",
	} {
		nt.Write(t, filepath.Join(dir, path), content)
	}
	nt.Must(t, os.Chmod(dir+"/same-layer.gz", 0o755))
	nt.Must(t, os.Symlink("etc", dir+"/link"))
	nt.Must(t, os.Mkdir(dir+"/hollow", 0o750))
	return dir
}

// rig is one host and a sender.
type rig struct {
	*nt.Host
	t          *testing.T
	client     *node.Client
	cache, dir string
}

func newRig(t *testing.T, options ...node.Option) *rig {
	host := nt.NewHost(t)
	return &rig{Host: host, t: t, client: host.Client(options...), cache: t.TempDir(), dir: host.Path("data/rootfs")}
}

func (r *rig) try(files tree.Tree) error {
	return transfer.New(r.cache).Send(r.t.Context(), r.client, r.dir, files, transfer.Options{}, nil)
}

// send returns how many bytes it took.
func (r *rig) send(files tree.Tree) int64 {
	r.t.Helper()
	before := r.client.Sent()
	nt.Must(r.t, r.try(files))
	return r.client.Sent() - before
}

func (r *rig) holds(files tree.Tree) {
	r.t.Helper()
	nt.Equal(r.t, "the host's tree", scan(r.t, r.dir).Digest(), files.Digest())
}

func (r *rig) placed() tree.Digest {
	r.t.Helper()
	facts, err := r.client.Facts(r.t.Context(), node.Query{})
	nt.Must(r.t, err)
	return facts.Placed[r.dir]
}

// isolate puts the helper in a namespace of its own, which setup prepares. There $0 is the host's root.
func (r *rig) isolate(setup, namespace string) {
	r.t.Helper()
	r.Wrap = []string{"unshare", "--map-root-user", namespace, "sh", "-c", setup + ` && exec "$@"`, r.Root}
	if output, err := exec.Command(r.Wrap[0], append(r.Wrap[1:], "true")...).CombinedOutput(); err != nil {
		r.t.Skipf("this needs a private namespace: %v: %s", err, output)
	}
}

func atMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: %d, want at most %d", what, got, limit)
	}
}

func TestSendConverges(t *testing.T) {
	r, source := newRig(t), sample(t, 3<<20)
	files := scan(t, source)
	missing, err := transfer.Missing(t.Context(), r.client.Reader, r.dir, files)
	nt.Must(t, err)
	nt.Equal(t, "missing", missing, 4<<20+6)
	atMost(t, "first send", r.send(files), 3<<20)
	r.holds(files)
	nt.Equal(t, "placed", r.placed(), files.Digest())
	atMost(t, "second send", r.send(files), 2000)

	// A link becomes a folder that holds what was seen through it, and a folder becomes a file.
	nt.Must(t, os.Remove(source+"/link"))
	nt.Must(t, os.RemoveAll(source+"/bin"))
	nt.Write(t, source+"/link/small", "small")
	nt.Write(t, source+"/bin", "a file now")
	nt.Write(t, r.dir+"/etc/by-a-hook", "kept")
	files = scan(t, source)
	r.send(files)
	r.holds(tree.Overlay(files, tree.Tree{tree.Inline("etc/by-a-hook", 0o644, []byte("kept"))}))

	freed, err := r.client.Prune(t.Context())
	nt.Must(t, err)
	nt.Equal(t, "pruned", freed, 3<<20)
	nt.Must(t, r.client.RemoveDir(t.Context(), r.dir))
	_, err = os.Stat(r.Path("data"))
	nt.Fails(t, err, "no such file")
}

func TestRemoveDirSparesAFolderThatWasThere(t *testing.T) {
	r := newRig(t)
	nt.Write(t, r.dir+"/etc/theirs", "kept")
	r.send(scan(t, sample(t, 10)))
	nt.Must(t, r.client.RemoveDir(t.Context(), r.dir))
	r.holds(tree.Tree{tree.Inline("etc/theirs", 0o644, []byte("kept"))})
}

func TestDriftIsFoundAndRepaired(t *testing.T) {
	r, files := newRig(t), scan(t, sample(t, 2<<20))
	r.send(files)
	nt.Write(t, r.dir+"/bin/big", noise(2, 2<<20)) // in place, and so in the blob too
	nt.Write(t, r.dir+"/etc/small", "SMALL")
	nt.Write(t, r.dir+"/etc/empty", "")
	nt.Must(t, os.Remove(r.dir+"/link"))
	drift, err := r.client.Drift(t.Context(), r.dir)
	nt.Must(t, err)
	nt.Equal(t, "drift", drift, []string{"bin/big", "etc/small", "link"})
	r.send(files)
	r.holds(files)
}

func TestPowerCutVoidsWhatWasNotFlushed(t *testing.T) {
	r, files := newRig(t), scan(t, sample(t, 2<<20))
	r.send(files)
	big := r.dir + "/bin/big"
	info, err := os.Stat(big)
	nt.Must(t, err)
	nt.Write(t, big, strings.Repeat("\x00", 2<<20))
	nt.Must(t, os.Chtimes(big, info.ModTime(), info.ModTime()))
	r.Reboot()
	nt.Equal(t, "placed", r.placed(), "")
	atMost(t, "only the damaged file", r.send(files), 1200<<10)
	r.holds(files)

	nt.Must(t, r.client.Flush(t.Context()))
	r.Reboot()
	nt.Equal(t, "placed after a flush", r.placed(), files.Digest())
}

func TestOneChangedFileAmongThousands(t *testing.T) {
	r, source := newRig(t), t.TempDir()
	for i := range 2000 {
		nt.Write(t, fmt.Sprintf("%s/charts/%d/%d.yaml", source, i%40, i), noise(uint64(i), 500))
	}
	r.send(scan(t, source))
	nt.Write(t, source+"/charts/7/7.yaml", "changed")
	files := scan(t, source)
	atMost(t, "bytes", r.send(files), 300<<10)
	r.holds(files)
}

func TestResumeKeepsWhatArrived(t *testing.T) {
	files := scan(t, sample(t, 32<<20))
	whole := newRig(t).send(files)
	r := newRig(t)
	r.CutAfter.Store(whole * 3 / 4)
	atMost(t, "bytes", r.send(files), whole+5<<20) // what was in flight
	r.holds(files)
}

func TestSecretsStayOutOfCachesAndStores(t *testing.T) {
	r, secret := newRig(t), []byte(noise(3, 100<<10))
	files := tree.Tree{tree.Inline("etc/secret", 0o600, secret)}
	r.send(files)
	r.holds(files)
	nt.Equal(t, "cache", len(scan(t, r.cache)), 0)
	nt.Must(t, filepath.WalkDir(r.Path(node.Dir), func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, secret) {
			t.Errorf("%s holds the secret", path)
		}
		return err
	}))
}

func TestBadTrees(t *testing.T) {
	r, outside := newRig(t), t.TempDir()
	nt.Fails(t, r.try(tree.Tree{tree.Inline("../out", 0o644, nil)}), "leaves its folder")
	nt.Fails(t, r.try(tree.Tree{{Path: "a", Size: 1, Digest: "../x"}}), "not a SHA-256")
	nt.Fails(t, r.try(tree.Tree{{Path: "a", Mode: fs.ModeSymlink, Link: outside}, tree.Inline("a/out", 0o644, nil)}), "escapes")
	nt.Equal(t, "outside", len(scan(t, outside)), 0)
}

func TestChangedSourceAndDamagedCache(t *testing.T) {
	r, source := newRig(t), sample(t, 2<<20)
	files := scan(t, source)
	nt.Write(t, source+"/bin/big", noise(2, 2<<20))
	nt.Fails(t, r.try(files), "changed while it was being sent")

	nt.Write(t, source+"/bin/big", noise(1, 2<<20))
	r.send(files)
	for _, cached := range scan(t, r.cache) {
		nt.Write(t, cached.Source, "damaged")
	}
	other := newRig(t)
	other.cache = r.cache
	other.send(files)
	other.holds(files)
}

func TestFullDisk(t *testing.T) {
	r := newRig(t)
	r.isolate(`mount -t tmpfs -o size=2m tmpfs "$0"`, "--mount")
	nt.Fails(t, r.try(scan(t, sample(t, 8<<20))), "the disk is full")
}
