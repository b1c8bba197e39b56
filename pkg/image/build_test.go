package image

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.podman.io/buildah/define"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"slipway/internal/expect"
	"slipway/pkg/bundle/registry"
	"slipway/pkg/tree"
)

// byBuildah has an option that only buildah's own COPY honours.
var byBuildah = define.BuildOptions{IIDFile: os.DevNull}

func isPlain(dir string, excludes ...string) bool {
	options := define.BuildOptions{OutputFormat: define.OCIv1ImageManifest, Timestamp: &time.Time{}, Excludes: excludes}
	_, plain := planPlainBuild([]string{filepath.Join(dir, "Kubefile")}, []string{dir}, options)
	return plain
}

func TestPlainBuildsEqualBuildahs(t *testing.T) {
	s := openStore(t)
	dir := folder(t, map[string]string{
		"a": "a", "run.sh": "run", "d/b": "b", "d/e/c": "c", "d/link": "-> b", "d/x.log": "log", "empty/": "",
		"other/b": "other b", "d-1": "sorts between d and d/b", "skip/s": "s", ".dockerignore": "skip\n**/*.log\nKubefile\n",
	})
	copyLine := rapid.Custom(func(t *rapid.T) string {
		sources := rapid.SampledFrom([]string{".", "./", "a", "/a", "run.sh", "d", "./d/", "d/e", "other", "empty", "a run.sh", "d other", "d/link", "skip"})
		targets := rapid.SampledFrom([]string{".", "/", "./", "d", "d/", "/d/e", "new", "new/", "new/deep/er", "a", "d/b", "d/link"})
		return "COPY " + sources.Draw(t, "sources") + " " + targets.Draw(t, "target")
	})
	compared := 0
	for seed := 0; compared < 12; seed++ {
		lines := rapid.SliceOfN(copyLine, 1, 4).Example(seed)
		kubefile := "FROM scratch\nENV A=${A:-\"x y\"}\n" + strings.Join(lines, "\n") + "\nCMD [\"run $(A)\"]\n"
		expect.OK(t, os.WriteFile(filepath.Join(dir, "Kubefile"), []byte(kubefile), 0o644))
		if !isPlain(dir, "skip", "**/*.log", "Kubefile") {
			continue
		}
		compared++
		plainID, err := s.Build(t.Context(), BuildOptions{Context: dir})
		expect.OK(t, err)
		buildahID, err := s.Build(t.Context(), BuildOptions{Context: dir, Buildah: byBuildah})
		if err != nil {
			t.Fatalf("%s: %v", kubefile, err)
		}
		got, want := mount(t, s, plainID, ""), mount(t, s, buildahID, "")
		if got.Files.Digest() != want.Files.Digest() || !maps.Equal(got.Env, want.Env) || !slices.Equal(got.Cmd, want.Cmd) {
			t.Errorf("%s\n got %v\nwant %v", kubefile, got, want)
		}
	}
}

func TestSettingsArriveAsWritten(t *testing.T) {
	s := openStore(t)
	kubefile := `FROM scratch
MAINTAINER team
ARG WHO=nobody
LABEL check="check.sh \$registryData" \
      "sealos.io.type"=patch
ENV A=${A:-"x y"} \
    WHO=$WHO
ENV B two words
COPY f \
     g
CMD ["echo $(A)", "true"]
`
	hard := "$a ${b:-c} 'd' \"e\" \\f\n\tg é"
	for name, text := range map[string]string{
		"LF": kubefile, "CRLF and BOM": "\ufeff" + strings.ReplaceAll(kubefile, "\n", "\r\n"), "not plain": kubefile + "WORKDIR /\n",
	} {
		dir := folder(t, map[string]string{"Sealfile": text, "f": "content"})
		id, err := s.Build(t.Context(), BuildOptions{
			Context: dir, BuildArgs: map[string]string{"WHO": "me"},
			Labels: map[string]string{"hard/$k": hard, "empty": ""}, Env: map[string]string{"HARD": hard},
		})
		expect.OK(t, err)
		got := mount(t, s, id, "")
		labels := map[string]string{"check": "check.sh $registryData", "sealos.io.type": "patch", "hard/$k": hard, "empty": ""}
		env := map[string]string{"A": "x y", "B": "two words", "WHO": "me", "HARD": hard}
		if !maps.Equal(got.Labels, labels) || !maps.Equal(got.Env, env) || !slices.Equal(got.Cmd, []string{"echo $(A)", "true"}) || read(t, got, "g") != "content" {
			t.Errorf("%s: labels %q, env %q, cmd %q", name, got.Labels, got.Env, got.Cmd)
		}
	}
}

