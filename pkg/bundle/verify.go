package bundle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	istorage "go.podman.io/image/v5/storage"
	"go.podman.io/storage"

	"slipway/pkg/bundle/archive"
	"slipway/pkg/bundle/registry"
	"slipway/pkg/bundle/scan"
	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/image"
	"slipway/pkg/tree"
)

// Report says whether a bundle is all that a cluster needs.
type Report struct {
	// Images are the bundle's cluster images.
	Images []string `json:"images"`
	// Containers are the container images that were called for and found.
	Containers []string  `json:"containers"`
	Missing    []Missing `json:"missing"`
	// Warnings name what could not be checked.
	Warnings []string `json:"warnings,omitempty"`
	Withheld []string `json:"withheld,omitempty"`
	Signed   bool     `json:"signed"`
}

// Missing is an image that the cluster would ask for in vain.
type Missing struct {
	Name string `json:"name"`
	// NeededBy says which cluster image calls for it, and where.
	NeededBy string `json:"neededBy"`
	Reason   string `json:"reason"`
}

// Verify loads a bundle into a store that it then throws away, and looks there for all that cluster calls for.
// Without a cluster it takes the one inside the bundle. site, which must be the store that was opened last,
// only lends the files that a bundle made with Since leaves out.
func Verify(ctx context.Context, site *image.Store, path, publicKey string, cluster *clusterfile.Cluster) (_ *Report, err error) {
	bundle, err := archive.Open(path)
	if err != nil {
		return nil, err
	}
	defer bundle.Close()
	spec, err := readSpec(bundle)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	report := &Report{Signed: bundle.Signed()}
	if cluster == nil {
		cluster, report.Withheld = spec.Cluster, spec.Withheld
	}

	// image.Open tells containers/image of the bare store, and only that.
	lender := istorage.Transport.GetStoreIfSet()
	defer istorage.Transport.SetStore(lender)
	trial, err := openTrial(site)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, trial.Close()) }()
	bare := istorage.Transport.GetStoreIfSet()
	if report.Images, err = bundle.Load(ctx, bare, lender, publicKey); err != nil {
		return nil, err
	}

	present := *cluster
	present.Images = nil
	for _, wanted := range cluster.Images {
		switch _, err := fullName(bare, wanted.Ref); {
		case errors.Is(err, storage.ErrImageUnknown):
			report.Missing = append(report.Missing, Missing{wanted.Ref, "spec.image", "this cluster image is not in the bundle"})
		case err != nil:
			return nil, err
		default:
			present.Images = append(present.Images, wanted)
		}
	}
	for _, arch := range hostArchitectures(cluster) {
		if !slices.Contains(spec.Architectures, arch) {
			report.Missing = append(report.Missing, Missing{"every image for " + arch, "spec.hosts", "the bundle was made without --arch " + arch})
		}
	}
	return report, report.check(ctx, trial, &present, spec.Architectures)
}

func openTrial(site *image.Store) (store *image.Store, err error) {
	// The file system of the scratch folder may not take overlays.
	for _, driver := range []string{"overlay", "vfs"} {
		options := image.Options{Driver: driver}
		if options.Root, err = site.TempDir(); err != nil {
			return nil, err
		}
		if store, err = image.Open(options); err == nil {
			break
		}
	}
	return store, err
}

func (r *Report) check(ctx context.Context, store *image.Store, cluster *clusterfile.Cluster, architectures []string) error {
	var everything []tree.Tree
	for _, arch := range architectures {
		var images []*contract.Image
		var folders []tree.Tree
		var kubeVersion string
		for _, wanted := range cluster.Images {
			mounted, err := store.Mount(ctx, wanted.Ref, arch)
			if err != nil {
				return err
			}
			if mounted.Type() != contract.Application && mounted.Arch != arch {
				r.Missing = append(r.Missing, Missing{wanted.Ref, "spec.image", fmt.Sprintf("it is built for %s, not %s", mounted.Arch, arch)})
			}
			if mounted.Type() == contract.Rootfs && kubeVersion == "" {
				kubeVersion = mounted.Labels["version"]
			}
			images, folders = append(images, mounted), append(folders, mounted.Files.Sub(registry.Folder))
		}
		packed := tree.Overlay(folders...)
		for i, mounted := range images {
			options := scan.Options{KubeVersion: kubeVersion, Configs: cluster.Configs, Command: cluster.Images[i].Command}
			if i == 0 && len(options.Command) == 0 {
				options.Command = cluster.Command
			}
			for _, env := range environments(cluster, cluster.Images[i], mounted) {
				installed := *mounted
				installed.Env = env
				found, err := scan.Images(ctx, &installed, options)
				if err != nil {
					return fmt.Errorf("%s: %w", mounted.Ref, err)
				}
				r.add(mounted.Ref, found, packed, arch)
			}
		}
		everything = append(everything, packed)
	}
	r.Containers = slices.Compact(slices.Sorted(slices.Values(r.Containers)))
	if cluster.Site.PrivateRegistry != nil {
		pushed := tree.Overlay(everything...)
		for _, name := range r.Containers {
			if registry.Partial(pushed, name) {
				r.Warnings = append(r.Warnings, fmt.Sprintf("%s lacks some platforms, so the private registry may refuse it: %s", name, registry.PartialAdvice))
			}
		}
	}
	r.Warnings = slices.Compact(slices.Sorted(slices.Values(r.Warnings)))
	return nil
}

func (r *Report) add(ref string, found *scan.Result, packed tree.Tree, arch string) {
	for _, container := range found.Images {
		if err := registry.Has(packed, container.Name, arch); err == nil {
			r.Containers = append(r.Containers, container.Name)
		} else if missing := (Missing{container.Name, ref + ", " + container.Found[0], err.Error()}); !slices.Contains(r.Missing, missing) {
			r.Missing = append(r.Missing, missing)
		}
	}
	for _, hint := range found.Hints {
		if registry.Has(packed, hint.Name, arch) != nil {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %s looks like an image, and is not packed (%s)", ref, hint.Name, hint.Found[0]))
		}
	}
	for _, warning := range found.Warnings {
		r.Warnings = append(r.Warnings, ref+": "+warning)
	}
}

// environments returns each set of variables with which the image can be run: any master may lead.
func environments(cluster *clusterfile.Cluster, wanted clusterfile.Image, mounted *contract.Image) []map[string]string {
	hosts := slices.DeleteFunc(slices.Clone(cluster.Hosts), func(h clusterfile.Host) bool {
		return mounted.Type() == contract.Application && !h.IsMaster()
	})
	if len(hosts) == 0 {
		hosts = []clusterfile.Host{{}}
	}
	var distinct []map[string]string
	seen := map[string]bool{}
	for _, host := range hosts {
		if key := fmt.Sprintf("%q", host.Env); !seen[key] {
			seen[key] = true
			env := map[string]string{}
			for _, layer := range []map[string]string{mounted.Env, cluster.Env, host.Env, wanted.Env} {
				maps.Copy(env, layer)
			}
			distinct = append(distinct, env)
		}
	}
	return distinct
}
