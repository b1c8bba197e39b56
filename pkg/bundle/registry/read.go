package registry

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"slipway/pkg/tree"
)

// ErrMissing says that an image, or a part of one, is not in the folder.
var ErrMissing = errors.New("not packed")

// List returns the images in files, the content of a registry folder: each tag, and each manifest that only its digest names.
func List(files tree.Tree) ([]Ref, error) {
	in := readerOf(files)
	var refs, revisions []Ref
	named := map[Ref]bool{}
	for _, f := range files.Sub(repositoriesDir) {
		repository, rest, _ := strings.Cut(f.Path, "/_manifests/")
		isTag, _ := path.Match("tags/*/current/link", rest)
		isRevision, _ := path.Match("revisions/*/*/link", rest)
		if !isTag && !isRevision {
			continue
		}
		d, err := in.link(path.Join(repositoriesDir, f.Path))
		if err != nil {
			return nil, err
		}
		if isTag {
			refs = append(refs, Ref{repository, strings.Split(rest, "/")[1], d})
			named[Ref{Repository: repository, Digest: d}] = true
			continue
		}
		revisions = append(revisions, Ref{Repository: repository, Digest: d})
		doc, err := in.document(repository, d)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", repository, err)
		}
		for _, child := range doc.children {
			named[Ref{Repository: repository, Digest: child.Digest}] = true
		}
	}
	for _, revision := range revisions {
		if !named[revision] {
			refs = append(refs, revision)
		}
	}
	return refs, nil
}

// Has returns nil if a host of the platform ("arch" or "os/arch") can pull the named image from files,
// the content of a registry folder. Otherwise it says what is missing or damaged.
func Has(files tree.Tree, name, platform string) error {
	ref, err := ParseRef(name)
	if err != nil {
		return err
	}
	in, wanted := readerOf(files), parsePlatform(platform)
	doc, err := in.resolve(ref)
	if err != nil {
		return err
	}
	if doc.isIndex() {
		if doc, err = in.instance(ref.Repository, doc, wanted); err != nil {
			return err
		}
	}
	for _, blob := range doc.blobs {
		if _, err := in.blob(ref.Repository, blob.Digest); err != nil {
			return err
		}
	}
	config, err := in.small(blobPath(doc.blobs[0].Digest))
	if err != nil {
		return err
	}
	return runsOn(config, wanted)
}

// PartialAdvice says how to pack an index whole.
const PartialAdvice = "build its cluster image again with --whole-indexes"

// Partial reports whether name leads to an index that lacks some of its platforms, which most registries refuse to take.
func Partial(files tree.Tree, name string) bool {
	ref, err := ParseRef(name)
	if err != nil {
		return false
	}
	doc, err := readerOf(files).resolve(ref)
	return err == nil && slices.ContainsFunc(doc.children, func(child v1.Descriptor) bool {
		_, present := files.Find(revisionPath(ref.Repository, child.Digest))
		return !present
	})
}

// reader finds the files of a registry folder by their paths.
type reader func(path string) (tree.File, bool)

func readerOf(files tree.Tree) reader { return files.Find }

func (r reader) small(path string) ([]byte, error) {
	f, ok := r(path)
	if !ok {
		return nil, ErrMissing
	}
	if f.Size > maxManifestSize || !f.Mode.IsRegular() {
		return nil, fmt.Errorf("%s is not a file of at most %d bytes", path, maxManifestSize)
	}
	return f.Read()
}

func (r reader) link(path string) (digest.Digest, error) {
	text, err := r.small(path)
	if err != nil {
		return "", err
	}
	d, err := digest.Parse(strings.TrimSpace(string(text)))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

// resolve finds what a reference leads to; as in a pod, a digest beats a tag.
func (r reader) resolve(ref Ref) (doc document, err error) {
	if ref.Digest == "" {
		if ref.Digest, err = r.link(tagPath(ref.Repository, ref.Tag)); err != nil {
			return doc, err
		}
	}
	return r.document(ref.Repository, ref.Digest)
}

func (r reader) document(repository string, d digest.Digest) (document, error) {
	if _, ok := r(revisionPath(repository, d)); !ok {
		return document{}, ErrMissing
	}
	raw, err := r.small(blobPath(d))
	if err != nil {
		return document{}, fmt.Errorf("manifest %s: %w", d, err)
	}
	if d.Algorithm().FromBytes(raw) != d {
		return document{}, fmt.Errorf("manifest %s is damaged", d)
	}
	return parseDocument(raw)
}

func (r reader) instance(repository string, index document, platform v1.Platform) (document, error) {
	child, err := index.child(platform)
	if err != nil {
		return document{}, err
	}
	doc, err := r.document(repository, child)
	if err == nil && doc.isIndex() {
		err = errors.New("it is another index")
	}
	if err != nil {
		return document{}, fmt.Errorf("its part for %s: %w", platform.Architecture, err)
	}
	return doc, nil
}

func (r reader) blob(repository string, d digest.Digest) (tree.File, error) {
	_, linked := r(layerPath(repository, d))
	f, stored := r(blobPath(d))
	if !linked || !stored {
		return f, fmt.Errorf("layer %s: %w", d, ErrMissing)
	}
	if f.Digest != "" && d.Algorithm() == digest.SHA256 && string(f.Digest) != d.Encoded() {
		return f, fmt.Errorf("layer %s is damaged", d)
	}
	return f, nil
}
