package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/image"
	"slipway/pkg/node"
	"slipway/pkg/node/archive"
	"slipway/pkg/plan"
	"slipway/pkg/render"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// loadImages mounts the images of a draft for each architecture. One that this command is not about
// is taken as the cluster has it, and left out if the cluster does not have it yet.
func (s *Session) loadImages(ctx context.Context, d *Draft, in *plan.Input) error {
	arches := map[string]bool{}
	for _, host := range d.state.Hosts {
		arches[host.Arch] = true
	}
	for _, host := range in.Hosts {
		if host.Facts != nil {
			arches[host.Facts.Arch] = true
		}
	}
	if len(arches) == 0 {
		arches[runtime.GOARCH] = true // no host answers, which the planner will say
	}
	for _, wanted := range d.Spec.Images {
		repository := contract.Repository(wanted.Ref)
		was := d.state.Image(repository)
		revision := state.Revision{Image: wanted, Env: d.Spec.Env, Configs: d.Spec.Configs}
		switch named := d.Whole || slices.Contains(d.NamedImages, repository); {
		case d.pins[repository] != nil:
			revision = *d.pins[repository]
		case !named && was == nil:
			s.Reporter.Note(wanted.Ref + " has not been installed yet: run it, or apply the Clusterfile")
			continue
		case !named:
			revision = *was.Latest()
		}
		loaded := &plan.Image{Revision: revision, Content: map[string]plan.Content{}}
		loaded.IDs = map[string]string{}
		for _, arch := range slices.Sorted(maps.Keys(arches)) {
			mounted, err := s.mount(ctx, in, revision, was, arch)
			if err != nil {
				return err
			}
			prepared, err := render.Prepare(mounted, revision.Configs)
			if err != nil {
				return err
			}
			loaded.IDs[arch], loaded.Content[arch] = mounted.ID, plan.Content{Image: mounted, Prepared: prepared}
			s.Reporter.Hide((&clusterfile.Cluster{Env: mounted.Env}).Secrets())
		}
		in.Images = append(in.Images, loaded)
	}
	return nil
}

// mount finds an image in the store, on a master or in a registry.
func (s *Session) mount(ctx context.Context, in *plan.Input, revision state.Revision, was *state.Image, arch string) (*contract.Image, error) {
	store, err := s.Store()
	if err != nil {
		return nil, err
	}
	ref, id := revision.Image.Ref, revision.IDs[arch]
	name := ref
	if id != "" {
		name = "sha256:" + strings.TrimPrefix(id, "sha256:")
	} else if was != nil && was.Latest().Image.Ref == ref {
		// A name that was built elsewhere may mean a stranger's image in a registry, so the cluster's own comes first.
		if id = was.Latest().IDs[arch]; id != "" {
			name = image.Stored + ref
		}
	}
	mounted, err := store.Mount(ctx, name, arch)
	if errors.Is(err, image.ErrNotFound) && id != "" {
		mounted, err = s.fetch(ctx, in, ref, id, arch)
	}
	if err != nil {
		return nil, err
	}
	named := *mounted
	named.Ref = ref
	return &named, nil
}

// fetch gets the image with an ID from a master's copy, or from its registry if its tag still means it.
func (s *Session) fetch(ctx context.Context, in *plan.Input, ref, id, arch string) (*contract.Image, error) {
	source := plan.LayoutOf(in.Spec).Image(id)
	dir := filepath.Join(s.Home.Cache("fetched"), filepath.Base(source))
	if _, err := os.Stat(dir); err == nil && !s.Verifying {
		return readArchived(dir)
	}
	for _, address := range slices.Sorted(maps.Keys(in.Hosts)) {
		if host := in.Hosts[address]; host.Facts != nil && host.Facts.Placed[source] != "" && len(host.Drift[source]) == 0 && !s.Verifying {
			s.Reporter.Note(fmt.Sprintf("%s is not in this machine's store, so it is read from %s", ref, address))
			if err := download(ctx, s.Fleet.Reader(address), source, dir); err != nil {
				return nil, fmt.Errorf("reading %s from %s: %w", ref, address, err)
			}
			return readArchived(dir)
		}
	}
	store, err := s.Store()
	if err != nil {
		return nil, err
	}
	mounted, err := store.Mount(ctx, ref, arch)
	if err == nil && mounted.ID != id {
		err = fmt.Errorf("the cluster has %s as the image %.19s, and that tag now means another: load the one that it has", ref, id)
	}
	return mounted, err
}

func download(ctx context.Context, host *node.Reader, source, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(dir), "partial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := CopyOut(ctx, host, source, filepath.Join(scratch, "image")); err != nil {
		return err
	}
	return os.Rename(filepath.Join(scratch, "image"), dir)
}

// CopyOut copies a host's file or folder to this machine, as cp would.
func CopyOut(ctx context.Context, host *node.Reader, source, target string) error {
	reader, writer := io.Pipe()
	var copying errgroup.Group
	copying.Go(func() error { return writer.CloseWithError(host.CopyOut(ctx, source, writer)) })
	err := archive.Unpack(reader, target)
	if err == nil {
		_, err = io.Copy(io.Discard, reader)
	}
	return errors.Join(err, reader.Close(), copying.Wait())
}

func readArchived(dir string) (*contract.Image, error) {
	var archived contract.Image
	data, err := os.ReadFile(filepath.Join(dir, plan.MetadataFile))
	if err == nil {
		err = json.Unmarshal(data, &archived)
	}
	if err != nil {
		return nil, err
	}
	files, err := tree.Scan(dir)
	archived.Files = files.Without(plan.MetadataFile)
	return &archived, err
}
