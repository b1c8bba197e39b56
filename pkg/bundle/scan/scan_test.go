package scan_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"slipway/pkg/bundle/scan"
	"slipway/pkg/contract"
	"slipway/pkg/render"
	"slipway/pkg/tree"
)

type files map[string]string

func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func (f files) tree() tree.Tree {
	var all tree.Tree
	for name, text := range f {
		file := tree.Inline(name, 0o644, []byte(text))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			file = tree.File{Path: name, Mode: fs.ModeSymlink, Link: target}
		}
		all = append(all, file)
	}
	return tree.Overlay(all)
}

func pod(image string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - image: " + image + "\n"
}

func chart() files {
	return files{
		"charts/web/Chart.yaml":                   "apiVersion: v2\nname: site\nversion: 1.0.0\ndependencies: [{name: db, version: 1.0.0, condition: db.enabled}]",
		"charts/web/values.yaml":                  "tag: default\ndb: {enabled: false}",
		"charts/web/values.yaml.tmpl":             "{{ not even a template",
		"charts/web/templates/pod.yaml":           pod("r.io/web:{{ .Values.tag }}"),
		"charts/web/templates/NOTES.txt":          "image: r.io/notes:1\n\t: [",
		"charts/web/templates/old.bak":            pod("r.io/ignored:1"),
		"charts/web/.helmignore":                  "*.bak",
		"charts/web/charts/db/Chart.yaml":         "apiVersion: v2\nname: db\nversion: 1.0.0",
		"charts/web/charts/db/templates/pod.yaml": pod("r.io/db:1"),
	}
}

func packed(t *testing.T, content files) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	out := tar.NewWriter(zipped)
	for _, f := range content.tree().Sub("charts") {
		if strings.HasSuffix(f.Path, ".bak") {
			continue
		}
		if err := out.WriteHeader(&tar.Header{Name: f.Path, Size: f.Size, Mode: 0o644}); err != nil {
			t.Fatal(err)
		}
		if _, err := out.Write(f.Data); err != nil {
			t.Fatal(err)
		}
	}
	if out.Close() != nil || zipped.Close() != nil {
		t.Fatal("cannot pack the chart")
	}
	return archive.String()
}

func names(images []scan.Image) string {
	var all []string
	for _, image := range images {
		all = append(all, strings.TrimPrefix(image.Name, "r.io/"))
	}
	return strings.Join(all, " ")
}

type example struct {
	files                      files
	cmd                        string
	env                        map[string]string
	options                    scan.Options
	images, hints, warn, fails string
}

func run(t *testing.T, examples map[string]example) {
	for name, e := range examples {
		t.Run(name, func(t *testing.T) {
			result, err := scan.Images(t.Context(), &contract.Image{Files: e.files.tree(), Env: e.env, Cmd: strings.Split(e.cmd, " ;; ")}, e.options)
			if e.fails != "" || err != nil {
				if e.fails == "" || !strings.Contains(fmt.Sprint(err), e.fails) {
					t.Fatalf("error %v, want %q", err, e.fails)
				}
				return
			}
			if names(result.Images) != e.images || names(result.Hints) != e.hints {
				t.Errorf("images %q and hints %q, want %q and %q", names(result.Images), names(result.Hints), e.images, e.hints)
			}
			if warned := strings.Join(result.Warnings, "\n"); !strings.Contains(warned, e.warn) || e.warn == "" && warned != "" {
				t.Errorf("warnings %q, want %q", warned, e.warn)
			}
		})
	}
}

