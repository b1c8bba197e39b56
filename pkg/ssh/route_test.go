package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestAddressesInEverySpelling(t *testing.T) {
	s := readyHost(t, "")
	port, _ := strconv.ParseUint(s.port, 10, 16)
	d := newDialer(t)
	for _, host := range []string{"127.0.0.1", "::1", "[::1]", "localhost"} {
		works(t, d, host, Login{Port: uint16(port)})
	}
	works(t, d, "[::1]:"+s.port, Login{Port: 1})
	fails(t, d, "127.0.0.1:1", Login{}, Unreachable, "refused")
	fails(t, d, "nowhere.invalid", Login{}, BadSettings, "no host is named")
	fails(t, d, "-oProxyCommand=x", Login{}, BadSettings, "not a host")
	fails(t, d, s.address, Login{User: "a;b"}, BadSettings, "not a user")
}

func TestConfig(t *testing.T) {
	home := operator(t)
	addUser(t, passwordless)
	s := newSSHD(t, "")
	s.trust(keygen(t, "~/ops key"))
	write(t, "~/.ssh/config", fmt.Sprintf(`Include %s/more
Match exec "false"
  User nobody
Match originalhost web* exec "true"
  User ops
  IdentityFile "~/%%r key"
  UserKnownHostsFile "%[1]s/my hosts"
  HostKeyAlias farm
  StrictHostKeyChecking yes`, home))
	write(t, "~/more", "Host web1\nHostName 127.0.0.1\nPort "+s.port)
	sh(t, `echo "farm $(cat "$1/host.pub")" >~/"my hosts"`, s.dir)

	works(t, newDialer(t), "web1", Login{})
	equal(t, "logins as ops", s.logged("Accepted publickey for ops"), 1)
	works(t, newDialer(t), "web1", Login{User: "root", Pk: "~/ops key"})
	equal(t, "logins as root", s.logged("Accepted publickey for root"), 1)
	fails(t, newDialer(t), "web1", Login{Port: 1}, Unreachable)

	d := newDialer(t)
	d.IgnoreConfig = true
	fails(t, d, "web1", Login{}, BadSettings, "no host is named")
	write(t, "~/more", "Prot 22")
	fails(t, newDialer(t), "web1", Login{}, BadSettings, "line 1", "prot")
}

func TestJumpHosts(t *testing.T) {
	s := readyHost(t, "")
	outer, inner := newSSHD(t, "AllowTcpForwarding yes\nMaxSessions 0"), newSSHD(t, "AllowTcpForwarding yes")
	inner.trust(outer.trust(expandHome("~/.ssh/id_ed25519")))

	d := newDialer(t)
	var direct atomic.Int32
	d.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		direct.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	chain := Login{Jump: outer.address + ",ssh://root@[::1]:" + inner.port}
	var hosts sync.WaitGroup
	for i := range 4 {
		hosts.Go(func() { works(t, d, fmt.Sprintf("127.0.0.%d:%s", i+1, s.port), chain) })
	}
	hosts.Wait()
	equal(t, "direct connections", direct.Load(), 1)
	equal(t, "logins to the second jump host", inner.logged("Accepted publickey"), 1)

	fails(t, d, "127.0.0.1:1", chain, Unreachable, "from jump host")
	fails(t, d, inner.address, Login{Jump: s.address}, BadSettings, "AllowTcpForwarding")
	fails(t, d, s.address, Login{Jump: "nobody2@" + outer.address, Passwd: secret}, LoginRefused, "jump host 127.0.0.1")
	equal(t, "passwords sent to another account", outer.logged("Failed password"), 0)

	write(t, "~/.ssh/config", "Host gate\nHostName 127.0.0.1\nPort "+inner.port+"\nHost localhost\nProxyJump gate\nHost loop*\nProxyJump loop2")
	works(t, newDialer(t), "localhost:"+s.port, Login{})
	works(t, newDialer(t), "localhost:"+s.port, Login{Jump: "none"})
	equal(t, "logins to the gate", inner.logged("Accepted publickey"), 2)
	fails(t, newDialer(t), "loop1", Login{}, BadSettings)
}

func TestJumpConnectionIsRenewed(t *testing.T) {
	s := readyHost(t, "AllowTcpForwarding yes")
	d := newDialer(t)
	conns := make(chan net.Conn, 10)
	d.Dial = func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		conns <- conn
		return conn, err
	}
	login := Login{Jump: s.address}
	works(t, d, s.address, login)
	_ = (<-conns).Close()
	err := exercise(d.Start(t.Context(), s.address, login))
	for tries := 0; Passing(err) && tries < 100; tries++ {
		err = exercise(d.Start(t.Context(), s.address, login))
	}
	equal(t, "error", err, nil)
}

func TestProxyCommand(t *testing.T) {
	s := readyHost(t, "AllowTcpForwarding yes")
	write(t, "~/.ssh/config", fmt.Sprintf(`Host behind
HostName 127.0.0.1
ProxyCommand ssh -F none -i ~/.ssh/id_ed25519 -o StrictHostKeyChecking=no -p %s -W %%h:%%p root@::1`, s.port))
	works(t, newDialer(t), "behind:"+s.port, Login{})
	equal(t, "logins", s.logged("Accepted publickey"), 2)
}

func TestMaxStartupsIsWaitedOut(t *testing.T) {
	s := readyHost(t, "MaxStartups 1")
	squatter, err := net.Dial("tcp", s.address)
	if err != nil {
		t.Fatal(err)
	}
	s.await("Connection from")
	var host sync.WaitGroup
	host.Go(func() { works(t, newDialer(t), s.address, Login{}) })
	s.await("past MaxStartups")
	_ = squatter.Close()
	host.Wait()
}

func TestOnlyStrongAlgorithms(t *testing.T) {
	s := readyHost(t, "Ciphers aes256-ctr\nMACs hmac-sha2-512-etm@openssh.com\nKexAlgorithms diffie-hellman-group16-sha512")
	works(t, newDialer(t), s.address, Login{})
	s.restart("Ciphers aes128-cbc")
	fails(t, newDialer(t), s.address, Login{}, BadSettings, "aes128-gcm")
}

// lossyConn loses whatever is written once the cable is cut.
type lossyConn struct {
	net.Conn
	cut *atomic.Bool
}

func (c lossyConn) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestSilence(t *testing.T) {
	s := readyHost(t, "")
	d := newDialer(t)
	d.Timeout = time.Second
	var cut atomic.Bool
	d.Dial = func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		return lossyConn{conn, &cut}, err
	}
	stream, err := d.Start(t.Context(), s.address, Login{})
	cut.Store(true)
	if err != nil || exercise(stream, nil) == nil {
		t.Fatalf("a stream must start, and then end when its host falls silent: %v", err)
	}
	fails(t, d, s.address, Login{}, Unreachable, "no answer")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := d.Start(ctx, s.address, Login{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("want the context's error, got %v", err)
	}
}
