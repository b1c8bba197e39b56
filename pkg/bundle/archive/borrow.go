package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	"go.podman.io/storage"
)

// borrowed holds the files that a bundle leaves out, copied from the layers that the site already has.
type borrowed struct {
	spool   *os.File
	end     int64
	offsets map[step]int64
	wanted  map[step]bool
	sizes   map[int64]bool
}

func (r *Reader) borrow(ctx context.Context, site storage.Store, layers []digest.Digest, spool *os.File) (*borrowed, error) {
	wanted, err := r.files(layers)
	if err != nil {
		return nil, err
	}
	b := &borrowed{spool: spool, offsets: map[step]int64{}, wanted: wanted, sizes: map[int64]bool{}}
	for file := range wanted {
		if _, held := r.entries[fileName(file.Sum)]; held {
			delete(wanted, file)
		} else {
			b.sizes[file.Size] = true
		}
	}
	if len(wanted) > 0 && len(r.Since) == 0 {
		return nil, damaged(fmt.Errorf("it lacks %d files", len(wanted)))
	}
	for _, layer := range slices.Concat(r.Since, r.layers) {
		if len(wanted) == 0 {
			break
		}
		err := readLayer(ctx, site, layer, func(stream io.Reader) error { return split(stream, io.Discard, b.keep) })
		if err != nil && !errors.Is(err, storage.ErrLayerUnknown) {
			return nil, fmt.Errorf("layer %s: %w", layer, err)
		}
	}
	if len(wanted) > 0 {
		return nil, fmt.Errorf("it was made with --since, and the store lacks %d of the files that it leaves out: load the earlier bundle first", len(wanted))
	}
	return b, nil
}

func (b *borrowed) keep(content io.Reader, size int64) (sum, error) {
	if !b.sizes[size] {
		_, err := io.Copy(io.Discard, content)
		return sum{}, err
	}
	hash := sha256.New()
	_, err := io.Copy(io.MultiWriter(hash, io.NewOffsetWriter(b.spool, b.end)), content)
	file := step{size, sum(hash.Sum(nil))}
	if err == nil && b.wanted[file] {
		delete(b.wanted, file)
		b.offsets[file] = b.end
		b.end += size
	}
	return file.Sum, err
}
