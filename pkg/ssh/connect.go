package ssh

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// maxThrottled bounds the retries when sshd drops new connections under MaxStartups: about 6 s in all.
const maxThrottled = 7

var (
	errThrottled    = errors.New("the server hung up before the SSH handshake")
	errTooManyTries = errors.New("the server allows no more tries on this connection")
)

// connect logs in to a host. depth counts the jump hosts that wait for this one.
func (d *Dialer) connect(ctx context.Context, to target, login Login, depth int) (*ssh.Client, error) {
	auth, err := d.newAuthenticator(ctx, to, login)
	if err != nil {
		return nil, err
	}
	defer auth.close()
	for throttled := 0; ; {
		conn, err := d.open(ctx, to, login, depth)
		if err != nil {
			return nil, err
		}
		client, err := d.handshake(ctx, conn, to, auth)
		switch {
		case errors.Is(err, errTooManyTries): // Go on with what has not been offered yet.
		case errors.Is(err, errThrottled) && throttled < maxThrottled:
			pause := 30 * time.Millisecond << throttled
			throttled++
			select {
			case <-time.After(pause + rand.N(pause)):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		default:
			return client, err
		}
	}
}

// open returns a byte stream to the host's sshd.
func (d *Dialer) open(ctx context.Context, to target, login Login, depth int) (net.Conn, error) {
	dial := d.Dial
	switch {
	case to.jump != "":
		return d.openThroughJump(ctx, to, login, depth)
	case to.proxyCommand != "":
		return startProxyCommand(to.proxyCommand)
	case dial == nil:
		dial = new(net.Dialer).DialContext
	}
	ctx, cancel := context.WithTimeout(ctx, d.timeout())
	defer cancel()
	conn, err := dial(ctx, "tcp", to.address())
	if unknown := new(net.DNSError); errors.As(err, &unknown) && unknown.IsNotFound {
		return nil, fail(BadSettings, "no host is named %s: check the spelling, or give its address", to.host)
	} else if err != nil {
		return nil, fmt.Errorf("%w: check the address and port, and that the host is up", err)
	}
	return conn, nil
}

func (d *Dialer) handshake(ctx context.Context, raw net.Conn, to target, auth *authenticator) (*ssh.Client, error) {
	conn := d.watch(raw)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	check, err := d.hostKeys.checker(d.KnownHosts, to)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	strong := ssh.SupportedAlgorithms() // AES-GCM comes first.
	var greeted atomic.Bool
	auth.restart()
	session, channels, requests, err := ssh.NewClientConn(conn, to.address(), &ssh.ClientConfig{
		Config: ssh.Config{
			Ciphers:      strong.Ciphers,
			KeyExchanges: strong.KeyExchanges,
			MACs:         slices.DeleteFunc(strong.MACs, func(mac string) bool { return mac == ssh.HMACSHA1 }),
		},
		User:              to.user,
		AuthCallback:      auth.next,
		HostKeyAlgorithms: check.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			greeted.Store(true)
			return check.verify(key)
		},
	})
	var mismatch *ssh.AlgorithmNegotiationError
	switch {
	case err == nil:
		auth.succeeded()
		client := ssh.NewClient(session, channels, requests)
		go conn.keepAlive(client, d.timeout()/4)
		return client, nil
	case conn.silent.Load():
		return nil, fmt.Errorf("no answer from an SSH server at %s in %s", to.address(), d.timeout())
	case errors.As(err, &mismatch):
		return nil, fail(BadSettings, "%w: enable one of those in the host's sshd", mismatch)
	case classify(err).Fault != Unreachable:
		return nil, err
	case !greeted.Load():
		return nil, fmt.Errorf("%w (%w): check that sshd listens at %s", errThrottled, err, to.address())
	case strings.Contains(strings.ToLower(err.Error()), "too many authentication failures") && auth.cutShort():
		return nil, errTooManyTries
	}
	return nil, err
}

// watchedConn closes itself when the other end falls silent. Deadlines would not do: neither a
// jump host's channel nor a ProxyCommand has them, and the wait for a typed password must not count.
type watchedConn struct {
	net.Conn
	heard, silent atomic.Bool
	ended         <-chan struct{}
	end           context.CancelFunc
}

func (d *Dialer) watch(conn net.Conn) *watchedConn {
	const checks = 10
	life, end := context.WithCancel(context.Background())
	w := &watchedConn{Conn: conn, ended: life.Done(), end: end}
	quiet := 0
	go w.every(d.timeout()/checks, func() {
		if quiet++; w.heard.Swap(false) || d.asker.busy.Load() {
			quiet = 0
		}
		if quiet == checks {
			w.silent.Store(true)
			_ = w.Close()
		}
	})
	return w
}

func (w *watchedConn) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.heard.Store(true)
	return n, err
}

func (w *watchedConn) Close() error {
	w.end()
	return w.Conn.Close()
}

func (w *watchedConn) keepAlive(client *ssh.Client, period time.Duration) {
	w.every(period, func() { ping(client) })
}

func (w *watchedConn) every(period time.Duration, do func()) {
	for tick := time.Tick(period); ; {
		select {
		case <-tick:
			do()
		case <-w.ended:
			return
		}
	}
}

// ping makes one round trip. Any answer will do, and a broken connection shows itself to its readers.
func ping(client *ssh.Client) { _, _, _ = client.SendRequest("keepalive@openssh.com", true, nil) }
