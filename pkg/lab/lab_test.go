package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"slipway/pkg/home"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// upLab starts a lab in a home with an awkward name, and afterwards checks that Down leaves nothing.
func upLab(t *testing.T, options Options) (*Lab, []Host) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("a lab needs root")
	}
	if err := checkMachine(&state{Hosts: 1, Options: options}); err != nil {
		t.Skip(err)
	}
	l, err := Open(home.Dir(filepath.Join(t.TempDir(), "a home:with marks")), "test")
	must(t, err)
	t.Cleanup(func() {
		must(t, l.Down(context.Background()))
		mounts, err := os.ReadFile("/proc/self/mountinfo")
		must(t, err)
		if _, err := os.Stat(l.dir); err == nil || strings.Contains(string(mounts), strings.ReplaceAll(l.dir, " ", `\040`)) {
			t.Error("Down left files or mounts")
		}
		walkCgroups(cgroupRoot, func(dir string) bool {
			if strings.Contains(dir, l.cgroupPrefix()) {
				t.Errorf("Down left %s", dir)
			}
			return true
		})
	})
	hosts, err := l.Up(t.Context(), 1, options)
	must(t, err)
	return l, hosts
}

func on(t *testing.T, l *Lab, i int, script string) string {
	t.Helper()
	output, err := l.Exec(t.Context(), i, script)
	must(t, err)
	return output
}

// answers reports whether the operator hears an sshd at ip within patience.
func answers(l *Lab, ip netip.Addr, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return poll(ctx, func() (bool, error) {
		conn, err := l.DialContext(ctx, "tcp", netip.AddrPortFrom(ip, 22).String())
		return err == nil && conn.Close() == nil, nil
	}) == nil
}

func expectReachable(t *testing.T, l *Lab, ip netip.Addr, want bool) {
	t.Helper()
	patience := map[bool]time.Duration{true: time.Minute, false: 300 * time.Millisecond}[want]
	if answers(l, ip, patience) != want {
		t.Fatalf("%s: reachable should be %v", ip, want)
	}
}

func TestHostLifecycle(t *testing.T) {
	l, hosts := upLab(t, Options{})
	ctx := t.Context()
	const identity = "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub; ls /root/kept /var/kept 2>&1 || true"
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	on(t, l, 1, "touch /root/kept /var/kept; ip route add blackhole 192.0.2.0/24; test ! -w /proc/sys/vm/swappiness")
	machine, boot := on(t, l, 1, identity), on(t, l, 1, bootID)

	grown, err := l.Up(ctx, 2, Options{})
	must(t, err)
	if grown[0] != hosts[0] || on(t, l, 1, bootID) != boot || on(t, l, 2, identity) == machine {
		t.Fatalf("growing disturbed node1, or made a twin of it: %+v", grown)
	}
	if output, err := l.SSH(ctx, "ops", 2, "sudo id -un; hostname").CombinedOutput(); err != nil || string(output) != "root\nnode2\n" {
		t.Fatalf("ssh gave %q, %v", output, err)
	}
	if _, err := l.Up(ctx, 2, Options{IPv6Only: true}); err == nil {
		t.Error("other options were accepted for a running lab")
	}

	must(t, l.Unplug(ctx, 1))
	expectReachable(t, l, hosts[0].IPv4, false)
	if h, _ := l.Host(1); !h.Running || !h.Unplugged {
		t.Errorf("unplugged: %+v", h)
	}
	must(t, l.Plug(ctx, 1))
	expectReachable(t, l, hosts[0].IPv4, true)
	expectReachable(t, l, hosts[0].IPv6, true)

	must(t, l.Stop(ctx, 1))
	expectReachable(t, l, hosts[0].IPv4, false)
	if _, err := l.Exec(ctx, 1, "true"); err == nil || !strings.Contains(err.Error(), "stopped") {
		t.Errorf("Exec on a stopped host gave %v", err)
	}
	must(t, l.Start(ctx, 1))
	if on(t, l, 1, identity) != machine || on(t, l, 1, bootID) == boot || on(t, l, 1, "ip route show 192.0.2.0/24") != "" {
		t.Error("a power cut must keep the disk and nothing else")
	}

	must(t, l.Renumber(ctx, 80))
	expectReachable(t, l, netip.MustParseAddr("10.80.0.12"), true)
	if on(t, l, 1, identity) != machine || on(t, l, 1, "hostname -i") != "10.80.0.11" {
		t.Error("node1 did not move with its disk")
	}

	must(t, l.Wipe(ctx, 1))
	if after := on(t, l, 1, identity); after[:32] == machine[:32] || !strings.Contains(after, "No such file") {
		t.Errorf("after a wipe: %s", after)
	}
	must(t, l.SSH(ctx, "root", 1, "true").Run())
}

