package registry_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/image/v5/types"

	"slipway/internal/expect"
	"slipway/pkg/bundle/registry"
	"slipway/pkg/tree"
)

func check(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Fatalf("error %v, want %q", err, want)
	}
}

// image returns a registry folder with one image, whose only file holds content.
func image(t *testing.T, name, arch, content string) tree.Tree {
	var layer bytes.Buffer
	out := tar.NewWriter(&layer)
	check(t, out.WriteHeader(&tar.Header{Name: "file", Size: int64(len(content))}), "")
	expect.Value(out.Write([]byte(content)))
	path, dir := filepath.Join(t.TempDir(), "layer"), t.TempDir()
	check(t, errors.Join(out.Close(), os.WriteFile(path, layer.Bytes(), 0o600)), "")
	config := fmt.Sprintf(`{"os":"linux","architecture":%q,"rootfs":{"type":"layers","diff_ids":[%q]}}`, arch, digest.FromBytes(layer.Bytes()))
	expect.Value(registry.Add(dir, name, []byte(config), []registry.Layer{{Path: path, MediaType: v1.MediaTypeImageLayer}}))
	return expect.Value(tree.Scan(dir))
}

func onDisk(t *testing.T, files tree.Tree) string {
	dir := t.TempDir()
	for _, f := range files {
		path := filepath.Join(dir, f.Path)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, expect.Value(f.Read()), 0o644)), "")
	}
	return dir
}

// remote is a registry behind TLS that counts the requests which move blobs.
type remote struct {
	*httptest.Server
	host      string
	transfers atomic.Int64
}

func serve(t *testing.T, handler http.Handler, password string) *remote {
	r := &remote{}
	r.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, given, _ := request.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if strings.Contains(request.URL.Path, "/blobs/") && (request.Method == http.MethodGet || request.Method == http.MethodPatch) {
			r.transfers.Add(1)
		}
		handler.ServeHTTP(w, request)
	}))
	t.Cleanup(r.Close)
	r.host = r.Listener.Addr().String()
	return r
}

func serveFiles(t *testing.T, files tree.Tree) *remote {
	return serve(t, registry.Handler(expect.Value(os.OpenRoot(onDisk(t, files)))), "")
}

// distribution runs the real registry over dir.
func distribution(t *testing.T, dir string) http.Handler {
	if _, err := exec.LookPath("docker-registry"); err != nil {
		t.Skip("needs the docker-registry program")
	}
	work := expect.Value(os.MkdirTemp("", "registry")) // a socket's path must be short
	t.Cleanup(func() { _ = os.RemoveAll(work) })
	socket, config := filepath.Join(work, "socket"), filepath.Join(work, "config.yml")
	check(t, os.WriteFile(config, fmt.Appendf(nil, "version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {net: unix, addr: %q, relativeurls: true}", dir, socket), 0o600), "")
	process := exec.CommandContext(t.Context(), "docker-registry", "serve", config)
	check(t, process.Start(), "")
	t.Cleanup(func() { _ = process.Wait() })
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "registry"})
	proxy.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		for poll := time.Tick(10 * time.Millisecond); ; <-poll {
			if conn, err := net.Dial("unix", socket); err == nil || ctx.Err() != nil {
				return conn, err
			}
		}
	}}
	return proxy
}

func pack(t *testing.T, options registry.PackOptions, names ...string) (tree.Tree, error) {
	var sources []registry.Source
	for _, name := range names {
		sources = append(sources, registry.Source{Name: name})
	}
	dir := t.TempDir()
	err := registry.Pack(t.Context(), dir, sources, options)
	return expect.Value(tree.Scan(dir)), err
}

func trusting(platform string) registry.PackOptions {
	return registry.PackOptions{Platform: platform, System: &types.SystemContext{DockerInsecureSkipTLSVerify: types.OptionalBoolTrue}}
}

// twoPlatforms returns a folder where team/app:1 is an index, and the index's digest.
func twoPlatforms(t *testing.T) (tree.Tree, string) {
	files := expect.Value(registry.Merge(image(t, "team/app:1", "amd64", "x86"), image(t, "team/app:1", "arm64", "arm")))
	return files, expect.Value(registry.List(files))[0].Digest.String()
}

func TestPinnedIndexPullsFromTheRealRegistry(t *testing.T) {
	files, index := twoPlatforms(t)
	upstream, options := serveFiles(t, files), trusting("arm64")
	options.CacheDir = t.TempDir()
	pinned := "/team/app:1@" + index
	packed := expect.Value(pack(t, options, upstream.host+pinned))
	check(t, registry.Has(packed, "quay.io"+pinned, "arm64"), "")
	check(t, registry.Has(packed, "team/app:1", "arm64"), "")
	check(t, registry.Has(packed, "quay.io"+pinned, "amd64"), "its part for amd64: not packed")
	check(t, registry.Has(packed, "team/app:1", "amd64"), "built for arm64")
	check(t, registry.Has(packed, "team/app:2", "arm64"), "not packed")

	upstream.Close()
	if cached := expect.Value(pack(t, options, upstream.host+pinned)); cached.Digest() != packed.Digest() {
		t.Error("from the cache alone, the folder differs")
	}
	site := serve(t, distribution(t, onDisk(t, packed)), "")
	if again := expect.Value(pack(t, trusting("arm64"), site.host+pinned)); again.Digest() != packed.Digest() {
		t.Error("pulled from Distribution, the folder differs")
	}
}

