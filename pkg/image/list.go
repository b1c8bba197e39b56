package image

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/common/libimage"
	"go.podman.io/common/libimage/manifests"
	"go.podman.io/image/v5/docker"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/image"
	istorage "go.podman.io/image/v5/storage"
	"go.podman.io/image/v5/transports"
	"go.podman.io/image/v5/transports/alltransports"
	"go.podman.io/image/v5/types"
)

// SetList makes a new manifest list of the images with those IDs, moves the names to it, and returns its ID.
func (s *Store) SetList(ctx context.Context, names, ids []string) (string, error) {
	full, err := fullNames(names)
	if err != nil {
		return "", err
	}
	list := manifests.Create()
	for _, id := range ids {
		ref, err := istorage.Transport.ParseStoreReference(s.store, "@"+strings.TrimPrefix(id, "sha256:"))
		if err != nil {
			return "", err
		}
		if _, err := list.Add(ctx, s.System(), ref, false); err != nil {
			return "", err
		}
	}
	id, err := list.SaveToImage(s.store, "", nil, v1.MediaTypeImageIndex)
	if err != nil {
		return "", err
	}
	return id, s.store.AddNames(id, full)
}

// ManifestList finds a manifest list in the store, to read or edit.
func (s *Store) ManifestList(ctx context.Context, name string) (*libimage.ManifestList, error) {
	img, err := s.lookup(ctx, name)
	if err != nil {
		return nil, err
	}
	if !img.isList {
		return nil, fmt.Errorf("%s is an image, not a manifest list", name)
	}
	return img.ToManifestList()
}

// AddToList adds an image from the store or else from a registry, and returns its digest.
func (s *Store) AddToList(ctx context.Context, list *libimage.ManifestList, ref string, options *libimage.ManifestListAddOptions) (digest.Digest, error) {
	source, err := s.locate(ctx, ref)
	if err != nil {
		return "", err
	}
	added, err := list.Add(ctx, transports.ImageName(source), options)
	return added, explainTLS(err)
}

// Manifest returns the manifest or list that ref has in the store, or else in its registry.
func (s *Store) Manifest(ctx context.Context, ref string, system *types.SystemContext) ([]byte, error) {
	location, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	source, err := location.NewImageSource(ctx, system)
	if err != nil {
		return nil, explainTLS(err)
	}
	defer source.Close()
	raw, _, err := image.UnparsedInstance(source, nil).Manifest(ctx)
	return raw, err
}

// locate prefers the store, where libimage would first ask a registry.
func (s *Store) locate(ctx context.Context, ref string) (types.ImageReference, error) {
	if explicit, err := alltransports.ParseImageName(ref); err == nil {
		return explicit, nil
	}
	img, err := s.lookup(ctx, ref)
	if err == nil {
		return img.StorageReference()
	}
	named, invalid := reference.ParseDockerRef(ref)
	if !errors.Is(err, ErrNotFound) || invalid != nil || reference.Domain(named) == "localhost" {
		return nil, err
	}
	return docker.NewReference(named)
}
