package registry

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"
)

// cache keeps blobs across builds, each in a file named by its digest.
type cache struct {
	dir string

	mu    sync.Mutex
	blobs map[digest.Digest]*cachedBlob
}

type cachedBlob struct {
	sync.Mutex
	sound bool
}

func (c *cache) path(d digest.Digest) string {
	return filepath.Join(c.dir, d.Algorithm().String()+"-"+d.Encoded())
}

// ensure calls download unless the cache holds the blob intact. Callers that want one blob share one download.
func (c *cache) ensure(d digest.Digest, download func() (io.ReadCloser, error)) error {
	c.mu.Lock()
	blob := c.blobs[d]
	if blob == nil {
		blob = &cachedBlob{}
		c.blobs[d] = blob
	}
	c.mu.Unlock()

	blob.Lock()
	defer blob.Unlock()
	if !blob.sound && !c.intact(d) {
		if err := c.store(d, download); err != nil {
			return err
		}
	}
	blob.sound = true
	return nil
}

// intact reads the whole file, which can have been changed through any of its hard links.
func (c *cache) intact(d digest.Digest) bool {
	file, err := os.Open(c.path(d))
	if err != nil {
		return false
	}
	defer file.Close()
	found, err := d.Algorithm().FromReader(file)
	return err == nil && found == d
}

// store does not sync the file: intact notices one that a crash has cut short.
func (c *cache) store(d digest.Digest, download func() (io.ReadCloser, error)) error {
	in, err := download()
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.CreateTemp(c.dir, "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	found, err := d.Algorithm().FromReader(io.TeeReader(in, out))
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	if found != d {
		return fmt.Errorf("asked for %s, and was sent content with the digest %s", d, found)
	}
	return os.Rename(out.Name(), c.path(d))
}
