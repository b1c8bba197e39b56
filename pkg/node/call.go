package node

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/yamux"

	"slipway/pkg/node/wire"
)

// maxLosses stops a call that itself kills the connection, time after time.
const maxLosses = 8

// streams is what flows during a call, besides its request and result.
type streams struct {
	input                func(io.Writer) error
	data, stdout, stderr io.Writer
}

// call performs op, and repeats it if the connection is lost.
func call[Req, Res any](ctx context.Context, l *link, op Op[Req, Res], request Req) (Res, error) {
	return repeat(ctx, l, func(session *yamux.Session) (Res, error) {
		return attempt(ctx, session, op, request, streams{})
	})
}

// do is call for an operation without a result.
func do[Req any](ctx context.Context, l *link, op Op[Req, None], request Req) error {
	_, err := call(ctx, l, op, request)
	return err
}

// once performs op without repeating it. A lost connection is an *UnreachableError that wraps wire.ErrLost.
func once[Req any](ctx context.Context, l *link, op Op[Req, None], request Req, s streams) error {
	session, err := l.session(ctx)
	if err != nil {
		return err
	}
	if _, err = attempt(ctx, session, op, request, s); errors.Is(err, wire.ErrLost) {
		_ = session.Close()
		return &UnreachableError{err}
	}
	return err
}

func repeat[Res any](ctx context.Context, l *link, try func(*yamux.Session) (Res, error)) (result Res, _ error) {
	for losses := 1; ; losses++ {
		session, err := l.session(ctx)
		if err != nil {
			return result, err
		}
		began := time.Now()
		if result, err = try(session); !errors.Is(err, wire.ErrLost) {
			return result, err
		}
		_ = session.Close()
		if time.Since(began) > l.window {
			losses = 0
		}
		if losses == maxLosses {
			return result, &UnreachableError{err}
		}
	}
}

func attempt[Req, Res any](ctx context.Context, session *yamux.Session, op Op[Req, Res], request Req, s streams) (result Res, _ error) {
	conn, err := openCall(session)
	if err != nil {
		return result, err
	}
	defer wire.Abort(conn)
	return exchange(ctx, conn, op, request, s)
}

func openCall(session *yamux.Session) (*wire.Conn, error) {
	stream, err := session.OpenStream()
	if err != nil {
		return nil, errors.Join(wire.ErrLost, err)
	}
	return wire.NewConn(stream), nil
}

func exchange[Req, Res any](ctx context.Context, conn *wire.Conn, op Op[Req, Res], request Req, s streams) (result Res, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { wire.Abort(conn) })()
	defer func() {
		if errors.Is(err, wire.ErrLost) && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	if err := conn.Send(wire.Name, []byte(op)); err != nil {
		return result, err
	}
	if err := conn.SendJSON(wire.Request, request); err != nil {
		return result, err
	}
	if s.input != nil {
		fed := make(chan struct{})
		defer func() { wire.Abort(conn); <-fed }()
		go func() {
			defer close(fed)
			if err := s.input(conn.Writer(wire.Data)); err == nil {
				_ = conn.Send(wire.End, nil)
			} else if !errors.Is(err, wire.ErrLost) {
				cancel(err)
			}
		}()
	}
	payload, err := s.receive(conn)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(payload, &result)
	return result, err
}

// receive hands out the call's output, and returns its result.
func (s streams) receive(conn *wire.Conn) ([]byte, error) {
	sinks := map[wire.Kind]io.Writer{wire.Data: s.data, wire.Stdout: s.stdout, wire.Stderr: s.stderr}
	for {
		kind, payload, err := conn.Receive()
		switch {
		case err != nil || kind == wire.Result:
			return payload, err
		case kind == wire.Failure:
			failure := new(Error)
			if err := json.Unmarshal(payload, failure); err != nil {
				return nil, err
			}
			return nil, failure
		case sinks[kind] != nil:
			if _, err := sinks[kind].Write(payload); err != nil {
				return nil, err
			}
		}
	}
}
