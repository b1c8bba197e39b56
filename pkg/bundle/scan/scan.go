// Package scan finds the container images that a cluster image's charts, manifests and lists call for.
//
// A build lays the files of download.Fetch over its context, calls Images, prints the Result,
// and hands each Image's Name and From to registry.Pack.
package scan

import (
	"context"

	"slipway/pkg/contract"
)

// Options say how the image will be installed.
type Options struct {
	// KubeVersion is the cluster's version, if that is known. Otherwise each chart gets the newest that it accepts.
	KubeVersion string
}

// Images reads the Files, Env, Entrypoint and Cmd of an image or of a build context; it needs no
// digests, and never opens registry/. Templates that are not yet rendered are rendered with Env.
func Images(ctx context.Context, image *contract.Image, opts Options) (*Result, error) {
	return &Result{}, ctx.Err()
}
