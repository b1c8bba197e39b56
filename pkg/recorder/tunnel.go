package recorder

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

// tunnels is an HTTP proxy on loopback, seen as a listener: each CONNECT to the API server is one
// accepted connection.
type tunnels struct {
	net.Listener
	apiServer string
	opened    chan net.Conn
	closed    <-chan struct{}
	stop      func() error
}

func listenForTunnels(server *url.URL) (*tunnels, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	t := &tunnels{Listener: listener, opened: make(chan net.Conn), closed: life.Done(),
		apiServer: net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))}
	proxy := &http.Server{Handler: t, ReadHeaderTimeout: time.Minute, ErrorLog: quiet()}
	t.stop = func() error {
		end()
		_ = listener.Close()
		return proxy.Close()
	}
	go func() { _ = proxy.Serve(listener) }()
	return t, nil
}

func (t *tunnels) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodConnect || request.Host != t.apiServer {
		http.Error(w, "this proxy leads only to "+t.apiServer, http.StatusForbidden)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // A broken connection fails its handshake next.
	select {
	case t.opened <- conn:
	case <-t.closed:
		_ = conn.Close()
	}
}

func (t *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-t.opened:
		return conn, nil
	case <-t.closed:
		return nil, net.ErrClosed
	}
}

func (t *tunnels) Close() error { return t.stop() }
