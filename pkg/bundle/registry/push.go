package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/image/v5/docker"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/pkg/blobinfocache/memory"
	"go.podman.io/image/v5/types"

	"slipway/pkg/tree"
)

// Site is a registry to push to.
type Site struct {
	// Address is host[:port]. Only with "http://" before it, or with Insecure, may the registry lack TLS.
	Address string
	// Namespace goes before each repository's name.
	Namespace string
	// Without a Username, what `slipway login` stored is used.
	Username, Password string
	// CA is PEM, trusted beside the system's authorities.
	CA []byte
	// Insecure accepts any certificate.
	Insecure bool

	// Parallel limits the images under way at once.
	Parallel int
	// Progress gets a line for each image that was uploaded.
	Progress io.Writer
}

// Push uploads the images of files, the content of a registry folder, under the digests that they have there.
// It sends only what the site lacks, and returns the images for which it sent anything.
func Push(ctx context.Context, files tree.Tree, site Site) ([]Ref, error) {
	return site.visit(ctx, files, true)
}

// Missing returns the images that Push would upload, and changes nothing.
func Missing(ctx context.Context, files tree.Tree, site Site) ([]Ref, error) {
	return site.visit(ctx, files, false)
}

func (s Site) visit(ctx context.Context, files tree.Tree, upload bool) ([]Ref, error) {
	refs, err := List(files)
	if err != nil {
		return nil, err
	}
	certs, err := os.MkdirTemp("", "slipway-ca-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(certs)
	p, err := s.pusher(files, certs)
	if err != nil {
		return nil, err
	}

	type job struct {
		Ref
		absent bool
	}
	// Tags go first: an index that is pinned by digest shares its layers with one of them.
	var tagged, pinned []*job
	for _, ref := range refs {
		if ref.Tag != "" {
			tagged = append(tagged, &job{Ref: ref})
		} else {
			pinned = append(pinned, &job{Ref: ref})
		}
	}
	for _, jobs := range [][]*job{tagged, pinned} {
		if err := forEach(ctx, jobs, s.Parallel, func(ctx context.Context, j *job) (err error) {
			if j.absent, err = p.sync(ctx, j.Ref, upload); err != nil {
				return fmt.Errorf("pushing %s to %s: %w", j.Ref, p.prefix, err)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	var absent []Ref
	for _, j := range slices.Concat(tagged, pinned) {
		if j.absent {
			absent = append(absent, j.Ref)
			if upload {
				report(s.Progress, "pushed %s/%s", p.prefix, j.Ref)
			}
		}
	}
	return absent, nil
}

type pusher struct {
	in     reader
	prefix string
	sys    *types.SystemContext
	// seen lets a layer that went to one repository be mounted into the next.
	seen types.BlobInfoCache
}

func (s Site) pusher(files tree.Tree, certs string) (pusher, error) {
	host, plain := strings.CutPrefix(strings.TrimPrefix(s.Address, "https://"), "http://")
	p := pusher{in: readerOf(files), prefix: path.Join(host, s.Namespace), sys: &types.SystemContext{}, seen: memory.New()}
	// A bare word would be taken for an account on Docker Hub.
	if _, err := reference.ParseNamed(p.prefix + "/library/image"); err != nil {
		return p, fmt.Errorf("%q is not a registry's address and namespace: write it like registry.example.com:5000/team", p.prefix)
	}
	if s.Insecure || plain {
		p.sys.DockerInsecureSkipTLSVerify = types.OptionalBoolTrue
	}
	if s.Username != "" {
		p.sys.DockerAuthConfig = &types.DockerAuthConfig{Username: s.Username, Password: s.Password}
	}
	if len(s.CA) == 0 {
		return p, nil
	}
	p.sys.DockerCertPath = certs
	return p, os.WriteFile(filepath.Join(certs, "ca.crt"), s.CA, 0o600)
}

// sync reports whether the site lacked the image.
func (p pusher) sync(ctx context.Context, ref Ref, upload bool) (bool, error) {
	name := ref
	if name.Tag != "" {
		name.Digest = ""
	}
	target, err := docker.ParseReference("//" + p.prefix + "/" + name.String())
	if err != nil {
		return false, err
	}
	there, err := docker.GetDigest(ctx, p.sys, target)
	if errors.As(err, &docker.ErrUnauthorizedForCredentials{}) {
		return false, err
	}
	if there == ref.Digest {
		return false, nil
	}
	if !upload {
		return true, nil
	}
	// Any other fault shows again, with more detail, in the upload.
	return true, p.upload(ctx, ref, target)
}

func (p pusher) upload(ctx context.Context, ref Ref, target types.ImageReference) error {
	top, err := p.in.resolve(ref)
	if err != nil {
		return err
	}
	out, err := target.NewImageDestination(ctx, p.sys)
	if err != nil {
		return err
	}
	defer out.Close()
	partial := false
	for _, child := range top.children {
		doc, err := p.in.document(ref.Repository, child.Digest)
		if errors.Is(err, ErrMissing) {
			partial = true
			continue
		}
		if err != nil {
			return err
		}
		if err := p.putBlobs(ctx, out, ref.Repository, doc.blobs); err != nil {
			return err
		}
		if err := out.PutManifest(ctx, doc.raw, &doc.digest); err != nil {
			return err
		}
	}
	if err := p.putBlobs(ctx, out, ref.Repository, top.blobs); err != nil {
		return err
	}
	err = out.PutManifest(ctx, top.raw, nil)
	if err != nil && partial {
		return fmt.Errorf("the registry refuses an index with only some of its platforms: %s: %w", PartialAdvice, err)
	}
	return err
}

func (p pusher) putBlobs(ctx context.Context, out types.ImageDestination, repository string, blobs []v1.Descriptor) error {
	for i, blob := range blobs {
		info := types.BlobInfo{Digest: blob.Digest, Size: blob.Size, MediaType: blob.MediaType}
		there, _, err := out.TryReusingBlob(ctx, info, p.seen, false)
		if err != nil {
			return err
		}
		if there {
			continue
		}
		file, err := p.in.blob(repository, blob.Digest)
		if err != nil {
			return err
		}
		content, err := file.Open()
		if err != nil {
			return err
		}
		_, err = out.PutBlob(ctx, content, info, p.seen, i == 0)
		if err := errors.Join(err, content.Close()); err != nil {
			return err
		}
	}
	return nil
}
