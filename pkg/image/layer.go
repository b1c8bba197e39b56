package image

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	"go.podman.io/storage"
	"go.podman.io/storage/pkg/ioutils"
)

const bufferSize = 1 << 20

// layerSum identifies a layer's tar stream. The store needs the digest before the content, so
// the files are read twice; crc shows cheaply that they were the same both times.
type layerSum struct {
	digest digest.Digest
	size   int64
	crc    uint32
}

func (p *layerPlan) sum(ctx context.Context) (layerSum, error) {
	digester := digest.Canonical.Digester()
	counter := ioutils.NewWriteCounter(digester.Hash())
	crc, err := p.write(ctx, counter)
	return layerSum{digest: digester.Digest(), size: counter.Count, crc: crc}, err
}

// write streams the layer and returns its CRC.
func (p *layerPlan) write(ctx context.Context, out io.Writer) (uint32, error) {
	crc := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	buffered := bufio.NewWriterSize(io.MultiWriter(crc, out), bufferSize)
	archive := tar.NewWriter(buffered)
	buffer := make([]byte, bufferSize)
	for _, name := range slices.Sorted(maps.Keys(p.entries)) {
		if err := p.entries[name].write(ctx, archive, buffer); err != nil {
			return 0, err
		}
	}
	err := errors.Join(archive.Close(), buffered.Flush())
	return crc.Sum32(), err
}

func (e layerEntry) write(ctx context.Context, archive *tar.Writer, buffer []byte) error {
	if err := archive.WriteHeader(e.header); err != nil || e.header.Typeflag != tar.TypeReg {
		return err
	}
	file, err := os.Open(e.source)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := io.CopyBuffer(archive, cancellable{ctx, file}, buffer)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && size != e.header.Size {
		return fmt.Errorf("%s changed during the build: build again", e.source)
	}
	return err
}

// cancellable ends a long copy with its context.
type cancellable struct {
	ctx    context.Context
	reader io.Reader
}

func (c cancellable) Read(buffer []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.reader.Read(buffer)
}

// putLayer stores the layer under its digest, as containers/image does with an image's first layer.
func (s *Store) putLayer(ctx context.Context, plan *layerPlan, sum layerSum) error {
	id := sum.digest.Encoded()
	if _, err := s.store.Layer(id); err == nil {
		return nil
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		crc, err := plan.write(ctx, writer)
		if err == nil && crc != sum.crc {
			err = errors.New("a file changed during the build: build again")
		}
		writer.CloseWithError(err)
	}()
	options := storage.LayerOptions{OriginalDigest: sum.digest, OriginalSize: &sum.size, UncompressedDigest: sum.digest}
	if _, _, err := s.store.PutLayer(id, "", nil, "", false, &options, reader); !errors.Is(err, storage.ErrDuplicateID) {
		return err
	}
	return nil // another build stored it meanwhile
}
