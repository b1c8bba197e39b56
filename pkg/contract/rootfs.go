package contract

import (
	"cmp"
	"fmt"
	"slices"
)

// Hook is the label under which an image gives shell text for one moment in a host's life.
type Hook string

// The hooks that a rootfs may have.
const (
	Check         Hook = "check"
	InitRegistry  Hook = "init-registry"
	InitCRI       Hook = "init-cri"
	Init          Hook = "init"
	Auth          Hook = "auth"
	Upgrade       Hook = "upgrade"
	CleanRegistry Hook = "clean-registry"
	CleanCRI      Hook = "clean-cri"
	Clean         Hook = "clean"
)

// Undo is the hook that takes back what h did, if there is one.
func (h Hook) Undo() (Hook, bool) {
	undo, ok := map[Hook]Hook{InitRegistry: CleanRegistry, InitCRI: CleanCRI, Init: Clean}[h]
	return undo, ok
}

// Line is the shell line of a hook, to be run in the rootfs's scripts folder; it is empty if there is
// nothing to run. A later image's label replaces an earlier one's.
func (h Hook) Line(images []*Image) string {
	for _, image := range slices.Backward(images) {
		if text := image.Labels[string(h)]; text != "" {
			return "bash " + text
		}
	}
	script := string(h) + ".sh"
	if slices.Contains([]Hook{Check, Init, Clean, InitRegistry, CleanRegistry}, h) {
		for _, image := range images {
			if _, ok := image.Files.Find("scripts/" + script); ok && image.Type() != Application {
				return "bash " + script
			}
		}
	}
	return ""
}

// KubeVersion is the version of Kubernetes in a rootfs.
func (i *Image) KubeVersion() string { return i.Labels["version"] }

// Native tells Slipway's own rootfs, whose hooks can be repeated and whose registry speaks TLS.
func (i *Image) Native() bool { return i.Labels["slipway.io/format"] != "" }

// RegistryInContainer tells a rootfs of mid-2022, whose registry needs the container runtime.
func (i *Image) RegistryInContainer() bool { return i.sealosLabel("version") == "" }

// InstallHooks lists the hooks that set a host up, in the order of the image's generation.
func (i *Image) InstallHooks() []Hook {
	if i.RegistryInContainer() {
		return []Hook{Check, InitCRI, Init, InitRegistry, Auth}
	}
	return []Hook{Check, InitRegistry, InitCRI, Init, Auth}
}

// Supported says why Slipway cannot run the image, if it cannot.
func (i *Image) Supported() error {
	switch i.Type() {
	case Patch, Application:
		return nil
	case Rootfs:
	default:
		return fmt.Errorf("%s has the type %q: the label sealos.io.type must be rootfs, patch or application", i.Ref, i.Type())
	}
	if distribution := cmp.Or(i.sealosLabel("distribution"), "kubernetes"); distribution != "kubernetes" && distribution != "kubeadm" {
		return fmt.Errorf("%s is a %s image, and Slipway makes kubeadm clusters only: use a kubernetes image", i.Ref, distribution)
	}
	if format := i.sealosLabel("version"); !slices.Contains([]string{"", "v1beta1", "v1beta2"}, format) {
		return fmt.Errorf("%s is in the image format %s, which this Slipway does not know", i.Ref, format)
	}
	if format := i.Labels["slipway.io/format"]; format != "" && format != "1" {
		return fmt.Errorf("%s was made by a newer Slipway (image format %s): upgrade Slipway", i.Ref, format)
	}
	if i.KubeVersion() == "" {
		return fmt.Errorf("%s is a rootfs without the label version: set it to its Kubernetes version", i.Ref)
	}
	return nil
}
