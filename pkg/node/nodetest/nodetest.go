// Package nodetest runs the real helper over pipes, with its folders moved to a temporary one.
package nodetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/epoch"
)

// BinaryVariable names a helper to test instead of building one, such as one for another architecture.
const BinaryVariable = "SLIPWAY_TEST_HELPER"

// Main is a TestMain that first builds the helper.
func Main(m *testing.M) {
	if os.Getenv(BinaryVariable) == "" {
		dir, err := os.MkdirTemp("", "helper")
		if err != nil {
			log.Panic(err)
		}
		defer os.RemoveAll(dir)
		binary := filepath.Join(dir, "slipway-node")
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "slipway/cmd/slipway-node")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err := errors.Join(build.Run(), os.Setenv(BinaryVariable, binary)); err != nil {
			log.Panic(err)
		}
	}
	m.Run()
}

// Host is a pretend host, and the faults that can befall the way to it.
type Host struct {
	// Root stands in for / for the helper's own folders and /etc/hosts.
	Root string
	// Wrap is put before the helper's command line.
	Wrap []string
	// Down refuses new connections.
	Down atomic.Bool
	// CutAfter, if positive, is how many more bytes reach the host before its connection is cut.
	CutAfter atomic.Int64
	// OnCut runs just before that.
	OnCut func()

	t     testing.TB
	mu    sync.Mutex
	conns []*conn
}

// NewHost makes a host that lasts for the test.
func NewHost(t testing.TB) *Host {
	t.Helper()
	root, err := os.MkdirTemp("", "host") //nolint:usetesting // t.TempDir is too long for a socket's path
	if err == nil {
		err = os.Mkdir(filepath.Join(root, "etc"), 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	h := &Host{Root: root, t: t}
	t.Cleanup(func() {
		h.Cut()
		_ = os.RemoveAll(root)
	})
	return h
}

// Path is a path on the host.
func (h *Host) Path(path string) string { return filepath.Join(h.Root, path) }

// Client is a new operator's connection.
func (h *Host) Client(options ...node.Option) *node.Client {
	client := node.NewClient(h.dial, options...)
	h.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Cut kills the helpers, but not their jobs.
func (h *Host) Cut() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.conns {
		_ = c.helper.Process.Kill()
		<-c.exited
	}
}

// Stall makes the open connections drop everything, without telling either end.
func (h *Host) Stall() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.conns {
		c.stalled.Store(true)
	}
}

// PID is that of the latest helper.
func (h *Host) PID() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.conns[len(h.conns)-1].helper.Process.Pid
}

func (h *Host) dial(context.Context) (io.ReadWriteCloser, error) {
	if h.Down.Load() {
		return nil, errors.New("the host is down")
	}
	argv := slices.Concat(h.Wrap, []string{os.Getenv(BinaryVariable), "serve"})
	c := &conn{host: h, helper: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	c.helper.Env, c.helper.Stderr = append(os.Environ(), disk.RootVariable+"="+h.Root), os.Stderr
	var inErr, outErr error
	c.in, inErr = c.helper.StdinPipe()
	c.out, outErr = c.helper.StdoutPipe()
	if err := errors.Join(inErr, outErr, c.helper.Start()); err != nil {
		return nil, err
	}
	go func() {
		_ = c.helper.Wait()
		close(c.exited)
	}()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conns = append(h.conns, c)
	return c, nil
}

type conn struct {
	host    *Host
	helper  *exec.Cmd
	exited  chan struct{}
	in      io.WriteCloser
	out     io.ReadCloser
	stalled atomic.Bool
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		if n, err := c.out.Read(p); err != nil || !c.stalled.Load() {
			return n, err
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	if c.stalled.Load() {
		return len(p), nil
	}
	if c.host.CutAfter.Load() > 0 && c.host.CutAfter.Add(-int64(len(p))) <= 0 {
		if c.host.OnCut != nil {
			c.host.OnCut()
		}
		c.host.Cut()
	}
	return c.in.Write(p)
}

func (c *conn) Close() error {
	if c.stalled.Load() { // the helper must not notice
		return c.out.(*os.File).SetReadDeadline(time.Now())
	}
	return errors.Join(c.in.Close(), c.out.Close())
}

// Reboot makes the helper's records look as if they came from an earlier boot.
func (h *Host) Reboot() {
	h.t.Helper()
	h.Cut()
	path := disk.Root(h.Root).State(epoch.FileName)
	book, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, bytes.ReplaceAll(book, []byte(disk.BootID()), []byte("earlier")), 0o600)
	}
	if err != nil {
		h.t.Fatal(err)
	}
}
