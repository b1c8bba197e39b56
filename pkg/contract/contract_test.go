package contract

import (
	"slices"
	"strings"
	"testing"

	"slipway/pkg/tree"
)

func labelled(pairs ...string) *Image {
	image := &Image{Ref: "some:v1", Labels: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		image.Labels[pair[0]] = pair[1]
	}
	return image
}

func rootfs(pairs ...string) *Image {
	return labelled(append([]string{"sealos.io.type", "rootfs", "version", "v1.24.3"}, pairs...)...)
}

func TestType(t *testing.T) {
	for image, want := range map[*Image]Type{
		labelled():                                Application,
		labelled("sealos.io.type", "addons"):      Patch,
		labelled("apps.sealos.io/type", "rootfs"): Rootfs,
		labelled("sealos.io.type", "patch", "apps.sealos.io/type", "rootfs"): Patch,
		labelled("sealos.io.type", "", "apps.sealos.io/type", "rootfs"):      Rootfs,
	} {
		if got := image.Type(); got != want {
			t.Errorf("%v: got %s, want %s", image.Labels, got, want)
		}
	}
}

func TestRepository(t *testing.T) {
	for ref, want := range map[string]string{
		"labring/helm:v3":                   "labring/helm",
		"docker.io/labring/helm@sha256:abc": "labring/helm",
		"docker.io/library/app:v1@sha256:a": "app",
		"localhost/app":                     "app",
		"localhost:5000/app":                "localhost:5000/app",
		"example.com:5000/team/app:v1":      "example.com:5000/team/app",
	} {
		if got := Repository(ref); got != want {
			t.Errorf("%s: got %s, want %s", ref, got, want)
		}
	}
}

func TestHookLine(t *testing.T) {
	shipping := func(image *Image, script string) *Image {
		image.Files = tree.Tree{tree.Inline("scripts/"+script, 0o755, nil)}
		return image
	}
	for name, c := range map[string]struct {
		hook   Hook
		images []*Image
		want   string
	}{
		"a label is shell text":          {Init, []*Image{rootfs("init", "a.sh $x && bash b.sh")}, "bash a.sh $x && bash b.sh"},
		"a later label wins":             {Init, []*Image{rootfs("init", "a.sh"), labelled("init", "b.sh"), labelled()}, "bash b.sh"},
		"a script stands in":             {Clean, []*Image{shipping(rootfs(), "clean.sh")}, "bash clean.sh"},
		"but not an application's":       {Clean, []*Image{rootfs(), shipping(labelled(), "clean.sh")}, ""},
		"nor one that init itself calls": {InitCRI, []*Image{shipping(rootfs(), "init-cri.sh")}, ""},
	} {
		if got := c.hook.Line(c.images); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestGenerationsOrderTheirHooks(t *testing.T) {
	for image, registryFirst := range map[*Image]bool{
		rootfs():                                    false,
		rootfs("auth", "auth.sh"):                   false,
		rootfs("sealos.io.version", "v1beta1"):      true,
		rootfs("apps.sealos.io/version", "v1beta2"): true,
	} {
		hooks := image.InstallHooks()
		if hooks[0] != Check || slices.Index(hooks, InitRegistry) < slices.Index(hooks, Init) != registryFirst {
			t.Errorf("%v: got %v", image.Labels, hooks)
		}
	}
}

func TestSupported(t *testing.T) {
	for image, refusal := range map[*Image]string{
		labelled(): "",
		rootfs():   "",
		rootfs("sealos.io.distribution", "kubeadm", "slipway.io/format", "1"): "",
		rootfs("apps.sealos.io/distribution", "k3s"):                          "some:v1 is a k3s image",
		rootfs("sealos.io.version", "v2"):                                     "image format v2",
		rootfs("slipway.io/format", "2"):                                      "newer Slipway",
		rootfs("version", ""):                                                 "without the label version",
		labelled("sealos.io.type", "rotfs"):                                   `"rotfs"`,
	} {
		if err := image.Supported(); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%v: got %v, want %q", image.Labels, err, refusal)
		}
	}
}
