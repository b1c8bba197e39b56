package image

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/storage"
	"go.podman.io/storage/pkg/archive"
)

// Compression is how Save stores layers.
type Compression string

// The kinds of compression. Their names end a layer's media type.
const (
	Zstd         Compression = "zstd"
	Gzip         Compression = "gzip"
	Uncompressed Compression = ""
)

// dockerEntry is one image in a docker-archive's manifest.json.
type dockerEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// saver writes one archive that is both an oci-archive and a docker-archive, as Docker's are.
// sealos and podman read several images only from the second kind.
type saver struct {
	store       *Store
	archive     *blobArchive
	compression Compression
	layers      map[digest.Digest]v1.Descriptor
	docker      []dockerEntry
}

// Save writes images and manifest lists to one archive, which appears at path only when it is whole.
func (s *Store) Save(ctx context.Context, refs []string, path string, compression Compression) error {
	var images []found
	for _, ref := range refs {
		img, err := s.lookup(ctx, ref)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(images, func(other found) bool { return other.ID() == img.ID() && other.name == img.name }) {
			images = append(images, img)
		}
	}
	file, err := createArchive(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	w := saver{store: s, archive: newBlobArchive(file.File), compression: compression, layers: map[digest.Digest]v1.Descriptor{}}

	index := newIndex()
	for _, img := range images {
		s.reportf("Saving %s", cmp.Or(img.name, img.ID()))
		save := w.image
		if img.isList {
			save = w.list
		}
		entry, err := save(ctx, img)
		if err != nil {
			return fmt.Errorf("save %s: %w", cmp.Or(img.name, img.ID()), err)
		}
		if img.name != "" {
			entry.Annotations = map[string]string{v1.AnnotationRefName: img.name, containerdName: img.name}
		}
		index.Manifests = append(index.Manifests, entry)
	}
	if err := cmp.Or(
		putJSON(w.archive, v1.ImageLayoutFile, v1.ImageLayout{Version: v1.ImageLayoutVersion}),
		putJSON(w.archive, v1.ImageIndexFile, index),
		putJSON(w.archive, "manifest.json", w.docker),
		w.archive.finish(),
	); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// containerdName is where Docker and containerd put an image's full name.
const containerdName = "io.containerd.image.name"

func newIndex() v1.Index {
	return v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex}
}

func (w *saver) list(ctx context.Context, list found) (v1.Descriptor, error) {
	raw, _, err := list.Manifest(ctx)
	if err != nil {
		return v1.Descriptor{}, err
	}
	var index v1.Index
	if err := json.Unmarshal(raw, &index); err != nil {
		return v1.Descriptor{}, err
	}
	index.MediaType = v1.MediaTypeImageIndex
	for i, instance := range index.Manifests {
		platform := cmp.Or(instance.Platform, &v1.Platform{})
		img, err := w.store.listEntry(ctx, list, instance.Digest, platform.Architecture)
		if err != nil {
			return v1.Descriptor{}, err
		}
		if platform.Architecture != runtime.GOARCH { // a docker-archive has one image to a name
			img.name = ""
		}
		entry, err := w.image(ctx, img)
		if err != nil {
			return v1.Descriptor{}, err
		}
		entry.Platform, entry.Annotations = instance.Platform, instance.Annotations
		index.Manifests[i] = entry
	}
	return putJSONBlob(w.archive, v1.MediaTypeImageIndex, index)
}

func (w *saver) image(ctx context.Context, img found) (v1.Descriptor, error) {
	config, err := w.store.rawConfig(img.ID())
	if err != nil {
		return v1.Descriptor{}, err
	}
	raw, _, err := img.Manifest(ctx)
	if err != nil {
		return v1.Descriptor{}, err
	}
	var manifest v1.Manifest
	if err := json.Unmarshal(raw, &manifest); err != nil {
		return v1.Descriptor{}, err
	}
	manifest.MediaType = v1.MediaTypeImageManifest
	if manifest.Config, err = w.archive.putBlob(v1.MediaTypeImageConfig, config); err != nil {
		return v1.Descriptor{}, err
	}
	if manifest.Layers, err = w.layersUpTo(ctx, img.TopLayer()); err != nil {
		return v1.Descriptor{}, err
	}

	entry := dockerEntry{Config: blobPath(manifest.Config.Digest)}
	if named, err := reference.ParseNormalizedNamed(img.name); err == nil {
		if _, tagged := named.(reference.Tagged); tagged {
			entry.RepoTags = []string{img.name}
		}
	}
	for _, layer := range manifest.Layers {
		entry.Layers = append(entry.Layers, blobPath(layer.Digest))
	}
	w.docker = append(w.docker, entry)
	return putJSONBlob(w.archive, v1.MediaTypeImageManifest, manifest)
}

func (w *saver) layersUpTo(ctx context.Context, id string) ([]v1.Descriptor, error) {
	if id == "" {
		return []v1.Descriptor{}, nil
	}
	layer, err := w.store.store.Layer(id)
	if err != nil {
		return nil, err
	}
	below, err := w.layersUpTo(ctx, layer.Parent)
	if err != nil {
		return nil, err
	}
	saved, done := w.layers[layer.UncompressedDigest]
	if !done || layer.UncompressedDigest == "" {
		// Diff checks each file against the checksum that was taken when the layer was stored.
		diff, err := w.store.store.Diff("", id, &storage.DiffOptions{Compression: new(archive.Uncompressed)})
		if err != nil {
			return nil, err
		}
		defer diff.Close()
		if saved, err = w.archive.putLayer(cancellable{ctx, diff}, w.compression); err != nil {
			return nil, err
		}
		w.layers[layer.UncompressedDigest] = saved
	}
	return append(below, saved), nil
}