func TestRecoversFromLostParts(t *testing.T) {
	l, hosts := upLab(t, Options{})
	on(t, l, 1, "touch /root/kept")
	// As when this machine restarts: the files stay, and all else is gone.
	must(t, errors.Join(removeCgroups(l.cgroupPrefix()+"*"), unmountBelow(l.dir)))
	must(t, l.Start(t.Context(), 1))
	on(t, l, 1, "test -e /root/kept")
	expectReachable(t, l, hosts[0].Address, true)

	must(t, os.RemoveAll(l.path("hosts", "node1", "runc")))
	must(t, os.WriteFile(l.path("lab.json"), []byte("{"), 0o600))
	if _, err := l.Hosts(); err == nil || !strings.Contains(err.Error(), "slipway lab down") {
		t.Errorf("damaged state gave %v", err)
	}
}

func TestJumpHostOverIPv6(t *testing.T) {
	l, hosts := upLab(t, Options{JumpHost: true, IPv6Only: true})
	expectReachable(t, l, hosts[0].Address, false)
	output, err := l.SSH(t.Context(), "root", 1, "hostname; ip -4 address show dev eth0").CombinedOutput()
	if err != nil || string(output) != "node1\n" {
		t.Errorf("ssh gave %q, %v", output, err)
	}
}

func TestPasswordsAndSecondNetwork(t *testing.T) {
	l, hosts := upLab(t, Options{RootPassword: "r:'t", OpsPassword: "ops pass", SecondNetwork: true, NoDefaultRoute: true})
	known, err := knownhosts.New(l.KnownHosts())
	must(t, err)
	for user, password := range map[string]string{"root": "r:'t", "ops": "ops pass"} {
		address := netip.AddrPortFrom(hosts[0].SecondIPv4, 22).String()
		conn, err := l.DialContext(t.Context(), "tcp", address)
		must(t, err)
		client, _, _, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{User: user, Auth: []ssh.AuthMethod{ssh.Password(password)}, HostKeyCallback: known})
		must(t, err)
		must(t, client.Close())
	}
	on(t, l, 1, `! su ops -c 'sudo -n true' && echo 'ops pass' | su ops -c 'sudo -S true' && test -z "$(ip route show default)"`)
}

func TestOperatorIsSealedLimitedAndCounted(t *testing.T) {
	l, _ := upLab(t, Options{Rate: 100 * Mbit})
	if routes, err := l.Command(t.Context(), "cat", "/proc/net/route").Output(); err != nil || strings.Count(string(routes), "\n") != 2 {
		t.Errorf("the operator should have one route, to the lab: %s %v", routes, err)
	}
	if qdisc := on(t, l, 1, "tc qdisc show dev eth0"); !strings.Contains(qdisc, "rate 100Mbit") {
		t.Errorf("the link has %s", qdisc)
	}
	listener, err := l.Listen("tcp", ":9000")
	must(t, err)
	const size = 1 << 20
	serve(t, listener, strings.Repeat("x", size))
	received := on(t, l, 1, "wc -c </dev/tcp/10.77.0.1/9000")
	if sent, err := l.BytesSent(); err != nil || received != "1048576" || sent < size || sent > 2*size {
		t.Errorf("received %s, counted %d, %v", received, sent, err)
	}
}

func TestInternetReachesThisMachinesNetwork(t *testing.T) {
	// The gateway runs on the operator's machine of a second, sealed lab, which plays the outside world.
	gateway, err := exec.LookPath("slirp4netns")
	if err != nil {
		t.Skip("a lab with Internet needs slirp4netns")
	}
	world, _ := upLab(t, Options{})
	must(t, world.Renumber(t.Context(), 90))
	listener, err := world.Listen("tcp", ":9000")
	must(t, err)
	serve(t, listener, "from outside")
	bin := t.TempDir()
	wrapper := fmt.Sprintf("#!/bin/sh\nexec nsenter --net='%s' %s \"$@\"\n", world.operatorSpace(), gateway)
	must(t, os.WriteFile(filepath.Join(bin, "slirp4netns"), []byte(wrapper), 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))

	l, _ := upLab(t, Options{Internet: true})
	if got := on(t, l, 1, "cat </dev/tcp/10.90.0.1/9000"); got != "from outside" {
		t.Errorf("got %q", got)
	}
}

func serve(t *testing.T, listener net.Listener, text string) {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	}()
}

func TestBadInput(t *testing.T) {
	if _, err := Open(home.Dir(t.TempDir()), "../x"); err == nil {
		t.Error("a path was accepted as a name")
	}
	l, err := Open(home.Dir(t.TempDir()), "x")
	must(t, err)
	must(t, l.Down(t.Context()))
	if _, err := l.Hosts(); !errors.Is(err, ErrDown) {
		t.Errorf("Hosts gave %v", err)
	}
	if _, err := l.Up(t.Context(), MaxHosts+1, Options{}); err == nil {
		t.Error("too many hosts were accepted")
	}
	t.Setenv("PATH", "")
	if err := needPrograms("runc", "ssh"); err == nil || !strings.HasSuffix(err.Error(), "install runc openssh-client") {
		t.Errorf("missing programs gave %v", err)
	}
	for text, want := range map[string]Rate{"1gbit": Gbit, "2.5Mbit": 2500 * Kbit, "100": 0, "1gbps": 0, "0mbit": 0} {
		if got, err := ParseRate(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s gave %d, %v", text, got, err)
		}
	}
}
