package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
)

// operator returns the namespace of the operator's machine: this machine's files and programs, on the lab's network.
func (l *Lab) operator() (namespace, error) {
	if !l.operatorSpace().exists() {
		return "", fmt.Errorf("lab %s: %w", l.name, ErrDown)
	}
	return l.operatorSpace(), nil
}

// Inside reports whether this process runs as the lab's operator, as Command starts one.
func (l *Lab) Inside() bool { return l.operatorSpace().holds("thread-self") }

// DialContext connects from the operator's machine to an IP address and port.
func (l *Lab) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be looked up, and perhaps dialled, by other threads: outside the lab.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("a lab has no DNS, so %q must be an IP address and a port", address)
	}
	operator, err := l.operator()
	if err != nil {
		return nil, err
	}
	err = operator.do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens a port on the operator's machine, which the hosts reach at OperatorAddress.
func (l *Lab) Listen(network, address string) (listener net.Listener, err error) {
	operator, err := l.operator()
	if err != nil {
		return nil, err
	}
	err = operator.do(func() error {
		listener, err = net.Listen(network, address)
		return err
	})
	return listener, err
}

// OperatorAddress is the operator's address on the lab's network.
func (l *Lab) OperatorAddress() (netip.Addr, error) {
	s, err := l.load()
	if err != nil {
		return netip.Addr{}, err
	}
	return s.ips(s.operatorLinks()[0])[0], nil
}

// Command prepares a program to run on the operator's machine, with $SLIPWAY_LAB
// naming the lab. The process is the program's own, so signals reach it.
func (l *Lab) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	operator, err := l.operator()
	if err != nil {
		return &exec.Cmd{Path: program, Err: err}
	}
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + string(operator), "--", program}, args...)...)
	cmd.Env = append(os.Environ(), NameVariable+"="+l.name)
	return cmd
}

// SSH prepares OpenSSH's client to log in to host i, through the jump host if there is one.
func (l *Lab) SSH(ctx context.Context, user string, i int, command ...string) *exec.Cmd {
	h, err := l.findRunning(i)
	if err == nil {
		err = needPrograms("ssh")
	}
	if err != nil {
		return &exec.Cmd{Path: "ssh", Err: err}
	}
	return l.Command(ctx, "ssh", append([]string{"-F", l.path("ssh_config"), "-l", user, "--", h.name()}, command...)...)
}

// sshConfig names the hosts for OpenSSH.
func (l *Lab) sshConfig(s *state) string {
	literal := func(path string) string { return strconv.Quote(strings.ReplaceAll(path, "%", "%%")) }
	var config strings.Builder
	for _, i := range s.numbers(s.Hosts) {
		h := l.host(s, i)
		fmt.Fprintf(&config, "Host %s\n  HostName %s\n", h.name(), s.ips(h.links()[0])[0])
		if s.Options.JumpHost && i != Jump {
			// ProxyJump would pass this file's path to a shell unquoted.
			path := strings.NewReplacer("'", `'\''`, "%", "%%").Replace(l.path("ssh_config"))
			fmt.Fprintf(&config, "  ProxyCommand ssh -F '%s' -W '[%%h]:%%p' %s\n", path, l.host(s, Jump).name())
		}
	}
	fmt.Fprintf(&config, "Host *\n  User root\n  IdentityFile %s\n  IdentitiesOnly yes\n  UserKnownHostsFile %s\n  ConnectTimeout 10\n",
		literal(l.KeyFile()), literal(l.KnownHosts()))
	return config.String()
}

// BytesSent is how much the operator's machine has put on the wire, headers included.
func (l *Lab) BytesSent() (uint64, error) {
	s, err := l.load()
	if err != nil {
		return 0, err
	}
	var sent uint64
	err = l.eachPort(s.operatorLinks(), func(port netlink.Link) error {
		sent += port.Attrs().Statistics.RxBytes
		return nil
	})
	return sent, err
}
