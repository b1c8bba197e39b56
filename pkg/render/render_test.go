package render

import (
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"slipway/pkg/contract"
	"slipway/pkg/tree"
)

func imageOf(files map[string]string, others ...tree.File) *contract.Image {
	for name, content := range files {
		others = append(others, tree.Inline(name, 0o644, []byte(content)))
	}
	return &contract.Image{Ref: "labring/app:v1", Files: tree.Overlay(others)}
}

func link(name, target string) tree.File {
	return tree.File{Path: name, Mode: fs.ModeSymlink | 0o777, Link: target}
}

// expect renders with A=1 and compares every file.
func expect(t *testing.T, image *contract.Image, configs []Config, want map[string]string) (*Prepared, tree.Tree) {
	t.Helper()
	before := image.Files.Digest()
	p, err := Prepare(image, configs)
	if err != nil {
		t.Fatal(err)
	}
	files, err := p.Render(map[string]string{"A": "1"})
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, f := range files {
		got[f.Path] = string(f.Data)
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if files.Digest() != tree.Overlay(files).Digest() || image.Files.Digest() != before {
		t.Error("the result is not sorted, or the image was changed")
	}
	return p, files
}

func TestChartKeepsItsOwnTemplates(t *testing.T) {
	files := map[string]string{
		"charts/net/Chart.yaml":                  "name: net\n",
		"charts/net/values.yaml":                 "image:\r\n  tag: v1.12.0\r\nreplicas: 2\r\n",
		"charts/net/values.yaml.tmpl":            "tag: {{ ${TAG}\n",
		"charts/net/README.md.tmpl":              "{{ broken",
		"charts/net/files/values.yaml.tmpl":      "{{ broken",
		"charts/net/charts/sub/Chart.yaml":       "name: sub\n",
		"charts/net/charts/sub/values.yaml.tmpl": "{{ broken",
		"opt/a.tmpl":                             "{{ broken",
		"etc/a.tpl":                              "{{ broken",
	}
	want := maps.Clone(files)
	for _, name := range []string{"charts/net/values-site.yaml", "charts/net.values.yaml", "etc/x/a", "etc/x/a-b", "scripts/a.sh", "manifests/a.yaml"} {
		files[name+".tmpl"], want[name] = "{{ .A }}", "1"
	}
	p, _ := expect(t, imageOf(files), nil, want)
	if note := "labring/app:v1: charts/net/values.yaml.tmpl is not rendered, because values.yaml ships beside it"; !slices.Equal(p.Notes(), []string{note}) {
		t.Errorf("notes: %q", p.Notes())
	}
}

func TestModesAndLinks(t *testing.T) {
	image := imageOf(map[string]string{"bin/a": "", ".hidden/a": "", "opt/t": "{{ .A }}"},
		link("etc/a.tmpl", "../opt/t"), link("bin/b", "a"), tree.File{Path: "var", Mode: fs.ModeDir | 0o700}, tree.File{Path: "srv", Mode: fs.ModeDir})
	_, files := expect(t, image, []Config{{Path: "srv/made", Data: "x"}},
		map[string]string{"bin/a": "", "bin/b": "", ".hidden/a": "", "opt/t": "{{ .A }}", "etc/a": "1", "var": "", "srv/made": "x"})
	for name, want := range map[string]fs.FileMode{
		"bin/a": 0o755, "bin/b": fs.ModeSymlink | 0o777, ".hidden/a": 0o644, "etc/a": 0o700, "srv/made": 0o700, "var": fs.ModeDir | 0o755,
	} {
		if f, _ := files.Find(name); f.Mode != want {
			t.Errorf("%s has mode %v, want %v", name, f.Mode, want)
		}
	}
}

func TestConfigDocuments(t *testing.T) {
	own := "apiVersion: apps.sealos.io/v1beta1\nkind: Config\nmetadata: {name: own}\nspec: {path: own, strategy: odd, data: image}\n"
	expect(t, imageOf(map[string]string{
		"config.yml": own, "replaced": "old", "around": "middle",
		"merged":              "a: &a {x: 1, mode: 0644}\nb: {<<: *a}\nlist: [1, 2]\n---\n---\nv: 1.10\n",
		"etc/after.yaml.tmpl": "a: {{ .A }}\n", "etc/unused.tmpl": "{{ .UNSET }}",
	}), []Config{
		{Name: "own", Path: "own", Strategy: Append, Data: "user"},
		{Name: "twice", Path: "dropped", Data: "first"},
		{Name: "twice", Path: "./replaced", Data: "new"},
		{Path: "around", Strategy: Insert, Data: "before"},
		{Path: "around", Strategy: Append, Data: "after"},
		{Path: "merged", Strategy: Merge, Data: "a: {x: 2}\nlist: [3]"},
		{Path: "new/merged", Strategy: Merge, Data: "k: 'yes'"},
		{Path: "other", Match: "labring/other:v1"},
		{Path: "etc/after.yaml", Strategy: Merge, Data: "b: '{{ .A }}'"},
		{Path: "etc/unused", Data: "mine"},
		{Path: "etc/supplied", Strategy: Append, Data: "end"},
		{Path: "etc/supplied.tmpl", Data: "{{ .A }}"},
	}, map[string]string{
		"config.yml": own, "own": "image\nuser", "replaced": "new", "around": "before\nmiddle\nafter",
		"merged":     "a:\n  x: 2\n  mode: 0644\nb: {x: 1, mode: 0644}\nlist: [3]\n---\nv: 1.10\na: {x: 2}\nlist: [3]\n",
		"new/merged": "k: 'yes'\n", "etc/after.yaml": "a: 1\nb: '{{ .A }}'\n", "etc/unused": "mine", "etc/supplied": "1\nend",
	})
}

func TestBadConfigs(t *testing.T) {
	image := imageOf(map[string]string{"etc/a": "- list", "loop": "a: &a {b: *a}"}, link("conf", "etc"), link("etc/b", "a"))
	for c, want := range map[Config]string{
		{}:                         "missing",
		{Path: "etc/../../x"}:      "leaves",
		{Path: "/etc/passwd"}:      "leaves",
		{Path: "etc/.."}:           "does not name a file",
		{Path: "etc"}:              "is a folder",
		{Path: "etc/a/b"}:          "etc/a is a file",
		{Path: "conf/new"}:         "conf is a link",
		{Path: "etc/b"}:            "etc/b is a link",
		{Path: "x", Strategy: "?"}: "use override",
		{Path: "etc/a", Strategy: Merge, Data: "a: 1"}: "only keys and values",
		{Path: "x", Strategy: Merge, Data: "a: ["}:     "spec.data",
		{Path: "loop", Strategy: Merge, Data: "a: 1"}:  "aliases",
	} {
		if _, err := Prepare(image, []Config{c}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v; want %q", c, err, want)
		}
	}
}

func TestMatches(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"", "a/b:1"}: true, {"docker.io/a/b:1", "a/b:1"}: true, {"a/b", "a/b:2"}: true, {"a/b:latest", "a/b"}: true,
		{"a/b:1", "a/b:1@sha256:0"}: true, {"a/b@sha256:0", "a/b:1@sha256:0"}: true, {"r:5000/b", "r:5000/b:1"}: true,
		{"a/b:1", "a/b:2"}: false, {"a/b:1", "quay.io/a/b:1"}: false, {"a/b@sha256:0", "a/b:1"}: false, {"a/b:1@sha256:0", "a/b:1@sha256:1"}: false,
	} {
		if got := (Config{Match: pair[0]}).Matches(pair[1]); got != want {
			t.Errorf("%q gave %v", pair, got)
		}
	}
}

func TestConfigDigestFollowsWhatApplies(t *testing.T) {
	digest := func(configs ...Config) tree.Digest {
		p, err := Prepare(imageOf(nil), configs)
		if err != nil {
			t.Fatal(err)
		}
		return p.ConfigDigest()
	}
	base := digest(Config{Path: "a", Data: "1"})
	if base != digest(Config{Name: "renamed", Path: "a", Data: "1"}, Config{Match: "other", Path: "b"}) {
		t.Error("a name, or another image's document, changed the digest")
	}
	if base == digest(Config{Path: "a", Data: "2"}) || base == digest() {
		t.Error("a change left the digest the same")
	}
}
