package assemble

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	testregistry "github.com/google/go-containerregistry/pkg/registry"
	"go.podman.io/image/v5/types"

	"slipway/internal/expect"
	"slipway/pkg/bundle/registry"
	"slipway/pkg/home"
	"slipway/pkg/image"
	"slipway/pkg/tree"
)

// publisher stands in for the release sites and the public registries.
type publisher struct {
	web, registry *httptest.Server
	// site is the web server's folder, with a folder for each host name.
	site string
	lock string
}

func newPublisher(t *testing.T) *publisher {
	p := &publisher{site: t.TempDir(), lock: filepath.Join(t.TempDir(), LockName)}
	p.web = httptest.NewServer(http.FileServer(http.Dir(p.site)))
	p.registry = httptest.NewServer(testregistry.New(testregistry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(p.web.Close)
	t.Cleanup(p.registry.Close)
	return p
}

func (p *publisher) RoundTrip(req *http.Request) (*http.Response, error) {
	return p.web.Client().Get(p.web.URL + "/" + req.URL.Host + req.URL.Path)
}

// assembler has an empty cache, and the lock file of those before it.
func (p *publisher) assembler(t *testing.T) *Assembler {
	var conf string
	for _, host := range []string{"registry.k8s.io", "docker.io"} {
		conf += fmt.Sprintf("[[registry]]\nprefix = %q\nlocation = %q\ninsecure = true\n", host, p.registry.Listener.Addr())
	}
	a := newAssembler(t, p.lock)
	a.HTTP = &http.Client{Transport: p}
	a.System = &types.SystemContext{SystemRegistriesConfPath: writeFile(t, filepath.Join(t.TempDir(), "registries.conf"), conf)}
	return a
}

func (p *publisher) put(t *testing.T, url, text string) {
	writeFile(t, filepath.Join(p.site, strings.TrimPrefix(url, "https://")), text)
}

func (p *publisher) release(t *testing.T, d Download, text string) {
	p.put(t, d.URL, text)
	p.put(t, d.Checksums, fmt.Sprintf("%s  %s\n", tree.Sum([]byte(text)), path.Base(d.URL)))
}

func tarball(t *testing.T, text string, names ...string) string {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, name := range names {
		expect.OK(t, archiveFile(archive, tree.Inline(name, 0o775, []byte(text))))
	}
	expect.OK(t, archive.Close())
	expect.OK(t, compressed.Close())
	return out.String()
}

// publish gives every file the text of its source's name and version, and edition.
func (p *publisher) publish(t *testing.T, m *Manifest, edition string) {
	archives := map[string][]string{
		"cni-plugins": {"./bridge", "./host-local", "./loopback", "./portmap", "./dhcp"},
		"containerd":  {"bin/containerd", "bin/containerd-shim-runc-v2", "bin/containerd-stress", "bin/ctr"},
		"crictl":      {"crictl"},
		"helm":        {"linux-amd64/helm", "linux-amd64/LICENSE"},
		"registry":    {"registry", "LICENSE"},
	}
	images := t.TempDir()
	for name, source := range m.Sources {
		text := name + " " + m.Pins[name] + edition
		for _, d := range source.Download {
			if names, ok := archives[name]; ok {
				text = tarball(t, text, names...)
			}
			p.release(t, d, text)
		}
		for _, ref := range source.Pull {
			a := Assembly{Arch: "amd64", cache: t.TempDir(), layers: map[string]tree.Tree{"only": {inline("program", []byte(text))}}}
			expect.OK(t, a.addContainer(t.Context(), images, Container{Image: ref, Layers: []string{"only"}}))
		}
	}
	files, err := tree.Scan(images)
	expect.OK(t, err)
	_, err = registry.Push(t.Context(), files, registry.Site{Address: p.registry.URL})
	expect.OK(t, err)
}

func TestOfficialImageHasExactlyItsPins(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("for other users, opening a store runs the whole program again")
	}
	p := newPublisher(t)
	m, err := loadText(t, "format: 1\nextends: [official/kubernetes:v1.34.3]\npins: {helm: 3.18.5, containerd: 2.1.4}")
	expect.OK(t, err)
	p.publish(t, m, "")
	store, err := image.Open(image.Options{Root: t.TempDir(), RunRoot: t.TempDir(), Driver: "vfs", Home: home.Dir(t.TempDir())})
	expect.OK(t, err)
	defer func() { expect.OK(t, store.Close()) }()
	assembler := p.assembler(t)
	build := func() string {
		assembly, err := assembler.Fetch(t.Context(), m)
		expect.OK(t, err)
		id, err := assembly.Build(t.Context(), store)
		expect.OK(t, err)
		return id
	}
	id := build()

	built, err := store.Mount(t.Context(), "slipway/kubernetes:v1.34.3", "amd64")
	expect.OK(t, err)
	for name, want := range map[string]string{
		"master/bin/helm": "helm 3.18.5", "bin/containerd": "containerd 2.1.4", "bin/kubelet": "kubernetes 1.34.3", "bin/runc": "runc 1.4.1",
	} {
		if file, _ := built.Files.Find(name); content(t, built.Files, name) != want || file.Mode != 0o755 {
			t.Errorf("%s is %q, with mode %v", name, content(t, built.Files, name), file.Mode)
		}
	}
	for _, name := range []string{"busybox:1", "registry.k8s.io/etcd:3.6.5-0", "registry.k8s.io/pause:3.10.1", "registry.k8s.io/kube-proxy:v1.34.3"} {
		expect.OK(t, registry.Has(built.Files.Sub(registry.Folder), name, "amd64"))
	}
	if built.Labels["version"] != "v1.34.3" || built.Labels["slipway.io/format"] != "1" || built.Env["registryPassword"] != "" {
		t.Errorf("labels %v, variables %v", built.Labels, built.Env)
	}
	report, err := store.Inspect(t.Context(), id, "amd64")
	expect.OK(t, err)
	helm := image.Component{Name: "helm", Version: "3.18.5", Source: "https://get.helm.sh/helm-v3.18.5-linux-amd64.tar.gz"}
	if !slices.Contains(report.Components, helm) {
		t.Errorf("inspect reports %v", report.Components)
	}

	p.web.Close()
	p.registry.Close()
	if again := build(); again != id {
		t.Errorf("from the cache the image is %s, not %s", again, id)
	}
}

func TestEveryOfficialManifestFetches(t *testing.T) {
	p := newPublisher(t)
	for _, name := range Official.Names() {
		m, err := Official.Load(name, "amd64")
		expect.OK(t, err)
		p.publish(t, m, "")
		assembly, err := p.assembler(t).Fetch(t.Context(), m)
		expect.OK(t, err)
		for _, component := range assembly.Components {
			if !strings.Contains(component.Source, component.Version) {
				t.Errorf("%s: %s %s comes from %s", name, component.Name, component.Version, component.Source)
			}
		}
	}
}

func TestALockedImageIgnoresAMovedTag(t *testing.T) {
	p := newPublisher(t)
	m, err := Official.Load("kube-router:v2.1.0", "amd64")
	expect.OK(t, err)
	var digests []tree.Digest
	for _, edition := range []string{"first", "second"} {
		p.publish(t, m, edition)
		assembly, err := p.assembler(t).Fetch(t.Context(), m)
		expect.OK(t, err)
		digests = append(digests, assembly.files.Digest())
	}
	if digests[0] != digests[1] {
		t.Error("the image followed the tag")
	}
}

func TestDownloadsAreVerified(t *testing.T) {
	m, err := loadText(t, `
format: 1
image: tool
pins: {tool: "1"}
sources:
  tool: {download: [{url: "https://tools.example/tool.tgz", checksums: "https://tools.example/sums"}]}
files: {bin/: ["tool:tool"]}`)
	expect.OK(t, err)
	d := m.Sources["tool"].Download[0]
	p := newPublisher(t)
	fetch := func(a *Assembler) error {
		_, err := a.Fetch(t.Context(), m)
		return err
	}
	expect.Error(t, fetch(p.assembler(t)), "404")

	p.release(t, d, tarball(t, "genuine", "tool"))
	p.put(t, d.URL, tarball(t, "damaged", "tool"))
	expect.Error(t, fetch(p.assembler(t)), "but https://tools.example/sums gives it")
	if _, err := os.Stat(p.lock); err == nil {
		t.Fatal("a damaged download was locked")
	}

	p.release(t, d, tarball(t, "genuine", "tool"))
	filled := p.assembler(t)
	expect.OK(t, fetch(filled))
	p.release(t, d, tarball(t, "replaced", "tool"))
	expect.Error(t, fetch(p.assembler(t)), "is locked to")

	// What is in the cache is held to the lock as well.
	locked, err := os.ReadFile(p.lock)
	expect.OK(t, err)
	writeFile(t, p.lock, regexp.MustCompile(`[0-9a-f]{64}`).ReplaceAllString(string(locked), strings.Repeat("0", 64)))
	filled.Lock = p.assembler(t).Lock
	expect.Error(t, fetch(filled), "is locked to")
}

func TestAnArchiveStaysInItsFolder(t *testing.T) {
	expect.Error(t, unpack(strings.NewReader(tarball(t, "x", "../beside")), t.TempDir()), "escapes")
}
