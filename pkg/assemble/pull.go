package assemble

import (
	"context"
	"fmt"
	"path/filepath"

	"go.podman.io/image/v5/docker/reference"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/tree"
)

// pull takes a locked image by its digest, so a tag that has moved changes nothing.
func (f *fetcher) pull(ctx context.Context) error {
	if len(f.Pull) == 0 {
		return nil
	}
	artifact := func(name string) string { return fmt.Sprintf("image %s %s", name, f.Arch) }
	var sources []registry.Source
	names := map[string]string{}
	for i, name := range f.Pull {
		source := registry.Source{Name: name, From: "docker://" + name}
		if i == 0 && f.As != "" {
			source.Name = f.As
		}
		ref, err := registry.ParseRef(source.Name)
		if err != nil {
			return err
		}
		names[ref.Repository+":"+ref.Tag] = name
		if locked := f.Lock.checksum(artifact(name)); locked != "" {
			named, err := reference.ParseNormalizedNamed(name)
			if err != nil {
				return err
			}
			source.From = "docker://" + named.Name() + "@" + locked
		}
		sources = append(sources, source)
	}
	dir := filepath.Join(f.dir, registry.Folder)
	if err := registry.Pack(ctx, dir, sources, registry.PackOptions{Platform: f.Arch, System: f.System}); err != nil {
		return err
	}
	files, err := tree.Scan(dir)
	if err != nil {
		return err
	}
	packed, err := registry.List(files)
	if err != nil {
		return err
	}
	for _, ref := range packed {
		if name, ok := names[ref.Repository+":"+ref.Tag]; ok && ref.Tag != "" {
			if err := f.accept(artifact(name), ref.Digest.String()); err != nil {
				return err
			}
		}
	}
	f.report(f.Pull[0])
	return nil
}
