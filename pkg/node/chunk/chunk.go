// Package chunk is the form in which blobs travel: pieces that are compressed each on its own, so that
// a transfer can resume at any of them, and a host can pass one on as soon as it has it.
//
// A chunk is a four-byte length and that many bytes. Both ends know its size before compression;
// one that is as long as that is not compressed. Length 0 only says that the sender is alive.
package chunk

import (
	"encoding/binary"
	"fmt"
	"io"
	"iter"
)

const (
	// Size is that of every chunk but a blob's last, before compression.
	Size = 1 << 20
)

// Spans yields the offset and size of each chunk of a blob, starting at from.
func Spans(from, total int64) iter.Seq2[int64, int] {
	return func(yield func(int64, int) bool) {
		for offset := from; offset < total; offset += Size {
			if !yield(offset, int(min(Size, total-offset))) {
				return
			}
		}
	}
}

// Write writes one chunk. An empty one is a sign of life.
func Write(w io.Writer, payload []byte) error {
	if _, err := w.Write(binary.BigEndian.AppendUint32(nil, uint32(len(payload)))); err != nil {
		return err
	}
	_, err := w.Write(payload)
	return err
}

// ReadLength reads the length of a chunk that holds size bytes.
func ReadLength(r io.Reader, size int) (int, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return 0, err
	}
	if int64(length) > int64(size) {
		return 0, fmt.Errorf("a chunk of %d bytes cannot hold %d", length, size)
	}
	return int(length), nil
}
