package bundlecmd_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"slipway/internal/expect"
	"slipway/pkg/bundle"
	"slipway/pkg/bundle/registry"
	"slipway/pkg/cli/bundlecmd"
	"slipway/pkg/cli/imagecmd"
	"slipway/pkg/image"
	"slipway/pkg/tree"
)

func TestMain(m *testing.M) {
	image.Reexec()
	os.Exit(m.Run())
}

// workplace is a folder with a store, beside a server that has the container images web:1 and web:2 and any downloads.
type workplace struct {
	*testing.T
	upstream string
}

func newWorkplace(t *testing.T) workplace {
	if os.Geteuid() != 0 {
		t.Skip("the image store needs root")
	}
	t.Chdir(t.TempDir())
	t.Setenv("SLIPWAY_HOME", t.TempDir())
	var folders []tree.Tree
	for _, arch := range []string{"amd64", "arm64"} {
		for _, tag := range []string{"1", "2"} {
			expect.Value(registry.Add(arch, "team/web:"+tag, fmt.Appendf(nil, `{"os":"linux","architecture":%q,"author":%q}`, arch, tag), nil))
		}
		folders = append(folders, expect.Value(tree.Scan(arch)))
	}
	w := workplace{T: t}
	for _, f := range expect.Value(registry.Merge(folders...)) {
		w.write("upstream/"+f.Path, string(expect.Value(f.Read())))
	}
	routes := http.NewServeMux()
	routes.Handle("/v2/", registry.Handler(expect.Value(os.OpenRoot(expect.Value(filepath.Abs("upstream"))))))
	routes.Handle("/", http.FileServer(http.Dir("downloads")))
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	w.upstream = server.Listener.Addr().String()
	return w
}

func (w workplace) write(name, text string) {
	expect.Value(0, os.MkdirAll(filepath.Dir(name), 0o755))
	expect.Value(0, os.WriteFile(name, []byte(text), 0o644))
}

// run fails the test unless the command's output and error together hold want, and it fails exactly if it should.
func (w workplace) run(line string, fails bool, want string) {
	w.Helper()
	root := &cobra.Command{Use: "slipway"}
	root.AddCommand(append(imagecmd.Commands(), bundlecmd.Commands()...)...)
	var output bytes.Buffer
	root.SetOut(&output)
	root.SetErr(&output)
	root.SetArgs(append(strings.Fields(line), "--root", expect.Value(filepath.Abs("store")), "--insecure-registry", w.upstream))
	if err := root.ExecuteContext(w.Context()); (err != nil) != fails || !strings.Contains(output.String(), want) {
		w.Fatalf("slipway %s: error %v, want %q in\n%s", line, err, want, &output)
	}
}

func (w workplace) application(flags string) {
	w.write("app/Kubefile", "FROM scratch\nENV TAG=1\nCOPY . .\nCMD [\"helm install web charts/web --set tag=$(TAG)\"]\n")
	w.write("app/charts/web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0")
	w.write("app/Kubefile.downloads", "version: 1\nfiles: [{path: charts/web/templates/pod.yaml, url: 'http://"+w.upstream+"/pod.yaml'}]")
	w.write("downloads/pod.yaml", "kind: Pod\nspec: {containers: [{image: '"+w.upstream+"/team/web:{{ .Values.tag }}'}]}")
	w.run("build -t app:v1 "+flags+" app", false, "team/web:1")
}

func (w workplace) clusterfile(name, roles, rest string) {
	w.write(name, "apiVersion: apps.sealos.io/v1beta1\nkind: Cluster\nmetadata: {name: c}\nspec:\n"+
		"  ssh: {passwd: hunter2-ssh}\n  hosts: [{ips: [192.0.2.1], roles: [master, "+roles+"]}]\n"+rest)
}

