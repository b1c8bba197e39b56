package node

import (
	"context"
	"io"
)

// CopyOut writes the file or folder at path to w, as a tar archive whose top entry is path's last element.
// Package archive reads and writes these on the operator's side. It is not repeated.
func (r *Reader) CopyOut(ctx context.Context, path string, w io.Writer) error {
	return once(ctx, r.link, OpCopyOut, path, streams{data: w})
}

// CopyIn unpacks an archive like CopyOut's, as cp does: into path if that is a folder or ends in a slash,
// and otherwise as path. It does not enter the ledger, and is not repeated.
func (c *Client) CopyIn(ctx context.Context, path string, write func(io.Writer) error) error {
	return once(ctx, c.link, OpCopyIn, path, streams{input: write})
}
