// Package wire frames the calls between the operator and the helper on a host.
package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"
)

// Kind says what a frame holds.
type Kind byte

// A call is a Name and a Request, any Data, Stdout and Stderr, and then a Result or a Failure.
const (
	Name Kind = iota + 1
	Request
	Data
	End
	Stdout
	Stderr
	Result
	Failure
)

// MaxMessage is the size of the largest request or result.
const MaxMessage = 64 << 20

const (
	headerSize = 5
	smallFrame = 32 << 10
	// deflated is set in the kind of a large message, such as the list of a tree's files.
	deflated Kind = 0x80
)

// ErrLost marks a failure of the connection, as opposed to one of the call.
var ErrLost = errors.New("connection lost")

// Conn is one call's stream. It never reads ahead, so the stream may carry plain bytes afterwards.
type Conn struct {
	net.Conn
	writing sync.Mutex
	frame   []byte
}

// NewConn frames stream.
func NewConn(stream net.Conn) *Conn { return &Conn{Conn: stream} }

func lost(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrLost, err.Error()) // not wrapped: callers take io.EOF for a clean end
}

// Send writes one frame.
func (c *Conn) Send(kind Kind, payload []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	head := binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload)))
	if len(payload) <= smallFrame {
		head, payload = append(head, payload...), nil
	}
	_, err := c.Write(head)
	if err == nil && payload != nil {
		_, err = c.Write(payload)
	}
	return lost(err)
}

// Receive reads one frame, whose payload is valid until the next.
func (c *Conn) Receive() (Kind, []byte, error) {
	var head [headerSize]byte
	if _, err := io.ReadFull(c.Conn, head[:]); err != nil {
		return 0, nil, lost(err)
	}
	kind, size := Kind(head[0]), int(binary.BigEndian.Uint32(head[1:]))
	if size > MaxMessage {
		return 0, nil, errTooLarge
	}
	c.frame = slices.Grow(c.frame[:0], size)[:size]
	if _, err := io.ReadFull(c.Conn, c.frame); err != nil {
		return 0, nil, lost(err)
	}
	if kind&deflated == 0 {
		return kind, c.frame, nil
	}
	payload, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(c.frame)), MaxMessage))
	return kind &^ deflated, payload, err
}

var errTooLarge = fmt.Errorf("a message to or from a host is limited to %d MiB", MaxMessage>>20)

// SendJSON writes value as one frame.
func (c *Conn) SendJSON(kind Kind, value any) error {
	payload, err := json.Marshal(value)
	switch {
	case err != nil:
		return err
	case len(payload) > MaxMessage:
		return errTooLarge
	case len(payload) <= smallFrame:
		return c.Send(kind, payload)
	}
	var packed bytes.Buffer
	packer, err := flate.NewWriter(&packed, flate.BestSpeed)
	if err != nil {
		return err
	}
	_, err = packer.Write(payload)
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	return c.Send(kind|deflated, packed.Bytes())
}

// Writer sends what is written to it as frames of one kind.
func (c *Conn) Writer(kind Kind) io.Writer { return frameWriter{c, kind} }

type frameWriter struct {
	conn *Conn
	kind Kind
}

func (w frameWriter) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, 1<<20) {
		if err := w.conn.Send(w.kind, piece); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Input reads the Data frames up to End.
func (c *Conn) Input() io.Reader { return &frameReader{conn: c} }

type frameReader struct {
	conn  *Conn
	left  int
	ended bool
}

// Read fills p straight from the stream, which saves a copy of every byte that is uploaded.
func (r *frameReader) Read(p []byte) (int, error) {
	for r.left == 0 {
		if r.ended {
			return 0, io.EOF
		}
		var head [headerSize]byte
		if _, err := io.ReadFull(r.conn.Conn, head[:]); err != nil {
			return 0, lost(err)
		}
		r.ended, r.left = Kind(head[0]) == End, int(binary.BigEndian.Uint32(head[1:]))
	}
	n, err := r.conn.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, lost(err)
}