func TestChartsRenderAsTheyAreInstalled(t *testing.T) {
	const install = "helm upgrade --install web charts/web "
	script := func(text string) files {
		return chart().with(files{"scripts/up.sh": "#!/bin/bash\nset -euo pipefail\n" + text})
	}
	template := func(text string) files { return chart().with(files{"charts/web/templates/pod.yaml": pod(text)}) }
	run(t, map[string]example{
		"defaults":       {files: chart(), images: "web:default"},
		"set":            {files: chart(), cmd: "helm install -n x --wait web ./charts/web/ --timeout 5m --set tag=a,db.enabled=true", images: "db:1 web:a"},
		"set beats file": {files: chart().with(files{"v.yaml": "tag: f"}), cmd: install + "--set-string tag=1.10 -f v.yaml", images: "web:1.10"},
		"two releases":   {files: chart(), cmd: install + "--set tag=a ;; " + install + "--set tag=b", images: "web:a web:b"},
		"HELM_OPTS":      {files: chart(), cmd: install + "$(HELM_OPTS)", env: map[string]string{"HELM_OPTS": "--set 'tag=opts'"}, images: "web:opts"},
		"archive":        {files: files{"charts/web-1.tgz": packed(t, chart())}, cmd: "helm install w charts/web-*.tgz --set db.enabled=true", images: "db:1 web:default"},
		"linked chart":   {files: chart().with(files{"charts/now": "-> web"}), cmd: "helm install w charts/now --set tag=l", images: "web:l"},
		"cilium":         {files: chart(), cmd: "cp opt/cilium /usr/bin ;; cilium install --chart-directory charts/web --helm-set tag=c", images: "web:c"},
		"wrappers":       {files: chart(), cmd: `sudo -E env T=w timeout 60 sh -c 'helm install w charts/web --set tag=$T'`, images: "web:w"},
		"scan values":    {files: chart().with(files{"charts/site.values.yaml": "db: {enabled: true}"}), cmd: install + "--set tag=a", images: "db:1 web:a"},
		"values template": {
			files: chart().with(files{"charts/v.yaml.tmpl": "tag: {{ .TAG }}"}), cmd: install + "-f charts/v.yaml", env: map[string]string{"TAG": "t"}, images: "web:t",
		},
		"Config": {files: chart(), options: scan.Options{Configs: []render.Config{{Path: "charts/web/values.yaml", Strategy: render.Merge, Data: "tag: c"}}}, images: "web:c"},
		"script": {cmd: "bash scripts/up.sh x", images: "db:1 web:x-y", files: script(`
			cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
			command -v helm >/dev/null || exit 1
			until [ -n "$(kubectl get nodes)" ]; do sleep 5; done
			args=(--set "tag=$1-${SUFFIX:-y}")
			echo 'db: {enabled: true}' > /tmp/more.yaml
			deploy() { if ! helm status web; then helm install web charts/web "${args[@]}" -f /tmp/more.yaml; fi; }
			deploy`)},
		"pause in a loop": {files: chart(), cmd: "for t in a b; do " + install + "--set tag=$t; sleep 9; done", images: "web:a web:b"},
		"failed check":    {cmd: "./scripts/up.sh", files: script(`[ "$(uname)" = Linux ] || exit 1; test -e /dev/kvm; ` + install + "--set tag=k"), images: "web:k"},
		"standard input":  {cmd: "./scripts/up.sh", files: script(install + "-f - <<END\ntag: in\nEND\n"), images: "web:in"},
		"endless script":  {cmd: "./scripts/up.sh", files: script("while true; do :; done"), images: "web:default", warn: "more than 20000 commands"},
		"growing script":  {cmd: "./scripts/up.sh", files: script("x=a; while true; do x=$x$x; done"), images: "web:default", warn: "passes 4 MiB"},
		"missing values":  {files: chart(), cmd: install + "-f gone.yaml", images: "web:default", warn: "without the values in gone.yaml"},
		"remote chart":    {cmd: "helm install w bitnami/nginx", warn: "not in the image"},
		"required value":  {files: template(`r.io/web:1{{ required "give x" .Values.x }}`), cmd: install, images: "web:1", warn: "give x"},
		"broken chart":    {files: template("{{ .Values.a.b }}"), fails: "chart charts/web"},
		"cluster version": {files: template("r.io/web:{{ .Capabilities.KubeVersion.Version }}"), options: scan.Options{KubeVersion: "v1.24.3"}, images: "web:v1.24.3"},
		"accepted version": {images: "web:21", files: template("r.io/web:{{ .Capabilities.KubeVersion.Minor }}").with(files{
			"charts/web/Chart.yaml": "apiVersion: v2\nname: site\nversion: 1.0.0\nkubeVersion: <1.22.0-0\ndependencies: [{name: db, condition: db.enabled}]",
		})},
	})
}

