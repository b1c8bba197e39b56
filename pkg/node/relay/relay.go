package relay

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"syscall"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/chunk"
	"slipway/pkg/node/wire"
	"slipway/pkg/tree"
)

const (
	// FirstPort is the relay's TCP port, unless it is taken. It is clear of Kubernetes's ports and the ephemeral ones.
	FirstPort = 19400
	portCount = 500

	// connectTimeout is short, because there is always the operator to fall back on.
	connectTimeout = 1500 * time.Millisecond
	silence        = 10 * time.Second
	heartbeat      = time.Second
	bufferSize     = 64 << 10
)

// Source reads a chunk into buffer, or returns a channel that says when to ask again.
type Source func(digest tree.Digest, offset int64, buffer []byte) ([]byte, <-chan struct{}, error)

// Listen serves chunks until the listener is closed.
func Listen(request node.RelayListener, source Source) (net.Listener, error) {
	config, err := tlsConfig(request.RelayIdentity)
	if err != nil {
		return nil, err
	}
	var listener net.Listener
	for port := FirstPort; listener == nil; port++ {
		listener, err = tls.Listen("tcp", net.JoinHostPort(request.IP, strconv.Itoa(port)), config)
		if err != nil && (!errors.Is(err, syscall.EADDRINUSE) || port == FirstPort+portCount) {
			return nil, err
		}
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_ = serve(conn, source) // the other host reports a stream that ends early
			}()
		}
	}()
	return listener, nil
}

func serve(conn net.Conn, source Source) error {
	if err := conn.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return err
	}
	_, request, err := wire.NewConn(conn).Receive()
	if err != nil {
		return err
	}
	var gaps []node.Gap
	if err := json.Unmarshal(request, &gaps); err != nil {
		return err
	}
	batch, buffer := bufio.NewWriterSize(conn, bufferSize), make([]byte, chunk.Size)
	alive := time.NewTicker(heartbeat)
	defer alive.Stop()
	for _, gap := range gaps {
		for offset, size := range chunk.Spans(gap.Offset, gap.Size) {
			payload, later, err := source(gap.Digest, offset, buffer[:size])
			for ; later != nil; payload, later, err = source(gap.Digest, offset, buffer[:size]) {
				if err := await(batch, later, alive.C); err != nil {
					return err
				}
			}
			if err == nil {
				err = chunk.Write(batch, payload)
			}
			if err != nil {
				return err
			}
		}
	}
	return batch.Flush()
}

func await(batch *bufio.Writer, later <-chan struct{}, alive <-chan time.Time) error {
	if err := batch.Flush(); err != nil {
		return err
	}
	select {
	case <-later:
		return nil
	case <-alive:
		return chunk.Write(batch, nil)
	}
}

// Pull asks another host for gaps, and hands the stream of chunks to receive.
func Pull(ctx context.Context, pull node.Pull, receive func(io.Reader) error) error {
	config, err := tlsConfig(pull.RelayIdentity)
	if err != nil {
		return err
	}
	plain, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", pull.Address)
	if err != nil {
		return err
	}
	defer plain.Close()
	defer context.AfterFunc(ctx, func() { _ = plain.Close() })()

	conn := tls.Client(impatient{plain}, config)
	if err = wire.NewConn(conn).SendJSON(wire.Request, pull.Gaps); err == nil {
		err = receive(conn)
	}
	if err != nil {
		return fmt.Errorf("from %s: %w", pull.Address, err)
	}
	return nil
}

// impatient fails a read that brings nothing, not even a sign of life.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
