package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// Run serves the routes in a Config file until ctx ends, and reads the file again on SIGHUP. A reload
// keeps the connections to backends that stay; one that fails changes nothing.
func Run(ctx context.Context, configPath string) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)

	var s server
	defer s.replace(nil, nil)
	if err := s.load(ctx, configPath); err != nil {
		return err
	}
	if err := notifyReady(); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-reload:
			if err := s.load(ctx, configPath); err != nil {
				log.Printf("keeping the old routes: %v", err)
			}
		}
	}
}

// server holds listeners and backends by address, so that they outlive a reload.
type server struct {
	listeners map[string]*listener
	backends  map[string]*backend
}

type listener struct {
	*net.TCPListener
	pool atomic.Pointer[pool]
}

func (s *server) load(ctx context.Context, path string) error {
	config, err := readConfig(path)
	if err != nil {
		return err
	}
	listeners, err := s.listen(config)
	if err != nil {
		return err
	}
	backends := map[string]*backend{}
	for _, route := range config.Routes {
		p := &pool{check: route.Check}
		for _, address := range route.Backends {
			if backends[address] = s.backends[address]; backends[address] == nil {
				backends[address] = newBackend(ctx, address)
			}
			p.backends = append(p.backends, backends[address])
		}
		for _, b := range p.backends {
			if b.pool.Swap(p) == nil {
				go b.watchHealth()
				go b.watchSilence()
			}
		}
		for _, address := range route.Listen {
			if l := listeners[address]; l != nil && l.pool.Swap(p) == nil {
				go l.serve(ctx)
			}
		}
	}
	s.replace(listeners, backends)
	return nil
}

// listen returns a listener for every address in config, or opens none.
func (s *server) listen(config Config) (map[string]*listener, error) {
	listeners := map[string]*listener{}
	for _, route := range config.Routes {
		for _, address := range route.Listen {
			if kept := s.listeners[address]; kept != nil {
				listeners[address] = kept
				continue
			}
			at := netip.MustParseAddrPort(address)
			opened, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
			switch {
			case err == nil:
				listeners[address] = &listener{TCPListener: opened}
			case at.Addr() == netip.IPv6Loopback() && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)):
			default:
				closeDropped(listeners, s.listeners)
				return nil, err
			}
		}
	}
	return listeners, nil
}

func (s *server) replace(listeners map[string]*listener, backends map[string]*backend) {
	closeDropped(s.listeners, listeners)
	closeDropped(s.backends, backends)
	s.listeners, s.backends = listeners, backends
}

func closeDropped[T io.Closer](old, kept map[string]T) {
	for address, item := range old {
		if _, stays := kept[address]; !stays {
			_ = item.Close()
		}
	}
}

func (l *listener) serve(ctx context.Context) {
	for {
		client, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // Out of files, most likely, which passes.
			log.Print(err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go l.pool.Load().serve(ctx, client)
	}
}
