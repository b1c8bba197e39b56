package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/image/v5/copy"
	"go.podman.io/image/v5/docker"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/oci/layout"
	"go.podman.io/image/v5/pkg/blobinfocache/none"
	"go.podman.io/image/v5/signature"
	"go.podman.io/image/v5/transports/alltransports"
	"go.podman.io/image/v5/types"
)

// origin is where one image comes from. It is opened on first use, so that a
// pinned image which is in the cache needs no network.
type origin struct {
	Source
	sys     *types.SystemContext
	scratch string

	mu     sync.Mutex
	opened types.ImageSource
}

func (o *origin) open(ctx context.Context) (types.ImageSource, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.opened != nil {
		return o.opened, nil
	}
	ref, err := o.reference(ctx)
	if err != nil {
		return nil, err
	}
	source, err := ref.NewImageSource(ctx, o.sys)
	if err == nil {
		o.opened = source
	}
	return source, err
}

func (o *origin) reference(ctx context.Context) (types.ImageReference, error) {
	if o.From == "" {
		named, err := reference.ParseDockerRef(o.Name)
		if err != nil {
			return nil, err
		}
		return docker.NewReference(named)
	}
	ref, err := alltransports.ParseImageName(o.From)
	if err != nil || strings.HasPrefix(o.From, "oci") || strings.HasPrefix(o.From, "docker:") {
		return ref, err
	}
	return o.convert(ctx, ref)
}

// convert copies an image out of a place that keeps layers in another form than its manifest says.
func (o *origin) convert(ctx context.Context, from types.ImageReference) (_ types.ImageReference, err error) {
	dir, err := os.MkdirTemp(o.scratch, "")
	if err != nil {
		return nil, err
	}
	to, err := layout.NewReference(dir, "")
	if err != nil {
		return nil, err
	}
	policy, err := signature.NewPolicyContext(&signature.Policy{Default: signature.PolicyRequirements{signature.NewPRInsecureAcceptAnything()}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, policy.Destroy()) }()
	_, err = copy.Image(ctx, policy, to, from, &copy.Options{
		SourceCtx: o.sys, DestinationCtx: &types.SystemContext{BlobInfoCacheDir: dir}, RemoveSignatures: true,
	})
	return to, err
}

// manifest returns the named manifest or, given nil, the one that the image's name leads to.
func (o *origin) manifest(ctx context.Context, instance *digest.Digest) ([]byte, error) {
	source, err := o.open(ctx)
	if err != nil {
		return nil, err
	}
	raw, _, err := source.GetManifest(ctx, instance)
	return raw, err
}

func (o *origin) blob(ctx context.Context, blob v1.Descriptor) (io.ReadCloser, error) {
	source, err := o.open(ctx)
	if err != nil {
		return nil, err
	}
	stream, _, err := source.GetBlob(ctx, types.BlobInfo{Digest: blob.Digest, Size: blob.Size, MediaType: blob.MediaType}, none.NoCache)
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", blob.Digest, err)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(stream, blob.Size), stream}, nil
}

func (o *origin) close() {
	if o.opened != nil {
		_ = o.opened.Close() // it was only read
	}
}
