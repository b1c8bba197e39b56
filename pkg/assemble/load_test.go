package assemble

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slipway/internal/expect"
)

func TestBothSetsMakeTheImagesThatTheyAreNamedFor(t *testing.T) {
	if !slices.Equal(Official.Names(), Packages.Names()) || !slices.Contains(Official.Names(), "kubernetes:v1.34.3") {
		t.Fatalf("official has %v, and packages %v", Official.Names(), Packages.Names())
	}
	for _, set := range []Set{Official, Packages} {
		for _, name := range set.Names() {
			m, err := set.Load(name, "arm64")
			expect.OK(t, err)
			if m.Image != "slipway/"+name {
				t.Errorf("%s/%s makes %s", set, name, m.Image)
			}
		}
	}
}

func TestAPinReachesTagsAndKubeadm(t *testing.T) {
	m, err := loadText(t, "format: 1\nextends: [packages/kubernetes:v1.34.3]\npins: {etcd: 3.6.15, pause: 3.10}")
	expect.OK(t, err)
	if got := m.Containers["etcd"].Image; got != "registry.k8s.io/etcd:3.6.15-0" {
		t.Errorf("etcd is %s", got)
	}
	if got := m.Write["etc/kubeadm.yml"]; !strings.Contains(got, "imageTag: 3.6.15-0") {
		t.Errorf("kubeadm is told:\n%s", got)
	}
	if got := m.Env["sandboxImage"]; got != "pause:3.10" {
		t.Errorf("the sandbox is %s", got)
	}
}

func TestMistakesInManifests(t *testing.T) {
	const base = "format: 1\nextends: [official/kubernetes:v1.34.3]\n"
	for text, want := range map[string]string{
		"format: 2":                                      `"format: 1"`,
		"format: 1":                                      "image is not set",
		"format: 1\nextends: [m.yaml]":                   "extend itself",
		"format: 1\nextends: [gone.yaml]":                "gone.yaml: no such file",
		"format: 1\nextends: [official/k8s:v1]":          "choose one of",
		base + "pinz: {helm: 3.18.5}":                    "line 3: pinz",
		base + "pins: {helmm: 3.18.5}":                   "pin helmm is used by nothing",
		base + "pins: {helm: latest}":                    "not an exact version",
		base + `pins: {helm: '3", "x": "'}`:              "not an exact version",
		base + `image: "a:${tag}"`:                       "${tag} has no value",
		base + "write: {../x: y}":                        "not a path inside the image",
		base + "links: {x: [/etc/passwd]}":               "not a path inside the image",
		base + `files: {x: ["nothing:x"]}`:               `no source "nothing"`,
		base + "sources: {x: {pull: [x]}}":               "source x has no version",
		base + "containers: {x: {layers: [absent]}}":     `no layer "absent"`,
		base + "sources: {rootfs: {folder: not-here}}\n": "source rootfs",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := loadText(t, text)
			expect.Error(t, err, want)
		})
	}
}

func TestPublishedChecksumFindsItsOwnLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sums := rapid.MapOfN(rapid.StringMatching(`[a-z][a-z0-9._-]{0,12}`), rapid.StringMatching(`[0-9a-f]{64}`), 1, 5).Draw(t, "sums")
		separator := rapid.SampledFrom([]string{"  ", " *", "  ./release/"}).Draw(t, "separator")
		list := "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n"
		for _, name := range sortedKeys(sums) {
			list += sums[name] + separator + name + "\n"
		}
		for name, sum := range sums {
			if publishedChecksum(list, name) != sum || publishedChecksum(sum+"\n", name) != sum {
				t.Fatalf("the sum of %s is not found in\n%s", name, list)
			}
		}
		if got := publishedChecksum(list, "UNLISTED"); got != "" {
			t.Fatalf("an unlisted file has the sum %s", got)
		}
	})
}

func TestUpstreamVersion(t *testing.T) {
	for version, want := range map[string]string{"1:1.35.0-4+deb12u1": "1.35.0", "2.8.2+ds1-1": "2.8.2", "6.4": "6.4"} {
		if got := upstreamVersion(version); got != want {
			t.Errorf("%s gives %s", version, got)
		}
	}
}
