package transfer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/singleflight"

	"slipway/pkg/node/chunk"
	"slipway/pkg/tree"
)

// cachedFrom is the size from which reading a cached chunk is clearly cheaper than compressing it.
const cachedFrom = 64 << 10

// packer compresses chunks, and caches each in a file. An empty file means that it is sent as it is.
type packer struct {
	dir     string
	encoder func() (*zstd.Encoder, error)
	packing singleflight.Group
	buffers sync.Pool
}

func newPacker(cacheDir string) *packer {
	return &packer{
		dir: filepath.Join(cacheDir, "v1"),
		encoder: sync.OnceValues(func() (*zstd.Encoder, error) {
			return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
				zstd.WithWindowSize(chunk.Size), zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), 8)))
		}),
		buffers: sync.Pool{New: func() any { return new([chunk.Size]byte) }},
	}
}

// write sends a file's chunks from offset from on.
func (p *packer) write(w io.Writer, file tree.File, from int64, written func(int64)) error {
	source, err := os.Open(file.Source)
	if err != nil {
		return err
	}
	defer source.Close()
	buffer := p.buffers.Get().(*[chunk.Size]byte)
	defer p.buffers.Put(buffer)

	for offset, size := range chunk.Spans(from, file.Size) {
		payload, err := p.payload(source, p.path(file, offset), offset, buffer[:size])
		if err != nil {
			return fmt.Errorf("reading %s: %w", file.Source, err)
		}
		if err := chunk.Write(w, payload); err != nil {
			return err
		}
		written(int64(size))
	}
	return nil
}

func (p *packer) path(file tree.File, offset int64) string {
	return filepath.Join(p.dir, fmt.Sprintf("%s.%d", file.Digest, offset/chunk.Size))
}

// payload returns the chunk that is as large as buffer, and may use buffer for it.
func (p *packer) payload(source io.ReaderAt, cached string, offset int64, buffer []byte) ([]byte, error) {
	packed, err := readInto(buffer, cached)
	if err != nil {
		var shared any
		shared, err, _ = p.packing.Do(cached, func() (any, error) { return p.pack(source, cached, offset, buffer) })
		packed = shared.([]byte)
	}
	if err != nil || len(packed) > 0 {
		return packed, err
	}
	_, err = source.ReadAt(buffer, offset)
	return buffer, err
}

func (p *packer) pack(source io.ReaderAt, cached string, offset int64, raw []byte) ([]byte, error) {
	encoder, err := p.encoder()
	if err != nil {
		return nil, err
	}
	if _, err := source.ReadAt(raw, offset); err != nil {
		return nil, err
	}
	packed := encoder.EncodeAll(raw, make([]byte, 0, len(raw)/2))
	if len(packed) >= len(raw)-len(raw)/16 { // too little gain to be worth every host's time
		packed = nil
	}
	if len(raw) >= cachedFrom {
		_ = p.store(cached, packed) // a full or read-only cache only costs time
	}
	return packed, nil
}

// store does not sync: hosts check the digest, and forget mends a damaged cache.
func (p *packer) store(path string, packed []byte) error {
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(p.dir, "new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(packed)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func readInto(buffer []byte, path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	n, err := file.ReadAt(buffer, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffer[:n], err
}

func (p *packer) forget(file tree.File) error {
	for offset := range chunk.Spans(0, file.Size) {
		if err := os.Remove(p.path(file, offset)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
