// Package fleet holds one operation's connections: one to each host, and through masters to the API and etcd.
package fleet

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"slipway/pkg/etcd"
	"slipway/pkg/kube"
	"slipway/pkg/node"
	"slipway/pkg/pki"
	"slipway/pkg/plan"
	"slipway/pkg/ssh"
)

// masterTimeout is how long one master is tried before the next.
const masterTimeout = 3 * time.Second

// Fleet connects to a host when it is first used.
type Fleet struct {
	dialer *ssh.Dialer

	mu    sync.Mutex
	hosts map[string]*host
}

type host struct {
	login  ssh.Login
	client *node.Client
}

// New makes a fleet that knows no host yet.
func New(dialer *ssh.Dialer) *Fleet { return &Fleet{dialer: dialer, hosts: map[string]*host{}} }

// Add says how to log in to a host. The first login given for an address holds.
func (f *Fleet) Add(address string, login ssh.Login) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hosts[address] != nil {
		return
	}
	f.hosts[address] = &host{login, node.NewClient(func(ctx context.Context) (io.ReadWriteCloser, error) {
		if f.isLocal(address, login) {
			return f.dialer.StartLocal(ctx, login)
		}
		return f.dialer.Start(ctx, address, login)
	})}
}

// isLocal tells one of this machine's own addresses. A login that names a port or a jump host may lead elsewhere.
func (f *Fleet) isLocal(address string, login ssh.Login) bool {
	ip, err := netip.ParseAddr(address)
	if err != nil || ip.IsLoopback() || f.dialer.Dial != nil || login.Jump != "" || login.Port != 0 && login.Port != 22 {
		return false
	}
	own, err := net.InterfaceAddrs()
	return err == nil && slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == ip
	})
}

// Client returns a host that has been added.
func (f *Fleet) Client(address string) *node.Client {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hosts[address].client
}

// Reader returns a host that has been added, for looking only.
func (f *Fleet) Reader(address string) *node.Reader { return f.Client(address).Reader }

// Leave removes the copy of the helper that the connection left on a host.
func (f *Fleet) Leave(ctx context.Context, address string) error {
	f.mu.Lock()
	login := f.hosts[address].login
	f.mu.Unlock()
	if f.isLocal(address, login) {
		return f.dialer.RemoveLocalHelper(ctx, login)
	}
	return f.dialer.RemoveHelper(ctx, address, login)
}

// Sent is how many bytes have gone to all hosts.
func (f *Fleet) Sent() (total int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, h := range f.hosts {
		total += h.client.Sent()
	}
	return total
}

// Close ends every connection, which frees the hosts' locks.
func (f *Fleet) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	var closing sync.WaitGroup
	for _, h := range f.hosts {
		closing.Go(func() { _ = h.client.Close() }) // nothing depends on a goodbye
	}
	closing.Wait()
}

// API returns a client that asks the first of the masters that answers.
func (f *Fleet) API(authorities pki.Authorities, patience time.Duration, masters ...plan.Master) (*kube.Client, error) {
	return kube.Connect(authorities.Cluster, f.dialAny(masters, func(m plan.Master) netip.AddrPort { return m.API }), patience)
}

// Etcd is API for etcd. The caller closes the client.
func (f *Fleet) Etcd(authorities pki.Authorities, patience time.Duration, masters ...plan.Master) (*etcd.Client, error) {
	at := func(m plan.Master) netip.AddrPort { return netip.AddrPortFrom(m.API.Addr(), etcd.ClientPort) }
	return etcd.Connect(authorities.Etcd, f.dialAny(masters, at), patience)
}

func (f *Fleet) dialAny(masters []plan.Master, at func(plan.Master) netip.AddrPort) func(context.Context) (net.Conn, error) {
	var last atomic.Int64
	return func(ctx context.Context) (net.Conn, error) {
		failure := errors.New("no master can be reached")
		for i := range masters {
			// One that is silent is not asked first again. One that refuses is only starting, and is.
			index := (int(last.Load()) + i) % len(masters)
			limited, cancel := context.WithTimeout(ctx, masterTimeout)
			conn, err := f.Reader(masters[index].Host).Dial(limited, at(masters[index]).String())
			silent := limited.Err() != nil
			cancel()
			if err == nil {
				return conn, nil
			}
			if failure = err; silent && i == 0 {
				defer last.Store(int64(index + 1))
			}
		}
		return nil, failure
	}
}

// Each calls do for all items at once, and joins their errors in the items' order.
func Each[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { errs[i] = do(item) })
	}
	running.Wait()
	return errors.Join(errs...)
}
