package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/common/pkg/retry"
	"go.podman.io/image/v5/types"
	"golang.org/x/sync/errgroup"

	"slipway/pkg/tree"
)

// CacheKind is the kind of home.Dir.Cache that holds container images' blobs.
const CacheKind = "blobs"

const defaultParallel = 8

// Source is a container image to pack.
type Source struct {
	// Name is what pods call the image.
	Name string
	// From is where it is, with its transport ("oci-archive:/a.tar", "docker://mirror/a:1"). Empty means Name's own registry.
	From string
}

// PackOptions steer Pack.
type PackOptions struct {
	// Platform is "arch" or "os/arch[/variant]"; by default this machine's.
	Platform string
	// AllPlatforms packs every platform of an index that is pinned by digest. The cluster's own registry
	// does not need that, but most others refuse an index with parts missing.
	AllPlatforms bool
	// Parallel limits the transfers under way at once.
	Parallel int
	// CacheDir keeps blobs across builds; empty keeps none.
	CacheDir string
	// System gives credentials and TLS settings; nil means the user's own configuration, with TLS verified.
	System *types.SystemContext
	// Progress gets a line at the start, and one for each image.
	Progress io.Writer
}

// Pack pulls images into the registry folder dir. What it writes depends on the images alone, and its blobs are
// hard links into the cache. If any image fails it writes nothing, and the error names each one that did.
func Pack(ctx context.Context, dir string, sources []Source, opts PackOptions) error {
	if len(sources) == 0 {
		return nil
	}
	scratch, err := os.MkdirTemp("", "slipway-pack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	p := packer{
		platform: parsePlatform(opts.Platform),
		whole:    opts.AllPlatforms,
		parallel: opts.Parallel,
		cache:    &cache{dir: cmp.Or(opts.CacheDir, scratch), blobs: map[digest.Digest]*cachedBlob{}},
	}
	if err := os.MkdirAll(p.cache.dir, 0o700); err != nil {
		return err
	}

	var images []*pulled
	defer func() {
		for _, image := range images {
			image.close()
		}
	}()
	for _, source := range slices.Compact(slices.SortedFunc(slices.Values(sources), compareSources)) {
		ref, err := ParseRef(source.Name)
		if err != nil {
			return err
		}
		images = append(images, &pulled{ref: ref, origin: origin{Source: source, sys: choosing(opts.System, p.platform), scratch: scratch}})
	}
	report(opts.Progress, "pulling %d container images", len(images))
	if err := forEach(ctx, images, p.parallel, p.resolve); err != nil {
		return err
	}
	tags, err := assignTags(images)
	if err != nil {
		return err
	}
	if err := p.download(ctx, images); err != nil {
		return err
	}
	var files []tree.File
	for _, image := range images {
		files = append(files, p.files(image)...)
	}
	if err := folder(dir).write(tree.Overlay(files, tags)); err != nil {
		return err
	}
	for _, image := range images {
		report(opts.Progress, "packed %s", image.Name)
	}
	return nil
}

func compareSources(a, b Source) int {
	return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.From, b.From))
}

type packer struct {
	platform v1.Platform
	whole    bool
	parallel int
	cache    *cache
}

type pulled struct {
	origin
	ref Ref
	// own is the manifest for the platform; docs adds a pinned index and its other parts.
	own  document
	docs []document
}

func (p packer) resolve(ctx context.Context, image *pulled) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("container image %s: %w", image.Name, err)
		}
	}()
	top, err := p.document(ctx, image, image.ref.Digest, nil)
	if err != nil {
		return err
	}
	image.own, image.docs = top, []document{top}
	if top.isIndex() {
		if err := p.resolveIndex(ctx, image, top); err != nil {
			return err
		}
	}
	config := image.own.blobs[0]
	if err := p.fetch(ctx, image, config); err != nil {
		return err
	}
	raw, err := os.ReadFile(p.cache.path(config.Digest))
	if err != nil {
		return err
	}
	return runsOn(raw, p.platform)
}

