package proxy

import (
	"bufio"
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"slipway/internal/expect"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true that " + what)
		}
	}
}

func freeAddress() string {
	listener := expect.Value(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// echo is a backend that says its address, and then repeats what it hears.
type echo struct {
	address string
	sockets sync.Map // of syscall.Conn
	reading sync.RWMutex
}

func startEcho(t *testing.T, address string) *echo {
	listener := expect.Value((&net.ListenConfig{KeepAlive: -1}).Listen(t.Context(), "tcp4", address))
	t.Cleanup(func() { _ = listener.Close() })
	e := &echo{address: listener.Addr().String()}
	e.sockets.Store(listener, nil)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			e.sockets.Store(conn, nil)
			go func() {
				_, _ = fmt.Fprintln(conn, e.address)
				e.reading.RLock()
				defer e.reading.RUnlock()
				_, _ = io.Copy(conn, struct{ io.Reader }{conn})
				_ = conn.Close()
			}()
		}
	}()
	return e
}

// setSilent makes the kernel drop every packet for the backend, as a host without power does.
func (e *echo) setSilent(silent bool) {
	keep := uint32(1 << 30)
	if silent {
		keep = 0
	}
	filter := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET, K: keep}}
	for socket := range e.sockets.Range {
		_ = expect.Value(socket.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) {
			expect.Value(0, unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, filter))
		})
	}
}

type client struct {
	*net.TCPConn
	reader  *bufio.Reader
	backend string
}

func connect(t *testing.T, address string) client {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return client{}
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	c := client{TCPConn: conn.(*net.TCPConn), reader: bufio.NewReader(conn)}
	_, _ = fmt.Fscanln(c.reader, &c.backend)
	return c
}

func connectTo(t *testing.T, address string, e *echo) (c client) {
	t.Helper()
	eventually(t, "a client reaches "+e.address, func() bool { c = connect(t, address); return c.backend == e.address })
	return c
}

func (c client) ping() error {
	_, _ = io.WriteString(c, "ping\n")
	_, err := c.reader.ReadString('\n')
	return err
}

func writeConfig(path string, routes ...Route) {
	expect.Value(0, os.WriteFile(path, expect.Value(json.Marshal(Config{ConfigVersion, routes})), 0o600))
}

func tcpRoute(listen string, backends ...string) Route {
	return Route{[]string{listen}, backends, Check{Kind: CheckTCP}}
}

// serve runs a route without Run's signals, so that tests can run side by side.
func serve(t *testing.T, route Route) *server {
	path := filepath.Join(t.TempDir(), "proxy.json")
	writeConfig(path, route)
	s := new(server)
	expect.Value(0, s.load(t.Context(), path))
	t.Cleanup(func() { s.replace(nil, nil) })
	return s
}

func TestRunIsReadyAndReloads(t *testing.T) {
	dir := t.TempDir()
	path, listen, added := dir+"/proxy.json", freeAddress(), freeAddress()
	stays, goes := startEcho(t, freeAddress()), startEcho(t, freeAddress())
	writeConfig(path, tcpRoute(listen, stays.address, goes.address))
	t.Setenv("NOTIFY_SOCKET", dir+"/notify")
	systemd := expect.Value(net.ListenPacket("unixgram", dir+"/notify"))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Run(ctx, path) }()
	message := make([]byte, 64)
	if n, _, _ := systemd.ReadFrom(message); string(message[:n]) != "READY=1" || connect(t, listen).backend == "" {
		t.Fatalf("the proxy must serve once it says READY=1, and said %q", message[:n])
	}
	kept, dropped := connectTo(t, listen, stays), connectTo(t, listen, goes)

	writeConfig(path, tcpRoute(listen, stays.address), tcpRoute(added, stays.address))
	expect.Value(0, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	connectTo(t, added, stays)
	eventually(t, "the removed backend's connection ends", func() bool { return dropped.ping() != nil })
	if err := kept.ping(); err != nil {
		t.Errorf("the reload broke a connection: %v", err)
	}
	stop()
	if err := <-ended; err != nil || connect(t, listen).TCPConn != nil {
		t.Errorf("the proxy must stop cleanly: %v", err)
	}
}

func TestFailedReloadChangesNothing(t *testing.T) {
	e, listen, added := startEcho(t, freeAddress()), freeAddress(), freeAddress()
	s := serve(t, tcpRoute(listen, e.address))
	path := t.TempDir() + "/proxy.json"
	writeConfig(path, tcpRoute(added, "127.0.0.1:1"), tcpRoute(e.address, "127.0.0.1:1"))
	if s.load(t.Context(), path) == nil || connect(t, listen).backend != e.address || connect(t, added).TCPConn != nil {
		t.Error("a busy port must fail the whole reload")
	}
}

