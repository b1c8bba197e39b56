// Package server answers an operator's calls on a host.
package server

import (
	"context"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/jobs"
	"slipway/pkg/node/ledger"
	"slipway/pkg/node/store"
	"slipway/pkg/node/wire"
)

const (
	// operatorSilence is how long a vanished operator keeps the lock.
	operatorSilence = 20 * time.Second
	// farewell is how long the calls get to stop what they started.
	farewell = time.Second
)

type server struct {
	root   disk.Root
	ledger *ledger.Ledger
	store  *store.Store
	jobs   *jobs.Supervisor

	mu        sync.Mutex
	lock      *os.File
	listeners []net.Listener
	relays    map[string]net.Listener
}

// Serve answers calls until ctx ends or the operator is gone. The process should then exit, which frees the lock.
func Serve(ctx context.Context, root disk.Root, conn io.ReadWriteCloser) error {
	session, err := wire.Open(yamux.Server, conn, operatorSilence, new(atomic.Int64))
	if err != nil {
		return err
	}
	s := &server{root: root, ledger: ledger.New(root), jobs: jobs.NewSupervisor(root, session.Open), relays: map[string]net.Listener{}}
	s.store = store.New(root, s.ledger)
	mux := node.Mux{}
	s.handleReading(mux)
	s.handleNetwork(mux)
	s.handleCommands(mux)
	s.handleFiles(mux)
	s.handleBlobs(mux)
	s.handleOwnership(mux)

	served := make(chan struct{})
	go func() {
		defer close(served)
		mux.Serve(ctx, session)
	}()
	select {
	case <-session.CloseChan():
	case <-ctx.Done():
		go session.Close() //nolint:errcheck // it may wait for a read that nothing can interrupt
	}
	select {
	case <-served:
	case <-time.After(farewell):
	}
	return nil
}

// query registers an operation that has a result and no streams.
func query[Req, Res any](mux node.Mux, op node.Op[Req, Res], answer func(Req) (Res, error)) {
	node.Handle(mux, op, func(_ context.Context, _ *wire.Conn, request Req) (Res, error) { return answer(request) })
}

// action registers an operation that has no result.
func action[Req any](mux node.Mux, op node.Op[Req, node.None], act func(Req) error) {
	query(mux, op, func(request Req) (node.None, error) { return node.None{}, act(request) })
}

// task registers an operation that has no result, and lasts or streams.
func task[Req any](mux node.Mux, op node.Op[Req, node.None], run func(context.Context, *wire.Conn, Req) error) {
	node.Handle(mux, op, func(ctx context.Context, conn *wire.Conn, request Req) (node.None, error) {
		return node.None{}, run(ctx, conn, request)
	})
}