func TestSameInputsGiveTheSameImage(t *testing.T) {
	for _, options := range []define.BuildOptions{{}, byBuildah} {
		var digests []string
		for i := range 2 {
			s, dir := openStore(t), folder(t, map[string]string{"Kubefile": "FROM scratch\nCOPY . .\n", "d/f": "x"})
			expect.OK(t, os.Chtimes(filepath.Join(dir, "d/f"), time.Time{}, time.Unix(int64(i)*1e6, 0)))
			_ = os.Chown(filepath.Join(dir, "d/f"), i, i) // fails in a namespace of one user
			_, err := s.Build(t.Context(), BuildOptions{Context: dir, Buildah: options, Labels: map[string]string{"a": "1", "b": "2"}})
			expect.OK(t, err)
			images, err := s.List(t.Context())
			expect.OK(t, err)
			digests = append(digests, images[0].Digest)
		}
		if digests[0] != digests[1] {
			t.Errorf("digests %v differ", digests)
		}
	}
}

func TestContainerImagesArePackedOutsideTheContext(t *testing.T) {
	s := openStore(t)
	build(t, s, "pod:1", oneFile("pod"))
	for _, copies := range []string{"COPY . .", "COPY registry registry", "COPY --chown=0:0 . .", "COPY --chown=0:0 registry registry"} {
		dir := folder(t, map[string]string{
			"Kubefile": "FROM scratch\n" + copies + "\n", "registry/mine": "kept", "images/shim/list": "containers-storage:localhost/pod:1\n",
		})
		before, err := tree.Scan(dir)
		expect.OK(t, err)
		var ids []string
		for _, umask := range []int{0o022, 0o077} {
			old := syscall.Umask(umask)
			id, err := s.Build(t.Context(), BuildOptions{Context: dir, SaveImages: true})
			syscall.Umask(old)
			expect.OK(t, err)
			ids = append(ids, id)
		}
		image := mount(t, s, ids[0], "")
		expect.OK(t, registry.Has(image.Files.Sub("registry"), "localhost/pod:1", image.Arch))
		after, err := tree.Scan(dir)
		expect.OK(t, err)
		if read(t, image, "registry/mine") != "kept" || !reflect.DeepEqual(before, after) || ids[0] != ids[1] {
			t.Errorf("%s: built %v, and the context went from %v to %v", copies, ids, before, after)
		}
	}
}

func TestPackedImagesThatNoCopyTakesAreReported(t *testing.T) {
	s := openStore(t)
	build(t, s, "pod:1", oneFile("pod"))
	var progress strings.Builder
	s.options.Progress = &progress
	files := oneFile("x")
	files["images/shim/list"] = "containers-storage:localhost/pod:1\n"
	_, err := s.Build(t.Context(), BuildOptions{Context: folder(t, files), SaveImages: true})
	expect.OK(t, err)
	if !strings.Contains(progress.String(), "COPY registry registry") {
		t.Errorf("no warning in %q", progress.String())
	}
}

func TestRunAndStages(t *testing.T) {
	s := openStore(t)
	self, err := os.ReadFile("/bin/sh")
	expect.OK(t, err)
	files := map[string]string{"root/bin/run.sh": string(self), "Kubefile": `FROM scratch AS tools
COPY root /
RUN ["/bin/run.sh", "-c", "echo made > /out"]
FROM scratch
COPY --from=tools /out out
`}
	libraries, err := exec.Command("ldd", "/bin/sh").Output()
	expect.OK(t, err)
	for _, word := range strings.Fields(string(libraries)) {
		if library, err := os.ReadFile(word); err == nil {
			files["root"+word] = string(library)
		}
	}
	dir := folder(t, files)
	expect.OK(t, exec.Command("chmod", "-R", "+x", dir).Run())
	id, err := s.Build(t.Context(), BuildOptions{Context: dir})
	expect.OK(t, err)
	if got := read(t, mount(t, s, id, ""), "out"); got != "made\n" {
		t.Errorf("out is %q", got)
	}
}

