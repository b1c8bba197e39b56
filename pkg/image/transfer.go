package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"go.podman.io/common/libimage"
	"go.podman.io/common/pkg/config"
	"go.podman.io/image/v5/copy"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/image"
	"go.podman.io/image/v5/manifest"
	istorage "go.podman.io/image/v5/storage"
	"go.podman.io/image/v5/transports/alltransports"
	"go.podman.io/image/v5/types"
)

// PullOptions are libimage's options for a pull, and when to make one. The default is always.
type PullOptions struct {
	libimage.PullOptions
	Policy config.PullPolicy
}

// Pull fetches an image, from docker.io if ref names no registry, and returns the IDs of what it fetched.
func (s *Store) Pull(ctx context.Context, ref string, options PullOptions) ([]string, error) {
	if options.Policy == config.PullPolicyMissing || options.Policy == config.PullPolicyNever {
		if img, err := s.lookup(ctx, ref); err == nil && options.Architecture == "" && s.options.PublicKey == "" {
			return []string{img.ID()}, nil
		}
	}
	if _, err := alltransports.ParseImageName(ref); err != nil {
		named, err := reference.ParseNormalizedNamed(ref)
		if err != nil {
			return nil, fmt.Errorf("%q is not an image name: %w", ref, err)
		}
		ref = named.String()
	}
	runtime, err := s.runtimeFor(s.options.PublicKey != "")
	if err != nil {
		return nil, err
	}
	if s.options.PublicKey != "" {
		options.SignaturePolicyPath = s.keyPolicyPath
	}
	options.Writer = cmp.Or(options.Writer, s.options.Progress)
	images, err := runtime.Pull(ctx, ref, options.Policy, &options.PullOptions)
	if err != nil {
		return nil, explainTLS(fmt.Errorf("pull %s: %w", ref, err))
	}
	var ids []string
	for _, img := range images {
		ids = append(ids, img.ID())
	}
	return ids, nil
}

// PushOptions are libimage's options for a push.
type PushOptions struct {
	libimage.CopyOptions
	// ListOnly sends a manifest list without its images, which the registry must then have.
	ListOnly bool
}

// Push sends an image or a manifest list, by default to its own name, and returns its digest there.
func (s *Store) Push(ctx context.Context, ref, destination string, options PushOptions) (digest.Digest, error) {
	img, err := s.lookup(ctx, ref)
	if err != nil {
		return "", err
	}
	if destination == "" {
		if img.name == "" {
			return "", fmt.Errorf("%s is an ID: name a destination after it", ref)
		}
		// A name that was built without a registry is Docker Hub's, unless the user spelled out localhost.
		if destination = img.name; !strings.HasPrefix(ref, "localhost/") {
			destination = strings.TrimPrefix(destination, "localhost/")
		}
	}
	runtime, err := s.runtimeFor(options.SignBySigstorePrivateKeyFile != "")
	if err != nil {
		return "", err
	}
	options.Writer = cmp.Or(options.Writer, s.options.Progress)
	options.RemoveSignatures = true // the store keeps layers unpacked, so the signed bytes cannot be sent again
	if img.isList {
		list, err := runtime.LookupManifestList(img.ID())
		if err != nil {
			return "", err
		}
		listOptions := libimage.ManifestListPushOptions{CopyOptions: options.CopyOptions, ImageListSelection: copy.CopyAllImages}
		if options.ListOnly {
			listOptions.ImageListSelection = copy.CopySpecificImages
		}
		pushed, err := list.Push(ctx, destination, &listOptions)
		return pushed, explainTLS(err)
	}
	pushed, err := runtime.Push(ctx, cmp.Or(img.name, img.ID()), destination, &libimage.PushOptions{CopyOptions: options.CopyOptions})
	if err != nil {
		return "", explainTLS(err)
	}
	return manifest.Digest(pushed)
}

// runtimeFor only asks registries about signatures when they matter, since some answer with errors.
func (s *Store) runtimeFor(signatures bool) (*libimage.Runtime, error) {
	if !signatures {
		return s.runtime, nil
	}
	system := s.System()
	system.RegistriesDirPath = s.attachmentsDir
	return libimage.RuntimeFromStore(s.store, &libimage.RuntimeOptions{SystemContext: system})
}

func explainTLS(err error) error {
	if err != nil && (strings.Contains(err.Error(), "HTTP response to HTTPS client") || strings.Contains(err.Error(), "x509:")) {
		return fmt.Errorf("%w\nto trust this registry without a certificate, add --insecure-registry HOST:PORT", err)
	}
	return err
}

// Import copies one image, such as an entry of an OCI layout, into the store and returns its ID.
// Layers that the store already has are not read. Tag or SetList then names it.
func (s *Store) Import(ctx context.Context, source types.ImageReference) (string, error) {
	return s.copyIn(ctx, source, "")
}

func (s *Store) copyIn(ctx context.Context, source types.ImageReference, arch string) (string, error) {
	id, err := s.imageID(ctx, source, arch)
	if err != nil {
		return "", err
	}
	destination, err := istorage.Transport.NewStoreReference(s.store, nil, id)
	if err != nil {
		return "", err
	}
	copier, err := libimage.NewCopier(&libimage.CopyOptions{Architecture: arch}, s.System())
	if err != nil {
		return "", err
	}
	_, err = copier.Copy(ctx, source, destination)
	return id, errors.Join(err, copier.Close())
}

func (s *Store) imageID(ctx context.Context, ref types.ImageReference, arch string) (string, error) {
	system := s.System()
	system.ArchitectureChoice = arch
	source, err := ref.NewImageSource(ctx, system)
	if err != nil {
		return "", err
	}
	defer source.Close()
	img, err := image.FromUnparsedImage(ctx, system, image.UnparsedInstance(source, nil))
	if err != nil {
		return "", err
	}
	config := img.ConfigInfo().Digest
	if err := config.Validate(); err != nil {
		return "", fmt.Errorf("the image's configuration has no digest: %w", err)
	}
	return config.Encoded(), nil
}
