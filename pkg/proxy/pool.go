package proxy

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"time"
)

// headStart is how long one backend may take to answer before the next is tried as well.
const headStart = 250 * time.Millisecond

// pool is one route's backends.
type pool struct {
	backends []*backend
	check    Check
}

// link is a client joined to a backend.
type link struct {
	client, server *net.TCPConn
	backend        *backend
}

func (p *pool) serve(ctx context.Context, client *net.TCPConn) {
	var healthy, others []*backend
	for _, i := range rand.Perm(len(p.backends)) {
		if b := p.backends[i]; b.healthy.Load() {
			healthy = append(healthy, b)
		} else {
			others = append(others, b)
		}
	}
	// The others are tried too, so that one which has just come up need not wait for its check.
	for _, candidates := range [][]*backend{healthy, others} {
		if l := race(ctx, candidates); l != nil {
			l.client = client
			l.relay()
			return
		}
	}
	reset(client)
}

// race returns a connection to the first candidate that answers, or nil.
func race(ctx context.Context, candidates []*backend) *link {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan *link)
	for dialling := 0; dialling > 0 || len(candidates) > 0; {
		var impatient <-chan time.Time
		if len(candidates) > 0 {
			go candidates[0].enter(ctx, results)
			candidates, impatient = candidates[1:], time.After(headStart)
			dialling++
		}
		select {
		case l := <-results:
			if dialling--; l != nil {
				return l
			}
		case <-impatient:
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// enter runs for one backend in a race, and reports nil if it fails.
func (b *backend) enter(ctx context.Context, results chan<- *link) {
	var l *link
	if conn, err := b.dial(ctx, dialTimeout); err == nil {
		l = &link{server: conn, backend: b}
	} else if ctx.Err() == nil {
		b.report(err)
	}
	select {
	case results <- l:
	case <-ctx.Done():
		if l != nil {
			_ = l.server.Close()
		}
	}
}

func (l *link) relay() {
	l.backend.links.Store(l, nil)
	defer l.backend.links.Delete(l)
	defer context.AfterFunc(l.backend.life, l.cut)()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		l.copy(l.server, l.client)
	}()
	l.copy(l.client, l.server)
	<-sent
	_ = l.client.Close()
	_ = l.server.Close()
}

// copy takes bare TCP connections, between which io.Copy splices inside the kernel.
func (l *link) copy(to, from *net.TCPConn) {
	if _, err := io.Copy(to, from); err != nil {
		// Not a reset: what is already on its way to either side must still arrive.
		_ = from.Close()
		_ = to.Close()
		return
	}
	_ = to.CloseWrite()
}

func (l *link) cut() {
	reset(l.client)
	reset(l.server)
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