func TestCacheIsUsedButNotTrusted(t *testing.T) {
	upstream, options := serveFiles(t, image(t, "a/b:1", "amd64", "content")), trusting("amd64")
	options.CacheDir = t.TempDir()
	first := expect.Value(pack(t, options, upstream.host+"/a/b:1"))
	expect.Value(pack(t, options, upstream.host+"/a/b:1"))
	if sent := upstream.transfers.Load(); sent != 2 {
		t.Errorf("%d blobs were sent for two packs of an image with two", sent)
	}
	for _, f := range first.Sub("docker/registry/v2/blobs") {
		check(t, os.WriteFile(f.Source, bytes.Repeat([]byte("x"), int(f.Size)), 0o644), "")
	}
	if mended := expect.Value(pack(t, options, upstream.host+"/a/b:1")); mended.Digest() != first.Digest() {
		t.Error("a blob that was changed through its hard link was packed again")
	}
}

func TestPackRefuses(t *testing.T) {
	files := image(t, "a/b:1", "amd64", "one")
	one, same, other := serveFiles(t, files), serveFiles(t, files), serveFiles(t, image(t, "a/b:1", "amd64", "other"))
	var altered tree.Tree
	for _, f := range files {
		altered = append(altered, tree.Inline(f.Path, f.Mode, bytes.ReplaceAll(expect.Value(f.Read()), []byte("one"), []byte("two"))))
	}
	liar := serveFiles(t, altered)
	for want, try := range map[string]struct {
		options registry.PackOptions
		names   []string
	}{
		"":                 {trusting("amd64"), []string{one.host + "/a/b:1", same.host + "/a/b:1"}},
		"collide as a/b:1": {trusting("amd64"), []string{one.host + "/a/b:1", other.host + "/a/b:1"}},
		"was sent content": {trusting("amd64"), []string{liar.host + "/a/b:1"}},
		"/a/b:2: ":         {trusting("amd64"), []string{one.host + "/a/b:1", one.host + "/a/b:2"}},
		"built for amd64":  {trusting("arm64"), []string{one.host + "/a/b:1"}},
		"x509":             {registry.PackOptions{}, []string{one.host + "/a/b:1"}},
	} {
		written, err := pack(t, try.options, try.names...)
		check(t, err, want)
		if err != nil && len(written) > 0 {
			t.Errorf("%s: files were written", want)
		}
	}
}

func TestPackFromArchives(t *testing.T) {
	if _, err := exec.LookPath("skopeo"); err != nil {
		t.Skip("needs the skopeo program")
	}
	upstream := serveFiles(t, image(t, "a/b:1", "amd64", "content"))
	for _, transport := range []string{"oci-archive:", "docker-archive:"} {
		from, dir := transport+filepath.Join(t.TempDir(), "a.tar"), t.TempDir()
		if output, err := exec.Command("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "docker://"+upstream.host+"/a/b:1", from).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		check(t, registry.Pack(t.Context(), dir, []registry.Source{{Name: "tool", From: from}}, trusting("amd64")), "")
		check(t, registry.Has(expect.Value(tree.Scan(dir)), "docker.io/library/tool:latest", "amd64"), "")
	}
}

func TestPushSendsOnlyWhatIsMissing(t *testing.T) {
	files, index := twoPlatforms(t)
	pinned := serveFiles(t, files).host + "/team/app:1@" + index
	dir := t.TempDir()
	private := serve(t, distribution(t, dir), "secret")
	site := registry.Site{Address: private.host, Namespace: "site", Username: "me", Password: "wrong"}
	push := func(files tree.Tree, want string) int {
		t.Helper()
		sent, err := registry.Push(t.Context(), files, site)
		check(t, err, want)
		return len(sent)
	}
	options := trusting("amd64")
	partial := expect.Value(pack(t, options, pinned))
	push(partial, "x509")
	site.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw})
	push(partial, "authentication required")
	site.Password = "secret"
	if absent := expect.Value(registry.Missing(t.Context(), partial, site)); len(absent) != 2 || private.transfers.Load() != 0 {
		t.Fatalf("missing: %v", absent)
	}
	push(partial, registry.PartialAdvice)

	options.AllPlatforms = true
	whole := expect.Value(pack(t, options, pinned))
	if !registry.Partial(partial, pinned) || registry.Partial(whole, pinned) {
		t.Error("only the first folder has a part of the index")
	}
	if first, second, blobs := push(whole, ""), push(whole, ""), private.transfers.Load(); first != 1 || second != 0 || blobs != 4 {
		t.Errorf("pushed %d images, then %d, in %d blobs; want 1, 0 and 4", first, second, blobs)
	}
	check(t, registry.Has(expect.Value(tree.Scan(dir)), "any.io/site/team/app@"+index, "arm64"), "")
}

func TestMergeLetsTheLastWinForOnePlatform(t *testing.T) {
	last := image(t, "a/b:1", "amd64", "new")
	merged := expect.Value(registry.Merge(image(t, "a/b:1", "amd64", "old"), last))
	if got, want := expect.Value(registry.List(merged))[0], expect.Value(registry.List(last))[0]; got != want {
		t.Errorf("the tag is %s, want %s", got, want)
	}
}
