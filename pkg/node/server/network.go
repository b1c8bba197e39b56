package server

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"slipway/pkg/node"
	"slipway/pkg/node/process"
	"slipway/pkg/node/wire"
)

const (
	dialTimeout = 10 * time.Second
	// probeTimeout allows for one lost packet.
	probeTimeout = 2500 * time.Millisecond
)

func (s *server) handleNetwork(mux node.Mux) {
	query(mux, node.OpListen, s.listen)
	action(mux, node.OpUnlisten, s.unlisten)
	node.Handle(mux, node.OpProbe, func(ctx context.Context, _ *wire.Conn, addresses []string) (map[string]string, error) {
		return probeAll(ctx, addresses), nil
	})
	task(mux, node.OpAwaitTCP, func(ctx context.Context, _ *wire.Conn, address string) error {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return err
		}
		return process.Await(ctx, func() bool { return probe(ctx, address) == nil })
	})
	node.HandleStream(mux, node.OpDial, func(ctx context.Context, conn *wire.Conn, address string) (node.None, error) {
		target, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
		if err != nil {
			return node.None{}, err
		}
		defer target.Close()
		if err = conn.SendJSON(wire.Result, node.None{}); err == nil {
			wire.Splice(conn.Conn, target) // this closes the stream, so that no second result follows
		}
		return node.None{}, err
	})
}

func probe(ctx context.Context, address string) error {
	conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func probeAll(ctx context.Context, addresses []string) map[string]string {
	var (
		mu     sync.Mutex
		probes errgroup.Group
	)
	failures := map[string]string{}
	probes.SetLimit(512)
	for _, address := range addresses {
		probes.Go(func() error {
			if err := probe(ctx, address); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[address] = err.Error()
			}
			return nil
		})
	}
	_ = probes.Wait()
	return failures
}

func (s *server) listen(addresses []string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, address := range addresses {
		listener, err := net.Listen("tcp", address)
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		} else if err != nil {
			return nil, err
		}
		s.listeners, addresses[i] = append(s.listeners, listener), listener.Addr().String()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_ = conn.Close()
			}
		}()
	}
	return addresses, nil
}

func (s *server) unlisten(node.None) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listener := range s.listeners {
		err = errors.Join(err, listener.Close())
	}
	s.listeners = nil
	return err
}
