package ssh

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// Dialer starts the helper on hosts. Use one for a whole run: it shares jump connections, unlocked
// keys and typed passwords among hosts. It is safe for concurrent use, and must not be copied.
type Dialer struct {
	// KnownHosts is the file in which new host keys are recorded. The user's own files are only read.
	KnownHosts string
	// Helper returns the gzipped helper for "amd64" or "arm64", as helperbin.Gzipped does.
	Helper func(arch string) ([]byte, error)
	// Prompt asks the operator for a secret, one question at a time, and must return when the run is
	// interrupted. If nil, nobody is asked.
	Prompt func(question string) (string, error)
	// Dial opens TCP connections. If nil, this machine's network is used.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// IgnoreConfig leaves OpenSSH's configuration and known hosts unread, for hosts of a private lab.
	IgnoreConfig bool
	// Timeout is how long a host may stay silent: 20 seconds if zero.
	Timeout time.Duration

	asker    asker
	hostKeys hostKeys
	jumps    jumps
	targets  memo[targetQuery, target]
	keys     memo[[2]string, func() (ssh.Signer, error)]
	digests  memo[string, string]
	accounts memo[string, *account]
}

// account is what has worked for one user on one host, so that reconnecting asks nothing again.
type account struct {
	mu sync.Mutex
	habits
}

type habits struct {
	password      string
	sudoPassword  string
	needsTerminal bool
}

func (a *account) recall() habits {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.habits
}

func (a *account) learn(change func(*habits)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.habits)
}

func (d *Dialer) account(name string) *account {
	found, _ := d.accounts.get(name, func() (*account, error) { return &account{}, nil })
	return found
}

func (d *Dialer) timeout() time.Duration { return cmp.Or(d.Timeout, 20*time.Second) }

// Start connects to host (a name or address, with or without brackets and port), runs
// "slipway-node serve" there as root, and returns its standard input and output. Closing the stream
// closes the connection; ctx only bounds the start. A failure is an *Error, or ctx's own.
func (d *Dialer) Start(ctx context.Context, host string, login Login) (io.ReadWriteCloser, error) {
	return d.runRemote(ctx, host, login, d.serveScript())
}

// RemoveHelper deletes the helper's cache from a host. A helper that is running goes on.
func (d *Dialer) RemoveHelper(ctx context.Context, host string, login Login) error {
	return finish(d.runRemote(ctx, host, login, removeScript))
}

// Close ends the connections to jump hosts, and with them every stream that goes through one.
func (d *Dialer) Close() error {
	d.jumps.close()
	return nil
}

func finish(stream io.Closer, err error) error {
	if err == nil {
		_ = stream.Close() // The script has already reported success.
	}
	return err
}

func (d *Dialer) runRemote(ctx context.Context, host string, login Login, script string) (io.ReadWriteCloser, error) {
	to, err := d.resolve(ctx, host, login)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), onHost(host, err))
	}
	client, err := d.connect(ctx, to, login, 0)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), onHost(host, err))
	}
	hangUp := func() { _ = client.Close() }
	defer context.AfterFunc(ctx, hangUp)()

	root := &elevation{dialer: d, login: login, user: to.user, name: to.String(), script: script}
	account := d.account(root.name)
	terminal := account.recall().needsTerminal
	stream, err := root.overSession(ctx, client, terminal)
	// sudo complains of requiretty in the host's language, so any refusal before a password counts.
	if err != nil && !terminal && classify(err).Fault == SudoRefused && !root.prompted {
		ping(client) // Lets a server with MaxSessions 1 free the first session.
		var again error
		if stream, again = root.overSession(ctx, client, true); !errors.Is(again, errNoTerminal) {
			err, terminal = again, true
		}
	}
	if err != nil {
		hangUp()
		return nil, cmp.Or(ctx.Err(), onHost(host, err))
	}
	account.learn(func(h *habits) { h.needsTerminal = terminal })
	stream.stop = hangUp
	return stream, nil
}

// memo computes each key's value once, while other callers wait. Failures are not kept.
type memo[K comparable, V any] struct{ cells sync.Map }

type cell[V any] struct {
	mu    sync.Mutex
	value *V
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	entry, _ := m.cells.LoadOrStore(key, &cell[V]{})
	c := entry.(*cell[V])
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value == nil {
		value, err := compute()
		if err != nil {
			return value, err
		}
		c.value = &value
	}
	return *c.value, nil
}
