package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"time"

	"github.com/klauspost/compress/zstd"

	"slipway/pkg/node"
	"slipway/pkg/node/chunk"
	"slipway/pkg/node/disk"
)

// maxDecoders bounds the helper's memory, however many streams there are.
const maxDecoders = 4

// decoder is held only while a chunk that its sender already has is on its way, so streams cannot starve each other.
type decoder struct {
	zstd          *zstd.Decoder
	packed, plain []byte
}

func (d *decoder) init() (err error) {
	if d.zstd == nil {
		// The spare bytes let zstd use its fastest copies.
		d.packed, d.plain = make([]byte, chunk.Size), make([]byte, chunk.Size+64)
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*chunk.Size))
	}
	return err
}

// Receive fills gaps with the chunks from r. It tells stored of each, and of each sign of life with 0.
func (s *Store) Receive(ctx context.Context, gaps []node.Gap, r io.Reader, stored func(int64)) error {
	if err := disk.MakePrivate(s.root.State(Folder)); err != nil {
		return explain(err)
	}
	for _, gap := range gaps {
		if err := checkDigest(gap.Digest); err != nil {
			return err
		}
		if err := s.begin(ctx, gap); err != nil {
			return err
		}
		err := s.receive(&download{Gap: gap, from: r, hash: sha256.New(), stored: stored})
		s.update(gap.Digest, func(a *arrival) { a.writing = false })
		if err != nil {
			return explain(err)
		}
	}
	return nil
}

type download struct {
	node.Gap
	from   io.Reader
	file   *os.File
	hash   hash.Hash
	stored func(int64)
}

func (s *Store) receive(d *download) (err error) {
	partial := s.blob(d.Digest) + partialSuffix
	if d.file, err = os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	err = errors.Join(s.fill(d), d.file.Close())
	if errors.As(err, new(*node.CorruptError)) {
		s.update(d.Digest, func(a *arrival) { a.stored, a.packed = 0, nil })
		return errors.Join(err, os.Remove(partial))
	}
	if err != nil {
		return err
	}
	e, err := s.currentEpoch()
	if err != nil {
		return err
	}
	if err := os.Chtimes(partial, time.Time{}, stamp(e, d.Digest)); err != nil {
		return err
	}
	return os.Rename(partial, s.blob(d.Digest))
}

func (s *Store) fill(d *download) error {
	if d.Offset > 0 {
		if _, err := io.Copy(d.hash, io.NewSectionReader(d.file, 0, d.Offset)); err != nil {
			return err
		}
	}
	for offset, size := range chunk.Spans(d.Offset, d.Size) {
		length, err := chunk.ReadLength(d.from, size)
		for ; err == nil && length == 0; length, err = chunk.ReadLength(d.from, size) {
			d.stored(0)
		}
		if err == nil {
			err = s.storeChunk(d, offset, size, length)
		}
		if err != nil {
			return err
		}
		d.stored(int64(size))
	}
	if hex.EncodeToString(d.hash.Sum(nil)) != string(d.Digest) {
		return &node.CorruptError{Digest: d.Digest}
	}
	return nil
}

func (s *Store) storeChunk(d *download, offset int64, size, length int) error {
	dec := <-s.decoders
	defer func() { s.decoders <- dec }()
	if err := dec.init(); err != nil {
		return err
	}
	data := dec.packed[:length]
	if _, err := io.ReadFull(d.from, data); err != nil {
		return err
	}
	var (
		packed span
		kept   bool
		err    error
	)
	if length < size {
		packed, kept = s.keep(data)
		if data, err = dec.zstd.DecodeAll(data, dec.plain[:0]); err != nil || len(data) != size {
			return &node.CorruptError{Digest: d.Digest}
		}
	}
	d.hash.Write(data)
	if _, err := d.file.WriteAt(data, offset); err != nil {
		return err
	}
	s.update(d.Digest, func(a *arrival) {
		a.stored = offset + int64(size)
		if kept {
			if a.packed == nil {
				a.packed = map[int64]span{}
			}
			a.packed[offset/chunk.Size] = packed
		}
	})
	return nil
}
