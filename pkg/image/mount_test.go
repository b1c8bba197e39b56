package image

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"slipway/internal/expect"
)

func TestAnIDFindsTheImageAfterItsTagMoved(t *testing.T) {
	s := openStore(t)
	build(t, s, "team/app:1", oneFile("old"))
	old := mount(t, s, "team/app:1", "")
	build(t, s, "team/app:1", oneFile("new"))
	if was, is := read(t, mount(t, s, old.ID, ""), "f"), read(t, mount(t, s, "team/app:1", ""), "f"); was != "old" || is != "new" {
		t.Errorf("by ID %q, by name %q", was, is)
	}
	if err := os.WriteFile(old.Files[0].Source, nil, 0o644); err == nil && s.store.GraphDriverName() == "overlay" {
		t.Error("the mount can be written")
	}
	if _, err := s.Mount(t.Context(), "localhost/absent:1", ""); !errors.Is(err, ErrNotFound) {
		t.Errorf("a missing image gave %v", err)
	}
}

func TestArchitectures(t *testing.T) {
	s := openStore(t)
	build(t, s, "both", map[string]string{"Kubefile": "FROM scratch\nARG TARGETARCH\nCOPY $TARGETARCH f\n", "amd64": "amd64", "arm64": "arm64"}, "linux/amd64", "linux/arm64")
	for _, arch := range []string{"amd64", "arm64"} {
		if got := mount(t, s, "both", arch); got.Arch != arch || read(t, got, "f") != arch {
			t.Errorf("asked for %s, got %+v", arch, got)
		}
	}
	_, err := s.Mount(t.Context(), "both", "s390x")
	expect.Error(t, err, "no image for linux/s390x")

	build(t, s, "single", oneFile("x"), "linux/arm64")
	if got := mount(t, s, "single", "amd64").Arch; got != "arm64" {
		t.Errorf("a single image came back as %s", got)
	}
}

func TestADistributionsLinksAreRefusedWithTheMend(t *testing.T) {
	s := openStore(t)
	build(t, s, "app", map[string]string{"Kubefile": "FROM scratch\nCOPY . .\n", "etc/mtab": "-> /proc/mounts"})
	_, err := s.Mount(t.Context(), "app", "")
	expect.Error(t, err, "etc/mtab is a link to /proc/mounts")
	expect.Error(t, err, "COPY --from")
}

func TestImageWithoutFiles(t *testing.T) {
	s := openStore(t)
	build(t, s, "bare", map[string]string{"Kubefile": "FROM scratch\nCMD [\"true\"]\n"})
	if got := mount(t, s, "bare", ""); len(got.Files) != 0 || !slices.Equal(got.Cmd, []string{"true"}) {
		t.Errorf("got %+v", got)
	}
}

func TestDamagedCacheIsRebuilt(t *testing.T) {
	s := openStore(t)
	id := build(t, s, "app", oneFile("x"))
	scanned := mount(t, s, "app", "").Files.Digest()
	cached := mount(t, s, "app", "")
	expect.OK(t, os.Truncate(s.treeCache(id), 20))
	if read(t, cached, "f") != "x" || cached.Files.Digest() != scanned || mount(t, s, "app", "").Files.Digest() != scanned {
		t.Error("the cached or rebuilt tree differs from the scanned one")
	}
}

func TestPruneAndRemoveSpareWhatIsNeeded(t *testing.T) {
	s := openStore(t)
	unused := build(t, s, "app", oneFile("unused"))
	kept := build(t, s, "app", oneFile("kept"))
	mounted := build(t, s, "app", oneFile("mounted"))
	mount(t, s, mounted, "")
	build(t, s, "app", oneFile("listed"), "linux/amd64", "linux/arm64")

	removed, err := s.Prune(t.Context(), []string{"sha256:" + kept})
	expect.OK(t, err)
	if len(removed) != 1 || removed[0].ID != unused {
		t.Errorf("removed %v, want only %s", removed, unused)
	}
	_, err = s.Remove(t.Context(), mounted, true)
	expect.Error(t, err, "another slipway is using it")

	_, err = s.Remove(t.Context(), "app", false)
	expect.OK(t, err)
	_, err = s.Prune(t.Context(), nil)
	expect.OK(t, err)
	if left, err := s.List(t.Context()); err != nil || len(left) != 1 || left[0].ID != mounted {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestOnlyAbandonedScratchIsSwept(t *testing.T) {
	parent := folder(t, map[string]string{"abandoned/big": "x"})
	first, err := newScratch(parent)
	expect.OK(t, err)
	second, err := newScratch(parent)
	expect.OK(t, err)
	expect.OK(t, second.remove())
	if left, _ := filepath.Glob(parent + "/*"); !slices.Equal(left, []string{first.dir}) {
		t.Errorf("left %v, want only %s", left, first.dir)
	}
	expect.OK(t, first.remove())
}