func TestVerifyNamesWhatTheClusterfileCallsForInVain(t *testing.T) {
	w := newWorkplace(t)
	w.application("--platform linux/amd64")
	const config = "---\napiVersion: apps.sealos.io/v1beta1\nkind: Config\nmetadata: {name: x}\nspec:\n  path: manifests/x.yaml\n  data: "
	w.clusterfile("Clusterfile", "amd64", "  image: ['app:v1']\n  env: [DB_PASSWORD=hunter2-db, COLOUR=green]\n"+config+"'password: hunter2-config'")
	w.run("bundle -o full", false, "leaves out, as secret, the Config for manifests/x.yaml, the variable DB_PASSWORD")
	if content := string(expect.Value(os.ReadFile("full"))); strings.Contains(content, "hunter2") || !strings.Contains(content, "green") {
		t.Error("the bundle must carry the plain variables, and no secret")
	}
	w.run("verify full", false, "1 cluster images, 1 container images, nothing missing")
	w.run("bundle -o short -e TAG=2", true, "short lacks "+w.upstream+"/team/web:2")
	w.run("verify full -f Clusterfile -e TAG=2", true, "missing: "+w.upstream+"/team/web:2 (not packed)\n    needed by app:v1, charts/web/templates/pod.yaml")
	for _, try := range [][3]string{
		{"amd64", "  image: ['app:v1']\n" + config + "'{kind: Pod, spec: {containers: [{image: r.io/extra:1}]}}'", "lacks r.io/extra:1"},
		{"amd64", "  image: ['app:v1', 'localhost/other:v1']", "lacks localhost/other:v1"},
		{"arm64", "  image: ['app:v1']", "without --arch arm64"},
	} {
		w.clusterfile("other", try[0], try[1])
		w.run("verify full -f other", true, try[2])
	}

	w.write("app/note", "changed")
	w.application("--platform linux/amd64")
	w.run("bundle -o later --since full", false, "nothing missing")
	w.run("verify later -o json", false, `"localhost/app:v1"`)
}

func TestSignedBundleForTwoArchitectures(t *testing.T) {
	w := newWorkplace(t)
	w.application("--platform linux/amd64,linux/arm64")
	w.clusterfile("Clusterfile", "amd64", "  image: ['app:v1']")
	expect.Value(0, image.GenerateKeyPair("key", "pub", []byte("words")))
	w.write("passphrase", "words")
	w.run("bundle -o plain", false, "nothing missing")
	w.run("verify plain --key pub", true, "not signed")
	w.run("bundle -o signed --arch amd64,arm64 --sign-key key --sign-passphrase-file passphrase", false, "nothing missing")
	w.run("verify signed --key pub", false, "nothing missing")

	var ids [2]string
	for i, options := range []image.Options{{Root: expect.Value(filepath.Abs("store"))}, {Root: t.TempDir(), PublicKey: "pub"}} {
		store := expect.Value(image.Open(options))
		if options.PublicKey != "" {
			if loaded := expect.Value(bundle.Load(t.Context(), store, "signed", "pub")); loaded.Cluster.Images[0].Ref != "app:v1" {
				t.Errorf("the bundle carries %+v", loaded.Cluster)
			}
		}
		for _, arch := range []string{"amd64", "arm64"} {
			mounted := expect.Value(store.Mount(t.Context(), "app:v1", arch))
			expect.Value(0, registry.Has(mounted.Files.Sub(registry.Folder), "team/web:1", arch))
			ids[i] += mounted.ID
		}
		expect.Value(0, store.Close())
	}
	if ids[0] != ids[1] {
		t.Errorf("built %s, loaded %s", ids[0], ids[1])
	}
}

func TestWholeIndexesPacksEveryPlatformOfAPinnedImage(t *testing.T) {
	w := newWorkplace(t)
	pinned := w.upstream + "/team/web@" + expect.Value(registry.List(expect.Value(tree.Scan("upstream"))))[0].Digest.String()
	w.write("app/Kubefile", "FROM scratch\nCOPY . .\n")
	w.write("app/images/shim/list", pinned)
	w.run("build -t part app", false, "packed")
	w.run("build -t whole --whole-indexes app", false, "packed")
	store := expect.Value(image.Open(image.Options{Root: expect.Value(filepath.Abs("store"))}))
	defer store.Close()
	for name, want := range map[string]bool{"part": true, "whole": false} {
		if got := registry.Partial(expect.Value(store.Mount(t.Context(), name, "")).Files.Sub(registry.Folder), pinned); got != want {
			t.Errorf("%s lacks some platforms: %t", name, got)
		}
	}
}

func TestRegistrySave(t *testing.T) {
	w := newWorkplace(t)
	w.write("context/images/shim/list", w.upstream+"/team/web:1")
	w.run("registry save --arch arm64 --images "+w.upstream+"/team/web:2 context", false, "packed")
	for _, name := range []string{"team/web:1", "team/web:2"} {
		if err := registry.Has(expect.Value(tree.Scan("registry")), name, "arm64"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	w.run("registry save", true, "name a build context")
	w.run("registry copy "+w.upstream+"/team/web:1 team", true, "is not a registry's address")
}