func TestBadBuildsLeaveNothing(t *testing.T) {
	s := openStore(t)
	for text, options := range map[string]BuildOptions{
		"has no Kubefile":      {Context: t.TempDir()},
		"is not an image name": {Context: folder(t, oneFile("")), Tags: []string{"Upper:1"}},
		"is not a platform":    {Context: folder(t, oneFile("")), Platforms: []string{"a/b/c/d"}},
		"absent":               {Context: folder(t, map[string]string{"Kubefile": "FROM scratch\nCOPY absent .\n"})},
		"CR alone":             {Context: folder(t, map[string]string{"Kubefile": "FROM scratch\rCOPY . .\r"})},
		"COPPY":                {Context: folder(t, map[string]string{"Kubefile": "FROM scratch\nCOPPY a .\n"})},
	} {
		_, err := s.Build(t.Context(), options)
		expect.Error(t, err, text)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Build(cancelled, BuildOptions{Context: folder(t, oneFile("x"))})
	expect.Error(t, err, "canceled")
	if layers, err := s.store.Layers(); err != nil || len(layers) > 0 {
		t.Errorf("left %v, %v", layers, err)
	}
}

func TestFileChangedBetweenHashingAndStoring(t *testing.T) {
	s, dir := openStore(t), folder(t, map[string]string{"f": "old"})
	plan, err := newLayerPlan([]string{dir}, nil, time.Unix(0, 0))
	expect.OK(t, err)
	expect.OK(t, plan.copy([]string{"f"}, "f"))
	sum, err := plan.sum(t.Context())
	expect.OK(t, err)
	expect.OK(t, os.WriteFile(filepath.Join(dir, "f"), []byte("new"), 0o644))
	expect.Error(t, s.putLayer(t.Context(), plan, sum), "changed during the build")
	if s.store.Exists(sum.digest.Encoded()) {
		t.Error("the layer was stored under the wrong digest")
	}
}

func TestEqualBuildsAtOnce(t *testing.T) {
	s, dir := openStore(t), folder(t, oneFile("x"))
	var builds errgroup.Group
	for range 4 {
		builds.Go(func() error {
			_, err := s.Build(t.Context(), BuildOptions{Context: dir, Tags: []string{"app"}})
			return err
		})
	}
	expect.OK(t, builds.Wait())
	if got := read(t, mount(t, s, "app", ""), "f"); got != "x" {
		t.Errorf("f is %q", got)
	}
}

func TestMerge(t *testing.T) {
	s := openStore(t)
	build(t, s, "base", map[string]string{"f": "base", "only": "base", "Kubefile": `FROM scratch
LABEL apps.sealos.io/type=rootfs vip=\$defaultVIP
ENV A=base B=base
COPY f only ./
CMD ["one && two"]`})
	build(t, s, "app", map[string]string{"f": "app", "Kubefile": `FROM scratch
LABEL sealos.io.type=application
ENV B=app
COPY f f
ENTRYPOINT ["first"]
CMD ["echo $B"]`})
	id, err := s.Merge(t.Context(), []string{"base", "app"}, BuildOptions{})
	expect.OK(t, err)
	got := mount(t, s, id, "")
	if got.Type() != "rootfs" || got.Labels["vip"] != "$defaultVIP" || !maps.Equal(got.Env, map[string]string{"A": "base", "B": "app"}) ||
		!slices.Equal(got.Entrypoint, []string{"first"}) || !slices.Equal(got.Cmd, []string{"one && two", "echo $B"}) ||
		read(t, got, "f") != "app" || read(t, got, "only") != "base" {
		t.Errorf("merged %+v", got)
	}
}
