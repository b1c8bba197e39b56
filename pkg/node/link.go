package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"slipway/pkg/node/wire"
)

// Dialer starts `slipway-node serve` as root on a host, and returns its standard input and output.
// The context bounds the dial only. Closing the stream must wake a Read or Write that waits on it.
type Dialer func(ctx context.Context) (io.ReadWriteCloser, error)

// link keeps one session to a host alive.
type link struct {
	dial            Dialer
	window, silence time.Duration
	sent            atomic.Int64
	callback        atomic.Pointer[Callback]
	life            context.Context
	end             context.CancelFunc

	mu      sync.Mutex
	current *connection
	// lock is taken again on every new session.
	lock *LockRequest
}

// connection is one attempt to get a session; every call that needs one at that time shares its fate.
type connection struct {
	ready   chan struct{}
	session *yamux.Session
	err     error
}

func (c *connection) settled() bool {
	select {
	case <-c.ready:
		return true
	default:
		return false
	}
}

func (l *link) session(ctx context.Context) (*yamux.Session, error) {
	l.mu.Lock()
	if last := l.current; last == nil || last.settled() && (last.err != nil || last.session.IsClosed()) {
		l.current = &connection{ready: make(chan struct{})}
		go l.connect(l.current, last != nil && last.err == nil)
	}
	c := l.current
	l.mu.Unlock()

	select {
	case <-c.ready:
		return c.session, c.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// connect dials once, or all through the window if a working connection was just lost.
func (l *link) connect(c *connection, persist bool) {
	defer close(c.ready)
	ctx := l.life
	if persist {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, l.window)
		defer cancel()
	}
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		if c.session, c.err = l.open(ctx); c.err == nil || errors.As(c.err, new(*Error)) {
			return
		}
		if !persist {
			c.err = &UnreachableError{c.err}
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			c.err = &UnreachableError{fmt.Errorf("the connection was lost, and did not come back within %s: %w", l.window, c.err)}
			return
		}
	}
}

func (l *link) open(ctx context.Context) (*yamux.Session, error) {
	if l.life.Err() != nil {
		return nil, net.ErrClosed
	}
	conn, err := l.dial(ctx)
	if err != nil {
		return nil, err
	}
	session, err := wire.Open(yamux.Client, conn, l.silence, &l.sent)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	context.AfterFunc(l.life, func() { _ = session.Close() })
	go l.serveCallbacks(session)

	l.mu.Lock()
	lock := l.lock
	l.mu.Unlock()
	if lock != nil {
		if _, err := attempt(ctx, session, OpLock, *lock, streams{}); err != nil {
			return nil, errors.Join(err, session.Close())
		}
	}
	return session, nil
}

func (l *link) close() {
	l.end()
	l.mu.Lock()
	c := l.current
	l.mu.Unlock()
	if c != nil && c.settled() && c.err == nil {
		_ = c.session.Close()
	}
}
