package node

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"

	"slipway/pkg/node/wire"
)

// Mux answers calls by the name of their operation.
type Mux map[string]func(ctx context.Context, conn *wire.Conn, request []byte) error

// Handler answers one call, and may write output to conn.
type Handler[Req, Res any] func(ctx context.Context, conn *wire.Conn, request Req) (Res, error)

// HandleStream registers a handler that reads from the caller itself.
func HandleStream[Req, Res any](mux Mux, op Op[Req, Res], handler Handler[Req, Res]) {
	mux[string(op)] = func(ctx context.Context, conn *wire.Conn, payload []byte) error {
		var request Req
		if err := json.Unmarshal(payload, &request); err != nil {
			return err
		}
		result, err := handler(ctx, conn, request)
		if err != nil {
			return err
		}
		return conn.SendJSON(wire.Result, result)
	}
}

// Handle registers a handler whose context ends when the caller goes away.
func Handle[Req, Res any](mux Mux, op Op[Req, Res], handler Handler[Req, Res]) {
	HandleStream(mux, op, func(ctx context.Context, conn *wire.Conn, request Req) (Res, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			_, _ = io.CopyN(io.Discard, conn, 1)
			cancel()
			wire.Abort(conn)
		}()
		return handler(ctx, conn, request)
	})
}

// Serve answers calls until the session ends, and then ends their contexts and waits for them.
func (m Mux) Serve(ctx context.Context, session net.Listener) {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		calls.Go(func() {
			conn := wire.NewConn(stream)
			defer wire.Abort(conn)
			if err := m.answer(ctx, conn); err != nil {
				_ = conn.SendJSON(wire.Failure, NewError(err))
			}
		})
	}
}

func (m Mux) answer(ctx context.Context, conn *wire.Conn) error {
	_, name, err := conn.Receive()
	if err != nil {
		return err
	}
	handler, known := m[string(name)]
	if !known {
		return fmt.Errorf("unknown operation %q", name)
	}
	_, request, err := conn.Receive()
	if err != nil {
		return err
	}
	return handler(ctx, conn, request)
}
