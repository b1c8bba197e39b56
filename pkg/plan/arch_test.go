package plan

import (
	"testing"

	"slipway/pkg/contract"
)

// sends lists what an action sends.
func sends(action Action) []Send {
	switch a := action.(type) {
	case Send:
		return []Send{a}
	case Sequence:
		var all []Send
		for _, next := range a {
			all = append(all, sends(next)...)
		}
		return all
	}
	return nil
}

// mixedWorld has a master and two workers, of which those named are arm64.
func mixedWorld(t *testing.T, arm ...int) *world {
	w := newWorld(t, 1, 2)
	for _, i := range arm {
		w.host(i).Facts.Arch = "arm64"
	}
	// The store hands out an image that has one architecture for any that is asked of it.
	for _, image := range w.Images {
		image.Content["arm64"] = image.Content["amd64"]
	}
	return w
}

func TestEachHostGetsItsArchitecture(t *testing.T) {
	w := mixedWorld(t, 3)
	images := map[string]*contract.Image{"amd64": rootfsImage("v1.34.3", "amd64"), "arm64": rootfsImage("v1.34.3", "arm64")}
	images["arm64"].Files = append(images["arm64"].Files.Without("registry"), filesOf(map[string]string{"registry/arm": "arm images"})...)
	w.setImage(images["amd64"], images["arm64"])

	got := map[string]string{}
	for _, step := range w.plan().Steps {
		for _, send := range sends(step.Action) {
			if file, ok := send.Files.Find("bin/kubeadm"); ok && send.Dir == LayoutOf(w.Spec).Rootfs() {
				program, err := file.Read()
				if err != nil {
					t.Fatal(err)
				}
				got[step.Host] = string(program)
			}
		}
	}
	for i, want := range map[int]string{1: "v1.34.3amd64", 2: "v1.34.3amd64", 3: "v1.34.3arm64"} {
		if got[addressOf(i)] != want {
			t.Errorf("host %d gets the kubeadm %q, want %q", i, got[addressOf(i)], want)
		}
	}
	if _, ok := w.converge().host(1).Registry.Find("arm"); !ok {
		t.Error("the amd64 master does not serve the arm64 worker's container images")
	}
}

func TestEveryHostThatTheImageDoesNotFitIsNamed(t *testing.T) {
	mixedWorld(t, 2, 3).refused(addressOf(2), addressOf(3), "it is arm64, and kubernetes:v1.34.3 is only for amd64", "manifest list")
}