func TestBackendServesTheMomentItIsUp(t *testing.T) {
	listen, late := freeAddress(), freeAddress()
	serve(t, Route{[]string{listen}, []string{freeAddress(), late}, Check{CheckReadyz, "/not/written/yet"}})
	if got := connect(t, listen).backend; got != "" {
		t.Fatalf("%s answered", got)
	}
	startEcho(t, late)
	c := connect(t, listen)
	_, _ = io.WriteString(c, "last words")
	_ = c.CloseWrite()
	if rest, err := io.ReadAll(c.reader); c.backend != late || string(rest) != "last words" {
		t.Errorf("after a half close, %q answered %q: %v", c.backend, rest, err)
	}
}

func TestNotReadyStopsOnlyNewConnections(t *testing.T) {
	t.Parallel()
	var unready atomic.Value
	unready.Store("")
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		me := r.Context().Value(http.LocalAddrContextKey).(net.Addr).String()
		if r.URL.Path == "/readyz" && unready.Load() == me {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, me)
	})
	one, two := httptest.NewTLSServer(handler), httptest.NewTLSServer(handler)
	t.Cleanup(one.Close)
	t.Cleanup(two.Close)
	ca, listen := t.TempDir()+"/ca.crt", freeAddress()
	expect.Value(0, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: one.Certificate().Raw}), 0o600))
	s := serve(t, Route{[]string{listen}, []string{one.Listener.Addr().String(), two.Listener.Addr().String()}, Check{CheckReadyz, ca}})
	healthy := func() (count int) {
		for _, b := range s.backends {
			if b.healthy.Load() {
				count++
			}
		}
		return count
	}
	ask := func(c *http.Client) string {
		return string(expect.Value(io.ReadAll(expect.Value(c.Get("https://" + listen)).Body)))
	}

	eventually(t, "both are healthy", func() bool { return healthy() == 2 })
	first := ask(one.Client())
	unready.Store(first)
	eventually(t, "one is not", func() bool { return healthy() == 1 })
	for range 20 {
		if two.Client().CloseIdleConnections(); ask(two.Client()) == first {
			t.Fatal("a new connection went to the backend that is not ready")
		}
	}
	if ask(one.Client()) != first {
		t.Error("the old connection was cut")
	}
}

func TestSilenceCutsIdleAndBusyConnections(t *testing.T) {
	t.Parallel()
	dies, lives, listen := startEcho(t, freeAddress()), startEcho(t, freeAddress()), freeAddress()
	serve(t, tcpRoute(listen, dies.address, lives.address))
	idle, busy, bystander := connectTo(t, listen, dies), connectTo(t, listen, dies), connectTo(t, listen, lives)
	dies.setSilent(true)
	began := time.Now()
	busyErr := busy.ping()
	_, idleErr := idle.reader.ReadByte()
	t.Logf("cut after %s", time.Since(began))
	for _, err := range []error{busyErr, idleErr} {
		if err == nil || os.IsTimeout(err) {
			t.Errorf("want the connection closed, got %v", err)
		}
	}
	if bystander.ping() != nil || connect(t, listen).backend != lives.address {
		t.Error("the other backend must go on serving")
	}
}

// outlast waits until a backend has been quiet for longer than it would take to cut it.
func outlast(t *testing.T, b *backend) {
	t.Helper()
	eventually(t, "the connection outlasts the silence", func() bool {
		return slices.ContainsFunc(b.silentLinks(), func(l *link) bool { return l.silence() > silenceLimit+2*knockTimeout })
	})
}

func TestConnectionsStayWhenThereIsNowhereToGo(t *testing.T) {
	t.Parallel()
	only, listen := startEcho(t, freeAddress()), freeAddress()
	s := serve(t, tcpRoute(listen, only.address, freeAddress()))
	c := connectTo(t, listen, only)
	only.setSilent(true)
	outlast(t, s.backends[only.address])
	only.setSilent(false)
	if err := c.ping(); err != nil {
		t.Error(err)
	}
}

func TestServerThatDoesNotReadIsNotCut(t *testing.T) {
	t.Parallel()
	slow, other, listen := startEcho(t, freeAddress()), startEcho(t, freeAddress()), freeAddress()
	s := serve(t, tcpRoute(listen, slow.address, other.address))
	slow.reading.Lock()
	c := connectTo(t, listen, slow)
	const size = 32 << 20
	go func() { _, _ = c.Write(make([]byte, size)); _ = c.CloseWrite() }()
	outlast(t, s.backends[slow.address]) // The probes of a full window come ever more rarely.
	slow.reading.Unlock()
	if n, err := io.Copy(io.Discard, c.reader); n != size {
		t.Errorf("%d bytes came back: %v", n, err)
	}
}
