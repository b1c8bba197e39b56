package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout  = 3 * time.Second
	checkPeriod  = time.Second
	checkTimeout = 5 * time.Second
	// A TLS server logs every bare connection, so a healthy backend gets few. A client's failed
	// connection marks it down sooner.
	healthyTCPCheckPeriod = time.Minute
)

// backend is one server. Its health decides only where new connections go.
type backend struct {
	address string
	life    context.Context
	end     context.CancelFunc
	pool    atomic.Pointer[pool]
	healthy atomic.Bool
	links   sync.Map // of *link
}

func newBackend(ctx context.Context, address string) *backend {
	b := &backend{address: address}
	b.life, b.end = context.WithCancel(ctx)
	return b
}

// Close stops the checks and cuts the backend's connections.
func (b *backend) Close() error {
	b.end()
	return nil
}

// dial makes the backend's kernel show a sign of life every second, for watchSilence. Ours is told
// to wait about as long as it can: TCP_USER_TIMEOUT would also cut a server that is slow to read.
func (b *backend) dial(ctx context.Context, timeout time.Duration) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: timeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 120}}
	conn, err := dialer.DialContext(ctx, "tcp", b.address)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

func (b *backend) knock(timeout time.Duration) error {
	conn, err := b.dial(b.life, timeout)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (b *backend) report(problem error) {
	switch changed := b.healthy.Swap(problem == nil) != (problem == nil); {
	case !changed || b.life.Err() != nil:
	case problem == nil:
		log.Printf("%s is healthy", b.address)
	default:
		log.Printf("%s gets no new connections: %v", b.address, problem)
	}
}

// rest waits, and reports whether the backend is still in use.
func (b *backend) rest(period time.Duration) bool {
	select {
	case <-time.After(period):
		return true
	case <-b.life.Done():
		return false
	}
}

func (b *backend) watchHealth() {
	client := &http.Client{Timeout: checkTimeout, Transport: &http.Transport{DialTLSContext: b.dialTLS}}
	defer client.CloseIdleConnections()
	var knocked time.Time
	for alive := true; alive; alive = b.rest(checkPeriod) {
		if b.pool.Load().check.Kind == CheckReadyz {
			b.report(b.askReadyz(client))
		} else if !b.healthy.Load() || time.Since(knocked) > healthyTCPCheckPeriod {
			knocked = time.Now()
			b.report(b.knock(dialTimeout))
		}
	}
}

// dialTLS reads the CA each time: the proxy starts before kubeadm has written it.
func (b *backend) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	authority, err := os.ReadFile(b.pool.Load().check.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: checkTimeout}, Config: &tls.Config{RootCAs: roots}}
	return dialer.DialContext(ctx, network, address)
}

func (b *backend) askReadyz(client *http.Client) error {
	request, err := http.NewRequestWithContext(b.life, http.MethodGet, "https://"+b.address+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, response.Body) // So that the connection serves again.
	_ = response.Body.Close()
	// A server that turns anonymous callers away can say no more than that it is up.
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusUnauthorized {
		return fmt.Errorf("/readyz says %s", response.Status)
	}
	return nil
}
