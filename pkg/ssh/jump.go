package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/singleflight"
)

const maxJumps = 8

// jumps keeps one connection to each jump host, for all the hosts behind it.
type jumps struct {
	connecting singleflight.Group
	clients    sync.Map // route → *ssh.Client
}

func (j *jumps) get(ctx context.Context, route string, connect func() (*ssh.Client, error)) (*ssh.Client, error) {
	result := j.connecting.DoChan(route, func() (any, error) {
		if client, ok := j.clients.Load(route); ok {
			return client, nil
		}
		client, err := connect()
		if err != nil {
			return nil, err
		}
		j.clients.Store(route, client)
		go func() {
			_ = client.Wait()
			j.clients.CompareAndDelete(route, client)
		}()
		return client, nil
	})
	select {
	case r := <-result:
		client, _ := r.Val.(*ssh.Client)
		return client, r.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (j *jumps) close() {
	for _, client := range j.clients.Range {
		_ = client.(*ssh.Client).Close()
	}
}

// openThroughJump reaches a host from the last of its jump hosts, which is reached through the others.
func (d *Dialer) openThroughJump(ctx context.Context, to target, login Login, depth int) (net.Conn, error) {
	if depth == maxJumps {
		return nil, fail(BadSettings, "more than %d jump hosts in a row: is one its own ProxyJump?", maxJumps)
	}
	hop, err := d.lastHop(ctx, to)
	if err != nil {
		return nil, err
	}
	// The password belongs to one account: it goes to a jump host only if the same login names both.
	if !to.jumpFromLogin || hop.user != to.user {
		login.Passwd, login.PasswdFile, login.PasswdEnv = "", "", ""
	}
	// With the depth in the route, a loop of ProxyJumps ends at the limit and never waits for itself.
	client, err := d.jumps.get(ctx, fmt.Sprint(depth, hop.jump, " ", hop), func() (*ssh.Client, error) {
		return d.connect(context.WithoutCancel(ctx), hop, login, depth+1)
	})
	if err != nil {
		cause := classify(err)
		return nil, fail(cause.Fault, "jump host %s: %w", hop.alias, cause.Err)
	}
	ctx, cancel := context.WithTimeout(ctx, d.timeout())
	defer cancel()
	conn, err := client.DialContext(ctx, "tcp", to.address())
	if refusal := new(ssh.OpenChannelError); errors.As(err, &refusal) && refusal.Reason == ssh.Prohibited {
		return nil, fail(BadSettings, "jump host %s may not forward to %s: see AllowTcpForwarding and PermitOpen in its sshd_config", hop.alias, to.address())
	} else if err != nil {
		return nil, fmt.Errorf("from jump host %s: %w", hop.alias, err)
	}
	return conn, nil
}

func (d *Dialer) lastHop(ctx context.Context, to target) (target, error) {
	comma := strings.LastIndex(to.jump, ",")
	last := strings.TrimPrefix(strings.TrimSpace(to.jump[comma+1:]), "ssh://")
	at := strings.LastIndex(last, "@")
	alias, port, err := splitHost(last[at+1:])
	if err != nil {
		return target{}, fail(BadSettings, "jump %q: %w", to.jump, classify(err).Err)
	}
	query := targetQuery{alias, port, last[:max(at, 0)], localUser()}
	if to.jumpFromLogin {
		query.fallbackUser = to.user
	}
	hop, err := d.lookUp(ctx, query)
	if comma >= 0 {
		hop.jump, hop.proxyCommand, hop.jumpFromLogin = to.jump[:comma], "", to.jumpFromLogin
	}
	return hop, err
}

// commandConn is a connection through the standard input and output of a ProxyCommand.
type commandConn struct {
	net.Conn
	complaints *tail
}

func startProxyCommand(command string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	conn := commandConn{ours, new(tail)}
	cmd := exec.Command(cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec "+command)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, conn.complaints, time.Second
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fail(BadSettings, "ProxyCommand: %w", err)
	}
	go func() {
		_, _ = io.Copy(input, theirs)
		_ = input.Close()
		_ = cmd.Process.Signal(syscall.SIGHUP)
	}()
	go func() {
		_ = cmd.Wait() // What it printed says more than its status.
		_ = theirs.Close()
	}()
	return conn, nil
}

func (c commandConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("ProxyCommand ended: %s", c.complaints)
	}
	return n, err
}
