// Package bundle makes, checks and loads bundles: one file with every cluster image of a Clusterfile.
package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.podman.io/common/libimage"
	"go.podman.io/image/v5/signature/signer"
	"go.podman.io/image/v5/signature/sigstore"
	istorage "go.podman.io/image/v5/storage"
	"go.podman.io/storage"

	"slipway/pkg/bundle/archive"
	"slipway/pkg/clusterfile"
	"slipway/pkg/image"
)

// IsBundle reports whether the file at path is a bundle, whole or not.
func IsBundle(path string) bool { return archive.Is(path) }

// Loaded is what a bundle brought.
type Loaded struct {
	// Images are the full names of its cluster images.
	Images []string
	Spec
}

// Load puts a bundle's images into store. Given the file of a public key, which should
// be the store's own too, it refuses a bundle which that key did not sign.
func Load(ctx context.Context, store image.Mounter, path, publicKey string) (*Loaded, error) {
	bundle, err := archive.Open(path)
	if err != nil {
		return nil, err
	}
	defer bundle.Close()
	if publicKey != "" {
		if err := bundle.Check(ctx, publicKey); err != nil {
			return nil, err
		}
	}
	loaded := &Loaded{}
	if loaded.Spec, err = readSpec(bundle); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if loaded.Images, err = store.Load(ctx, path); err != nil {
		return nil, err
	}
	return loaded, nil
}

// Options steer Create.
type Options struct {
	// Architectures are by default those among the hosts' roles, or else the first image's.
	Architectures []string
	// Since names bundles that the site has loaded.
	Since []string
	// SignKey is the file of a sigstore private key.
	SignKey    string
	Passphrase []byte
}

// Create writes the cluster's images to a bundle at path, pulling those that store lacks. It reports what Verify would.
func Create(ctx context.Context, store *image.Store, cluster *clusterfile.Cluster, path string, opts Options) (*Report, error) {
	if len(cluster.Images) == 0 {
		return nil, errors.New("the Clusterfile names no image under spec.image")
	}
	var write archive.WriteOptions
	var err error
	if write.Signer, err = newSigner(opts); err != nil {
		return nil, err
	}
	if write.Signer != nil {
		defer write.Signer.Close()
	}
	for _, old := range opts.Since {
		bundle, err := archive.Open(old)
		if err != nil {
			return nil, err
		}
		defer bundle.Close()
		write.Since = append(write.Since, bundle)
	}

	spec := specOf(cluster)
	if spec.Architectures, err = chooseArchitectures(ctx, store, cluster, opts.Architectures); err != nil {
		return nil, err
	}
	var bare storage.Store
	for _, wanted := range cluster.Images {
		var name archive.Name
		for _, arch := range spec.Architectures {
			ref, id, err := store.Reference(ctx, wanted.Ref, arch)
			if err != nil {
				return nil, err
			}
			bare = ref.Transport().(istorage.StoreTransport).GetStoreIfSet()
			if !slices.Contains(name.IDs, id) {
				name.IDs = append(name.IDs, id)
			}
		}
		if name.Name, err = fullName(bare, wanted.Ref); err != nil {
			return nil, err
		}
		write.Names = append(write.Names, name)
	}

	report := &Report{Signed: write.Signer != nil, Withheld: spec.Withheld}
	for _, name := range write.Names {
		report.Images = append(report.Images, name.Name)
	}
	if err := report.check(ctx, store, cluster, spec.Architectures); err != nil {
		return nil, err
	}
	if write.Spec, err = spec.encode(); err != nil {
		return nil, err
	}
	return report, archive.Write(ctx, bare, path, write)
}

func newSigner(opts Options) (*signer.Signer, error) {
	if opts.SignKey == "" {
		return nil, nil
	}
	made, err := sigstore.NewSigner(sigstore.WithPrivateKeyFile(opts.SignKey, append([]byte{}, opts.Passphrase...)))
	if err != nil {
		return nil, fmt.Errorf("the signing key %s, or its passphrase: %w", opts.SignKey, err)
	}
	return made, nil
}

func hostArchitectures(cluster *clusterfile.Cluster) []string {
	return slices.DeleteFunc([]string{"amd64", "arm64"}, func(arch string) bool {
		return !slices.ContainsFunc(cluster.Hosts, func(h clusterfile.Host) bool { return h.HasRole(arch) })
	})
}

func chooseArchitectures(ctx context.Context, store *image.Store, cluster *clusterfile.Cluster, given []string) ([]string, error) {
	if len(given) == 0 {
		given = hostArchitectures(cluster)
	}
	if len(given) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(given))), nil
	}
	first, err := store.Mount(ctx, cluster.Images[0].Ref, "")
	if err != nil {
		return nil, err
	}
	return []string{first.Arch}, nil
}

// fullName is the name by which store knows ref, or its ID if ref is one. It pulls nothing.
func fullName(store storage.Store, ref string) (string, error) {
	runtime, err := libimage.RuntimeFromStore(store, nil)
	if err != nil {
		return "", err
	}
	found, name, err := runtime.LookupImage(ref, &libimage.LookupImageOptions{ManifestList: true})
	if err != nil {
		return "", err
	}
	if strings.HasPrefix(found.ID(), strings.TrimPrefix(name, "sha256:")) {
		return "sha256:" + found.ID(), nil
	}
	return name, nil
}
