package wire

import (
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// window is as large as that of the SSH channel below.
	window    = 2 << 20
	heartbeat = time.Second
)

// Open multiplexes conn with start (yamux.Client or yamux.Server), and adds what it writes to sent.
// The session closes when nothing at all has arrived for silence. Both ends send heartbeats and
// neither waits for an answer, which could queue behind an upload on a slow link.
func Open(start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error),
	conn io.ReadWriteCloser, silence time.Duration, sent *atomic.Int64,
) (*yamux.Session, error) {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	config.MaxStreamWindowSize = window
	config.ConnectionWriteTimeout = 10 * time.Minute
	config.StreamOpenTimeout = 0
	config.AcceptBacklog = 1024
	config.LogOutput = io.Discard

	watched := &watchedConn{ReadWriteCloser: conn, sent: sent}
	session, err := start(watched, config)
	if err == nil {
		go watched.watch(session, silence)
	}
	return session, err
}

type watchedConn struct {
	io.ReadWriteCloser
	sent  *atomic.Int64
	heard atomic.Bool
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	c.heard.Store(true)
	return n, err
}

func (c *watchedConn) Write(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Write(p)
	c.sent.Add(int64(n))
	return n, err
}

// watch counts ticks, not time, so that a pause of this process is not taken for the peer's silence.
func (c *watchedConn) watch(session *yamux.Session, silence time.Duration) {
	step := min(heartbeat, silence/4)
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for quiet := time.Duration(0); quiet < silence; quiet += step {
		select {
		case <-session.CloseChan():
			return
		case <-ticker.C:
		}
		go func() { _, _ = session.Ping() }()
		if c.heard.Swap(false) {
			quiet = -step
		}
	}
	_ = session.Close()
}

// Splice copies both ways until either side ends, and closes both.
func Splice(a, b net.Conn) {
	done := make(chan struct{}, 2)
	for _, pair := range [][2]net.Conn{{a, b}, {b, a}} {
		go func() {
			_, _ = io.Copy(pair[0], pair[1])
			done <- struct{}{}
		}()
	}
	<-done
	Abort(a)
	Abort(b)
}

// Abort closes conn and wakes whoever waits on it; Close alone only ends the writing half of a stream.
func Abort(conn net.Conn) {
	_ = conn.SetDeadline(time.Unix(1, 0))
	_ = conn.Close()
}
