package store

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"slipway/pkg/node"
	"slipway/pkg/node/chunk"
	"slipway/pkg/node/disk"
	"slipway/pkg/tree"
)

// inbox follows the blobs that arrive during this connection, so that they can be passed on meanwhile.
type inbox struct {
	mu       sync.Mutex
	arrivals map[tree.Digest]*arrival
	changed  chan struct{}
	// spool is a nameless file of chunks as they arrived, so that no host has to compress again.
	spool    *os.File
	spooled  int64
	decoders chan *decoder
}

type arrival struct {
	// writing is held by the one stream that writes the blob.
	writing bool
	stored  int64
	packed  map[int64]span
}

type span struct {
	at     int64
	length int
}

func newInbox() inbox {
	decoders := make(chan *decoder, maxDecoders)
	for range maxDecoders {
		decoders <- new(decoder)
	}
	return inbox{arrivals: map[tree.Digest]*arrival{}, changed: make(chan struct{}), decoders: decoders}
}

// update changes a blob's arrival, and wakes whoever waits for one.
func (in *inbox) update(digest tree.Digest, change func(*arrival)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.arrivals[digest] == nil {
		in.arrivals[digest] = new(arrival)
	}
	change(in.arrivals[digest])
	close(in.changed)
	in.changed = make(chan struct{})
}

// expect keeps other hosts from being served a damaged blob that is about to be replaced.
func (in *inbox) expect(gaps []node.Gap) {
	for _, gap := range gaps {
		in.update(gap.Digest, func(a *arrival) {
			if !a.writing && a.stored < gap.Size {
				a.stored = gap.Offset
			}
		})
	}
}

// settle stops other hosts from waiting for blobs that turned out not to be needed.
func (in *inbox) settle(files tree.Tree) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, f := range files {
		if a := in.arrivals[f.Digest]; a != nil && !a.writing && a.stored < f.Size {
			delete(in.arrivals, f.Digest)
		}
	}
}

// begin waits until no other stream writes the blob.
func (in *inbox) begin(ctx context.Context, gap node.Gap) error {
	for {
		in.mu.Lock()
		a, changed := in.arrivals[gap.Digest], in.changed
		if a == nil {
			a = new(arrival)
			in.arrivals[gap.Digest] = a
		}
		busy := a.writing
		if !busy {
			a.writing, a.stored = true, gap.Offset
		}
		in.mu.Unlock()
		if !busy {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// retire forgets a blob, unless it is arriving.
func (in *inbox) retire(digest tree.Digest) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if a := in.arrivals[digest]; a != nil && a.writing {
		return false
	}
	delete(in.arrivals, digest)
	return true
}

// KeepPacked makes the store keep compressed chunks for other hosts, until the helper exits.
func (s *Store) KeepPacked() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spool != nil {
		return nil
	}
	if err := disk.MakePrivate(s.root.State(Folder)); err != nil {
		return err
	}
	if s.spool, err = os.CreateTemp(s.root.State(Folder), "spool-"); err != nil {
		return err
	}
	return os.Remove(s.spool.Name())
}

// keep spools a compressed chunk. Without it other hosts are served the plain one.
func (in *inbox) keep(packed []byte) (kept span, ok bool) {
	in.mu.Lock()
	spool := in.spool
	kept = span{in.spooled, len(packed)}
	in.spooled += int64(len(packed))
	in.mu.Unlock()
	if spool == nil {
		return kept, false
	}
	_, err := spool.WriteAt(packed, kept.at)
	return kept, err == nil
}

// Chunk reads a chunk for another host into buffer, which is as large as it is before compression.
// If it has not arrived, the channel says when to ask again.
func (s *Store) Chunk(digest tree.Digest, offset int64, buffer []byte) ([]byte, <-chan struct{}, error) {
	if err := checkDigest(digest); err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	a, changed, spool := s.arrivals[digest], s.changed, s.spool
	pending := a != nil && a.stored < offset+int64(len(buffer))
	var packed span
	if a != nil {
		packed = a.packed[offset/chunk.Size]
	}
	s.mu.Unlock()

	switch {
	case pending:
		return nil, changed, nil
	case packed.length > 0 && packed.length < len(buffer):
		_, err := spool.ReadAt(buffer[:packed.length], packed.at)
		return buffer[:packed.length], nil, err
	}
	file, err := os.Open(s.blob(digest) + partialSuffix)
	if errors.Is(err, os.ErrNotExist) {
		file, err = os.Open(s.blob(digest))
	}
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	_, err = io.ReadFull(io.NewSectionReader(file, offset, int64(len(buffer))), buffer)
	return buffer, nil, err
}
