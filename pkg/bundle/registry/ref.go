// Package registry writes and reads the registry/ folder of a cluster image, which
// is the file storage of the Distribution registry.
package registry

import (
	"fmt"
	"path"

	"github.com/opencontainers/go-digest"
	"go.podman.io/image/v5/docker/reference"
)

// Folder is where a cluster image keeps its container images.
const Folder = "registry"

const (
	blobsDir        = "docker/registry/v2/blobs"
	repositoriesDir = "docker/registry/v2/repositories"
)

// Ref names a container image inside the folder, where the registry's host is no part of a name.
type Ref struct {
	Repository string        `json:"repository"`
	Tag        string        `json:"tag,omitempty"`
	Digest     digest.Digest `json:"digest,omitempty"`
}

// ParseRef reads an image's name as a pod would give it.
func ParseRef(name string) (Ref, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return Ref{}, fmt.Errorf("%q is not the name of an image: %w", name, err)
	}
	ref := Ref{Repository: reference.Path(named)}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		ref.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		ref.Digest = digested.Digest()
	}
	return ref, nil
}

func (r Ref) String() string {
	name := r.Repository
	if r.Tag != "" {
		name += ":" + r.Tag
	}
	if r.Digest != "" {
		name += "@" + r.Digest.String()
	}
	return name
}

func blobPath(d digest.Digest) string {
	return path.Join(blobsDir, d.Algorithm().String(), d.Encoded()[:2], d.Encoded(), "data")
}

func linkPath(repository, kind string, d digest.Digest) string {
	return path.Join(repositoriesDir, repository, kind, d.Algorithm().String(), d.Encoded(), "link")
}

func layerPath(repository string, d digest.Digest) string { return linkPath(repository, "_layers", d) }

func revisionPath(repository string, d digest.Digest) string {
	return linkPath(repository, "_manifests/revisions", d)
}

func tagPath(repository, tag string) string {
	return path.Join(repositoriesDir, repository, "_manifests/tags", tag, "current/link")
}

func tagHistoryPath(repository, tag string, d digest.Digest) string {
	return linkPath(repository, path.Join("_manifests/tags", tag, "index"), d)
}