func (p packer) resolveIndex(ctx context.Context, image *pulled, index document) error {
	wanted, err := index.child(p.platform)
	if err != nil {
		return err
	}
	pinned := image.ref.Digest != ""
	if !pinned {
		image.docs = nil
	}
	for _, child := range index.children {
		if needed := child.Digest == wanted || pinned && p.whole; !needed {
			continue
		}
		doc, err := p.document(ctx, image, child.Digest, &child.Digest)
		if err != nil {
			return err
		}
		if doc.isIndex() {
			return errors.New("it is an index of indexes: name one of the inner ones by its digest")
		}
		image.docs = append(image.docs, doc)
		if child.Digest == wanted {
			image.own = doc
		}
	}
	return nil
}

// document reads a manifest, through the cache if its digest is known.
func (p packer) document(ctx context.Context, image *pulled, known digest.Digest, instance *digest.Digest) (document, error) {
	var raw []byte
	var err error
	if known == "" {
		raw, err = image.manifest(ctx, nil)
	} else if err = p.cache.ensure(known, func() (io.ReadCloser, error) {
		sent, err := image.manifest(ctx, instance)
		return io.NopCloser(bytes.NewReader(sent)), err
	}); err == nil {
		raw, err = os.ReadFile(p.cache.path(known))
	}
	if err != nil {
		return document{}, err
	}
	return parseDocument(raw)
}

func (p packer) fetch(ctx context.Context, image *pulled, blob v1.Descriptor) error {
	return p.cache.ensure(blob.Digest, func() (io.ReadCloser, error) { return image.blob(ctx, blob) })
}

func (p packer) download(ctx context.Context, images []*pulled) error {
	type job struct {
		image *pulled
		blob  v1.Descriptor
	}
	var jobs []job
	seen := map[digest.Digest]bool{}
	for _, image := range images {
		for _, doc := range image.docs {
			for _, blob := range doc.blobs {
				if !seen[blob.Digest] {
					seen[blob.Digest] = true
					jobs = append(jobs, job{image, blob})
				}
			}
		}
	}
	// The largest start first, so that none is left running alone at the end.
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(b.blob.Size, a.blob.Size) })
	return forEach(ctx, jobs, p.parallel, func(ctx context.Context, j job) error {
		if err := p.fetch(ctx, j.image, j.blob); err != nil {
			return fmt.Errorf("container image %s: %w", j.image.Name, err)
		}
		return nil
	})
}

func (p packer) files(image *pulled) []tree.File {
	var files []tree.File
	for _, doc := range image.docs {
		files = append(files, manifestFiles(image.ref.Repository, doc)...)
		for _, blob := range doc.blobs {
			files = append(files, tree.File{Path: blobPath(blob.Digest), Source: p.cache.path(blob.Digest)})
		}
	}
	return files
}

// assignTags gives each tag to the image that pods pull by it. A pinned image keeps its tag only if that is free.
func assignTags(images []*pulled) ([]tree.File, error) {
	var files []tree.File
	owners := map[Ref]*pulled{}
	for _, pinned := range []bool{false, true} {
		for _, image := range images {
			if pinned != (image.ref.Digest != "") {
				continue
			}
			tag := Ref{Repository: image.ref.Repository, Tag: image.ref.Tag}
			switch owner := owners[tag]; {
			case owner == nil:
				owners[tag] = image
				files = append(files, tagFiles(tag, image.own.digest)...)
			case !pinned && owner.own.digest != image.own.digest:
				return nil, fmt.Errorf("%s and %s differ, but collide as %s in the cluster's registry: pin one by its digest, or use only one", owner.Name, image.Name, tag)
			}
		}
	}
	return files, nil
}

// forEach works on the items in parallel, repeats after a passing fault, and returns every failure.
func forEach[T any](ctx context.Context, items []T, parallel int, work func(context.Context, T) error) error {
	failures := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(cmp.Or(max(parallel, 0), defaultParallel))
	for i, item := range items {
		group.Go(func() error {
			failures[i] = retry.IfNecessary(ctx, func() error { return work(ctx, item) }, &retry.Options{MaxRetry: 2})
			return ctx.Err()
		})
	}
	return cmp.Or(group.Wait(), errors.Join(failures...))
}

func report(progress io.Writer, format string, args ...any) {
	if progress != nil {
		_, _ = fmt.Fprintf(progress, format+"\n", args...)
	}
}
