package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"go.podman.io/common/libimage"
	"go.podman.io/common/libimage/manifests"
	"go.podman.io/image/v5/copy"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/manifest"
	istorage "go.podman.io/image/v5/storage"
	"go.podman.io/image/v5/types"
	"go.podman.io/storage"
)

// ErrNotFound is in the error for a name that the store does not have.
var ErrNotFound = errors.New("no such image in the store")

// Stored goes before a reference that must not be pulled.
const Stored = "containers-storage:"

// found is an image or a manifest list in the store.
type found struct {
	*libimage.Image
	// name is the full name that matched. It is empty for an ID.
	name   string
	isList bool
}

// lookup finds ref in the store alone.
func (s *Store) lookup(ctx context.Context, ref string) (found, error) {
	img, name, err := s.runtime.LookupImage(ref, &libimage.LookupImageOptions{ManifestList: true})
	if errors.Is(err, storage.ErrImageUnknown) {
		return found{}, fmt.Errorf("%s: %w", ref, ErrNotFound)
	}
	if err != nil {
		return found{}, err
	}
	if strings.HasPrefix(img.ID(), strings.TrimPrefix(name, "sha256:")) {
		name = ""
	}
	isList, err := img.IsManifestList(ctx)
	return found{Image: img, name: name, isList: isList}, err
}

// resolve finds or pulls the image that ref means on arch, which by default is this machine's.
func (s *Store) resolve(ctx context.Context, ref, arch string) (found, error) {
	ref, arch = strings.TrimPrefix(ref, "docker://"), cmp.Or(arch, runtime.GOARCH)
	ref, stored := strings.CutPrefix(ref, Stored)
	img, err := s.lookup(ctx, ref)
	if errors.Is(err, ErrNotFound) && !stored {
		img, err = s.pullMissing(ctx, ref, arch)
	}
	if err != nil {
		return found{}, err
	}
	if img.isList {
		return s.listInstance(ctx, img, arch)
	}
	return s.sibling(ctx, img, arch)
}

func (s *Store) pullMissing(ctx context.Context, ref, arch string) (found, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil || reference.Domain(named) == "localhost" || strings.HasPrefix(ref, "sha256:") {
		return found{}, fmt.Errorf("%s: %w: build or load it first", ref, ErrNotFound)
	}
	if name, own := strings.CutPrefix(ref, "slipway/"); own {
		// Whatever Docker Hub has under that name is not Slipway's.
		return found{}, fmt.Errorf("%s: %w: make it with slipway assemble %s", ref, ErrNotFound, name)
	}
	var options PullOptions
	options.Architecture = arch
	if _, err := s.Pull(ctx, named.String(), options); err != nil {
		return found{}, fmt.Errorf("%w (%s: %w)", err, ref, ErrNotFound)
	}
	return s.lookup(ctx, named.String())
}

// listInstance picks from a manifest list in the store, whose entries may still be in a registry.
func (s *Store) listInstance(ctx context.Context, list found, arch string) (found, error) {
	raw, _, err := list.Manifest(ctx)
	if err != nil {
		return found{}, err
	}
	instance, err := chooseInstance(raw, arch, cmp.Or(list.name, list.ID()))
	if err != nil {
		return found{}, err
	}
	return s.listEntry(ctx, list, instance, arch)
}

func (s *Store) listEntry(ctx context.Context, list found, instance digest.Digest, arch string) (found, error) {
	return s.byDigest(ctx, instance, list.name, func() error {
		_, entries, err := manifests.LoadFromImage(s.store, list.ID())
		if err != nil {
			return err
		}
		source, err := entries.Reference(s.store, copy.CopySpecificImages, []digest.Digest{instance})
		if err != nil {
			return err
		}
		_, err = s.copyIn(ctx, source, arch)
		return err
	})
}

// sibling turns an image that was pulled from a manifest list into that list's image for arch.
// The store keeps the list with the image, and the sibling is pulled by digest, so that the tag
// does not move and both are of one release.
func (s *Store) sibling(ctx context.Context, img found, arch string) (found, error) {
	if img.name == "" {
		return img, nil
	}
	config, err := s.config(img.ID())
	if err != nil || config.Architecture == arch {
		return img, err
	}
	for _, key := range slices.Backward(img.StorageImage().BigDataNames) { // the newest list first
		if !strings.HasPrefix(key, storage.ImageDigestManifestBigDataNamePrefix) {
			continue
		}
		raw, err := s.store.ImageBigData(img.ID(), key)
		if err != nil || !manifest.MIMETypeIsMultiImage(manifest.GuessMIMEType(raw)) {
			continue
		}
		instance, err := chooseInstance(raw, arch, img.name)
		if err != nil {
			return found{}, err
		}
		return s.byDigest(ctx, instance, img.name, func() error {
			named, err := reference.ParseNormalizedNamed(img.name)
			if err != nil {
				return err
			}
			if reference.Domain(named) == "localhost" {
				return fmt.Errorf("%s for %s: %w: pull it with --arch %[2]s under its first name", img.name, arch, ErrNotFound)
			}
			_, err = s.Pull(ctx, named.Name()+"@"+instance.String(), PullOptions{})
			return err
		})
	}
	return img, nil
}

// byDigest finds the image with that manifest, after fetching it if need be.
func (s *Store) byDigest(ctx context.Context, d digest.Digest, name string, fetch func() error) (found, error) {
	images, err := s.store.ImagesByDigest(d)
	if err == nil && len(images) == 0 {
		if err = fetch(); err == nil {
			images, err = s.store.ImagesByDigest(d)
		}
	}
	if err != nil {
		return found{}, err
	}
	if len(images) == 0 {
		return found{}, fmt.Errorf("%s, which %s lists: %w", d, name, ErrNotFound)
	}
	img, err := s.lookup(ctx, images[0].ID)
	img.name = name
	return img, err
}

func chooseInstance(rawList []byte, arch, name string) (digest.Digest, error) {
	list, err := manifest.ListFromBlob(rawList, manifest.GuessMIMEType(rawList))
	if err != nil {
		return "", err
	}
	instance, err := list.ChooseInstance(&types.SystemContext{OSChoice: "linux", ArchitectureChoice: arch})
	if err != nil {
		return "", fmt.Errorf("%s has no image for linux/%s: build one with --platform", name, arch)
	}
	return instance, nil
}

func manifestKey(d digest.Digest) string {
	return storage.ImageDigestManifestBigDataNamePrefix + "-" + d.String()
}

// Reference is where containers/image can read the image that Mount would return, and its ID.
func (s *Store) Reference(ctx context.Context, ref, arch string) (types.ImageReference, string, error) {
	img, err := s.trusted(ctx, ref, arch)
	if err != nil {
		return nil, "", err
	}
	source, err := istorage.Transport.NewStoreReference(s.store, nil, img.ID())
	return source, img.ID(), err
}