func TestObjects(t *testing.T) {
	manifest := func(text string) files { return files{"manifests/a/b.yaml": text} }
	object := func(version, kind, rest string) string {
		return "---\napiVersion: " + version + "\nkind: " + kind + "\n" + rest + "\n"
	}
	pinned := "a:1@sha256:" + strings.Repeat("0", 64)
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	run(t, map[string]example{
		"workloads": {images: "cron:1 init:1 listed:1 volume:1", files: manifest(
			object("batch/v1", "CronJob", "spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: 'r.io/cron:1'}], initContainers: [{image: 'r.io/init:1'}]}}}}}") +
				object("v1", "List", "items: [{apiVersion: v1, kind: Pod, spec: {containers: [{image: 'r.io/listed:1'}], volumes: [{image: {reference: 'r.io/volume:1'}}]}}]"))},
		"names in full": {files: manifest(pod("nginx") + "---\n" + pod("r.io/"+pinned)), images: "docker.io/library/nginx:latest " + pinned},
		"anchors":       {files: manifest(object("v1", "Pod", "metadata: {x: &c {image: 'r.io/a:1'}}\nspec: {containers: [{<<: *c, name: a, name: b}]}")), images: "a:1"},
		"settings": {files: manifest(object("v1", "ConfigMap", "data: {sidecar-istio-proxy-image: cilium/istio_proxy, url: 'http://a.io/b:80'}") +
			object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "spec: {image: 'r.io/example:1'}"))},
		"pod in a ConfigMap": {files: manifest(object("v1", "ConfigMap", fmt.Sprintf("data: {helperPod.yaml: %q}", pod("r.io/helper:1")))), images: "helper:1"},
		"operators": {images: "docker.elastic.co/kibana/kibana:8.1.0 pg:16 pieces:1.10 prom:v2 side:1", files: manifest(
			object("monitoring.coreos.com/v1", "Prometheus", "spec: {baseImage: r.io/prom, version: v2, thanos: {image: 'r.io/side:1'}}") +
				object("postgresql.cnpg.io/v1", "Cluster", "spec: {imageName: 'r.io/pg:16', vm: {image: ubuntu}}") +
				object("a.io/v1", "Thing", "spec: {image: {registry: r.io, repository: pieces, tag: 1.10}}") +
				object("kibana.k8s.elastic.co/v1", "Kibana", "spec: {version: 8.1.0}"))},
		"hints": {images: "op:1", hints: "docker.io/library/busybox:1.36 reloader:v1", files: manifest(pod("r.io/op:1") +
			"    args: ['--reloader=r.io/reloader:v1', '--listen=db:5432', '--self=r.io/op:1']\n    env: [{name: HELPER_IMAGE, value: 'busybox:1.36'}]\n")},
		"template":       {files: files{"manifests/a.yaml.tmpl": pod(`r.io/a:{{ .TAG | default "d" }}`) + "# {{ .GIVEN_LATER }}"}, images: "a:d"},
		"failing one":    {files: files{"manifests/a.yaml.tmpl": `{{ fail "no" }}`, "manifests/b.yaml.tmpl": pod("r.io/b:1")}, images: "b:1", warn: "a.yaml.tmpl is not scanned"},
		"kubectl":        {files: files{"deploy/a.yml": pod("r.io/a:1"), "b": pod("r.io/b:$T")}, cmd: "kubectl apply -f deploy ;; T=2 envsubst <b | kubectl create -f - ;; kubectl run c --image r.io/c:1", images: "a:1 b:2 c:1"},
		"not an image":   {files: manifest(pod("UPPER/CASE:1:2")), warn: "is not the name of an image"},
		"broken":         {files: manifest(pod("a") + "---\na: ["), fails: "manifests/a/b.yaml: in the document at line 7"},
		"alias bomb":     {files: manifest(bomb), fails: "aliases"},
		"endless alias":  {files: manifest("a: &a [*a]"), fails: "nests deeper"},
		"lists":          {files: files{"images/shim/l": "# note\r\n\r\nr.io/a:1\r\nr.io/b:1\ndocker-daemon:r.io/c:1", ".sealignore": "r.io/b:1"}, images: "a:1 c:1"},
		"bad line":       {files: files{"images/shim/l": "\nnot an image"}, fails: "images/shim/l:2"},
		"archive's name": {files: files{"images/skopeo/tar.txt": "oci-archive:a.tar@r.io/a:1", "images/skopeo/a.tar": ""}, images: "a:1"},
	})
}

func TestSaysWhereEachImageIs(t *testing.T) {
	result, err := scan.Images(t.Context(), &contract.Image{Files: chart().with(files{"images/shim/l": "r.io/web:default"}).tree()}, scan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"charts/web/templates/pod.yaml: Pod/p", "images/shim/l:1"}; !slices.Equal(result.Images[0].Found, want) {
		t.Errorf("found at %q, want %q", result.Images[0].Found, want)
	}
}

func TestCommandsLeaveThisMachineAlone(t *testing.T) {
	dir := t.TempDir()
	values := filepath.Join(dir, "values.yaml")
	if err := os.WriteFile(values, []byte("tag: local"), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, map[string]example{"files": {
		files: chart(), images: "web:default", warn: "not a file of the image",
		cmd: fmt.Sprintf("helm install w charts/web -f %s; echo a > %s/a; touch %[2]s/b; /bin/rm %[1]s", values, dir),
	}})
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != "values.yaml" {
		t.Errorf("the folder now holds %v", left)
	}
}

func TestFindsContainersInAnyWrapping(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(r *rapid.T) {
		name := rapid.StringMatching(`r\.io/[a-z]{1,8}:[0-9][0-9a-z.]{0,5}`).Draw(r, "image")
		spec := map[string]any{"containers": []any{map[string]string{"image": name}}}
		for _, key := range rapid.SliceOfN(rapid.StringMatching(`[a-z]{1,4}`), 0, 6).Draw(r, "wrapping") {
			spec = map[string]any{key: spec, "note": rapid.StringMatching(`[ -~\n]{0,20}`).Draw(r, "note"), "z" + key: []any{spec}}
		}
		text, err := yaml.Marshal(map[string]any{"apiVersion": "apps/v1", "kind": "Any", "spec": spec})
		if err != nil {
			r.Fatal(err)
		}
		result, err := scan.Images(t.Context(), &contract.Image{Files: files{"manifests/a.yaml": string(text)}.tree()}, scan.Options{})
		if err != nil || len(result.Images) != 1 || result.Images[0].Name != name {
			r.Fatalf("%v, %+v from\n%s", err, result, text)
		}
	})
}
