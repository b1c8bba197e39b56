package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// Host describes a host at one moment. An address that it lacks is the zero value.
type Host struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// Address is IPv4, or IPv6 on a host that has no other.
	Address    netip.Addr `json:"address"`
	IPv4       netip.Addr `json:"ipv4,omitzero"`
	IPv6       netip.Addr `json:"ipv6"`
	SecondIPv4 netip.Addr `json:"secondIPv4,omitzero"`
	SecondIPv6 netip.Addr `json:"secondIPv6,omitzero"`
	Running    bool       `json:"running"`
	Unplugged  bool       `json:"unplugged,omitempty"`
}

// Hosts returns hosts 1 to n, in order, without the jump host.
func (l *Lab) Hosts() ([]Host, error) {
	s, err := l.load()
	if err != nil {
		return nil, err
	}
	return l.describeAll(s), nil
}

// Host returns host i, which may be Jump.
func (l *Lab) Host(i int) (Host, error) {
	h, err := l.find(i)
	if err != nil {
		return Host{}, err
	}
	return h.describe(), nil
}

func (l *Lab) describeAll(s *state) []Host {
	hosts := make([]Host, s.Hosts)
	for i := range hosts {
		hosts[i] = l.host(s, i+1).describe()
	}
	return hosts
}

func (h host) describe() Host {
	links := h.links()
	d := Host{Number: h.number, Name: h.name(), Address: h.state.ips(links[0])[0], IPv6: links[0].ipv6(), Running: h.running()}
	if len(links) > 1 {
		d.SecondIPv4, d.SecondIPv6 = links[1].ipv4(), links[1].ipv6()
	}
	if d.IPv4 = links[0].ipv4(); h.state.Options.IPv6Only {
		d.IPv4, d.SecondIPv4 = netip.Addr{}, netip.Addr{}
	}
	// A port that cannot be read is not known to be unplugged.
	_ = h.lab.eachPort(links[:1], func(port netlink.Link) error {
		d.Unplugged = port.Attrs().Flags&net.FlagUp == 0
		return nil
	})
	return d
}

func (l *Lab) find(i int) (host, error) {
	s, err := l.load()
	if err != nil {
		return host{}, err
	}
	if !slices.Contains(s.numbers(s.Hosts), i) {
		return host{}, fmt.Errorf("lab %s has no host %d: it has 1 to %d", l.name, i, s.Hosts)
	}
	return l.host(s, i), nil
}

func (l *Lab) findRunning(i int) (host, error) {
	h, err := l.find(i)
	if err == nil && !h.running() {
		err = fmt.Errorf("%s is stopped: boot it with slipway lab start %d", h.name(), i)
	}
	return h, err
}

func (l *Lab) changeHost(ctx context.Context, i int, do func(host) error) error {
	return l.locked(ctx, func() error {
		h, err := l.find(i)
		if err != nil {
			return err
		}
		return do(h)
	})
}

// Stop cuts the power of host i: it falls silent and keeps its disk.
func (l *Lab) Stop(ctx context.Context, i int) error { return l.changeHost(ctx, i, host.stop) }

// Start boots host i if it is stopped, and returns once it accepts logins.
func (l *Lab) Start(ctx context.Context, i int) error {
	return l.changeHost(ctx, i, func(h host) error { return l.start(ctx, h.state, i) })
}

// Wipe replaces host i by a fresh machine at the same address, with a new machine id and host key.
func (l *Lab) Wipe(ctx context.Context, i int) error {
	return l.changeHost(ctx, i, func(h host) error {
		if err := h.stop(); err != nil {
			return err
		}
		if err := removeTree(h.path()); err != nil {
			return err
		}
		return l.start(ctx, h.state, i)
	})
}

// Unplug pulls the cables of host i, which keeps running.
func (l *Lab) Unplug(ctx context.Context, i int) error {
	return l.setCables(ctx, i, netlink.LinkSetDown)
}

// Plug undoes Unplug.
func (l *Lab) Plug(ctx context.Context, i int) error { return l.setCables(ctx, i, netlink.LinkSetUp) }

func (l *Lab) setCables(ctx context.Context, i int, set func(netlink.Link) error) error {
	return l.locked(ctx, func() error {
		h, err := l.findRunning(i)
		if err != nil {
			return err
		}
		return l.eachPort(h.links(), set)
	})
}

// HostCommand prepares a program to run as root on host i, without SSH or the network.
func (l *Lab) HostCommand(ctx context.Context, i int, program string, args ...string) *exec.Cmd {
	h, err := l.findRunning(i)
	if err != nil {
		return &exec.Cmd{Path: program, Err: err}
	}
	return h.runc(ctx, append([]string{"exec", "--env", "HOME=/root", h.name(), program}, args...)...)
}

// Exec runs a bash script as root on host i, without SSH, and returns its
// standard output less the final newline. An error holds the end of standard error.
func (l *Lab) Exec(ctx context.Context, i int, script string) (string, error) {
	output, err := l.HostCommand(ctx, i, "bash", "-c", script).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("on host %d: %w\n%s", i, err, lastLines(slices.Concat(output, exit.Stderr)))
	}
	return strings.TrimSuffix(string(output), "\n"), err
}
