package registry

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"slipway/pkg/tree"
)

// Merge lays registry folders over each other. Where they give one tag to images of different architectures,
// the tag becomes an index of them all, which a mixed cluster needs. Otherwise the last one wins.
func Merge(folders ...tree.Tree) (tree.Tree, error) {
	byTag := map[Ref]map[string]v1.Descriptor{}
	for _, files := range folders {
		refs, err := List(files)
		if err != nil {
			return nil, err
		}
		for _, ref := range refs {
			if ref.Tag == "" {
				continue
			}
			parts, err := readerOf(files).platforms(ref)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", ref, err)
			}
			ref.Digest = ""
			if byTag[ref] == nil {
				byTag[ref] = map[string]v1.Descriptor{}
			}
			maps.Copy(byTag[ref], parts)
		}
	}
	merged := tree.Overlay(folders...)
	var indexes []tree.File
	for ref, parts := range byTag {
		last, err := readerOf(merged).platforms(ref)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		if len(last) == len(parts) {
			continue
		}
		doc, err := newIndex(parts)
		if err != nil {
			return nil, err
		}
		indexes = append(append(indexes, manifestFiles(ref.Repository, doc)...), tagFiles(ref, doc.digest)...)
	}
	return tree.Overlay(merged, indexes), nil
}

// platforms returns the manifests that are present for an image, by their platforms.
func (r reader) platforms(ref Ref) (map[string]v1.Descriptor, error) {
	doc, err := r.resolve(ref)
	if err != nil {
		return nil, err
	}
	parts := doc.children
	if !doc.isIndex() {
		config, err := r.small(blobPath(doc.blobs[0].Digest))
		if err != nil {
			return nil, fmt.Errorf("its configuration: %w", err)
		}
		parts = []v1.Descriptor{{MediaType: doc.mediaType, Digest: doc.digest, Size: int64(len(doc.raw))}}
		if err := json.Unmarshal(config, &parts[0].Platform); err != nil {
			return nil, fmt.Errorf("its configuration: %w", err)
		}
	}
	present := map[string]v1.Descriptor{}
	for _, part := range parts {
		if _, ok := r(revisionPath(ref.Repository, part.Digest)); ok && part.Platform != nil {
			present[part.Platform.OS+"/"+part.Platform.Architecture] = part
		}
	}
	return present, nil
}

func newIndex(parts map[string]v1.Descriptor) (document, error) {
	index := v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex}
	for _, platform := range slices.Sorted(maps.Keys(parts)) {
		index.Manifests = append(index.Manifests, parts[platform])
	}
	raw, err := json.Marshal(index)
	if err != nil {
		return document{}, err
	}
	return parseDocument(raw)
}
