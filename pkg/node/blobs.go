package node

import (
	"context"
	"encoding/binary"
	"io"
)

// Place makes a folder equal to a tree, leaving alone the files that were not placed.
// If content is missing it changes nothing and lists it; package transfer supplies it.
func (c *Client) Place(ctx context.Context, placement Placement) ([]Gap, error) {
	return call(ctx, c.link, OpPlace, placement)
}

// RemoveDir removes a placed folder: all of it if Slipway made the folder, or else the placed files.
func (c *Client) RemoveDir(ctx context.Context, dir string) error {
	return do(ctx, c.link, OpRemoveDir, dir)
}

// Prune removes the blobs that no placed folder uses, and returns their size.
func (c *Client) Prune(ctx context.Context) (int64, error) {
	return call(ctx, c.link, OpPrune, None{})
}

// Upload fills gaps, in order, with the chunks that write produces. It is not repeated: ask again what is missing.
func (c *Client) Upload(ctx context.Context, gaps []Gap, write func(io.Writer) error) error {
	return once(ctx, c.link, OpUpload, gaps, streams{input: write})
}

// ServeRelay lets the other hosts of this run pull blobs, also those still arriving, and returns its address.
func (c *Client) ServeRelay(ctx context.Context, listener RelayListener) (string, error) {
	return call(ctx, c.link, OpServeRelay, listener)
}

// Pull fetches blobs from another host, and reports each number of bytes stored. It is not repeated.
func (c *Client) Pull(ctx context.Context, pull Pull, stored func(int64)) error {
	return once(ctx, c.link, OpPull, pull, streams{data: writerFunc(func(count []byte) (int, error) {
		n, _ := binary.Varint(count)
		stored(n)
		return len(count), nil
	})})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
