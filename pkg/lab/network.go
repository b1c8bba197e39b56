package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The switch has a namespace of its own, so that both ends of every link can be limited.
func (l *Lab) switchSpace() namespace { return namespace(l.path("switch.net")) }

func (l *Lab) operatorSpace() namespace { return namespace(l.path("operator.net")) }

// ensureNetwork makes the switch and the operator's machine, unless they are there and complete.
func (l *Lab) ensureNetwork(s *state) error {
	if _, err := os.Stat(l.path("wired")); err == nil && l.switchSpace().exists() && l.operatorSpace().exists() {
		return l.ensureGateway(s)
	}
	if err := l.removeNetwork(s); err != nil {
		return err
	}
	err := l.switchSpace().create(map[string]string{
		"bridge/bridge-nf-call-iptables": "0", "bridge/bridge-nf-call-ip6tables": "0", "ipv6/conf/default/disable_ipv6": "1",
	})
	if err != nil {
		return err
	}
	err = l.switchSpace().do(func() error {
		for _, subnet := range []uint8{s.Subnet, secondSubnet, outerSubnet} {
			attrs := netlink.NewLinkAttrs()
			attrs.Name, attrs.Flags = bridgeName(subnet), net.FlagUp
			if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attrs}); err != nil {
				return fmt.Errorf("making a bridge: %w", err)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var routers []netip.Addr
	if s.Options.Internet && !s.Options.JumpHost {
		routers = s.routers()
	}
	if err := l.connect(s, l.operatorSpace(), s.operatorLinks(), routers); err != nil {
		return err
	}
	if err := os.WriteFile(l.path("wired"), nil, 0o600); err != nil {
		return err
	}
	return l.ensureGateway(s)
}

// removeNetwork also stops the hosts, which cannot move to another switch while they run.
func (l *Lab) removeNetwork(s *state) error {
	if err := os.RemoveAll(l.path("wired")); err != nil {
		return err
	}
	err := inParallel(s.numbers(s.Hosts), func(i int) error { return l.host(s, i).stop() })
	return errors.Join(err, l.stopGateway(), l.operatorSpace().remove(), l.switchSpace().remove())
}

// connect makes a machine's namespace and its links to the switch.
func (l *Lab) connect(s *state, machine namespace, links []address, routers []netip.Addr) error {
	// A new namespace inherits forwarding from this machine.
	err := machine.create(map[string]string{"ipv4/ip_forward": "0", "ipv6/conf/all/forwarding": "0", "ipv6/conf/default/accept_dad": "0"})
	if err != nil {
		return err
	}
	peer, err := unix.Open(string(machine), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(peer) //nolint:errcheck // only read

	for n, a := range links {
		device := fmt.Sprintf("eth%d", n)
		err := l.switchSpace().do(func() error {
			attrs := netlink.NewLinkAttrs()
			attrs.Name = a.port()
			veth := netlink.NewVeth(attrs)
			veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = device, a.mac(), netlink.NsFd(peer)
			if err := netlink.LinkAdd(veth); err != nil {
				return err
			}
			return attach(a.port(), a.subnet, s.Options.Rate)
		})
		if err == nil {
			err = machine.do(func() error { return configure(device, s.ips(a), s.Options.Rate) })
		}
		if err != nil {
			return fmt.Errorf("making the link %s: %w", device, err)
		}
	}
	return machine.do(func() error {
		for _, router := range routers {
			if err := netlink.RouteAdd(&netlink.Route{Gw: router.AsSlice()}); err != nil {
				return fmt.Errorf("adding the default route by %s: %w", router, err)
			}
		}
		return configure("lo", nil, 0)
	})
}

// attach puts a device of the switch on a subnet's bridge.
func attach(device string, subnet uint8, rate Rate) error {
	bridge, err := netlink.LinkByName(bridgeName(subnet))
	if err != nil {
		return err
	}
	if err := netlink.LinkSetMaster(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: device}}, bridge); err != nil {
		return err
	}
	return configure(device, nil, rate)
}

func configure(device string, ips []netip.Addr, rate Rate) error {
	link, err := netlink.LinkByName(device)
	if err != nil {
		return err
	}
	for _, ip := range ips {
		addr := &netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(24, 32)}}
		if ip.Is6() {
			addr.Mask, addr.Flags = net.CIDRMask(64, 128), unix.IFA_F_NODAD
		}
		if err := netlink.AddrAdd(link, addr); err != nil {
			return fmt.Errorf("adding %s: %w", ip, err)
		}
	}
	if rate > 0 {
		bytes := uint64(rate / 8)
		burst := uint32(min(max(bytes/100, 16<<10), 1<<20))
		err := netlink.QdiscAdd(&netlink.Tbf{
			QdiscAttrs: netlink.QdiscAttrs{LinkIndex: link.Attrs().Index, Handle: netlink.MakeHandle(1, 0), Parent: netlink.HANDLE_ROOT},
			Rate:       bytes,
			Buffer:     netlink.Xmittime(bytes, burst),
			Limit:      uint32(bytes/20) + max(burst, 256<<10), // a queue of 50 ms
		})
		if err != nil {
			return fmt.Errorf("limiting the rate: %w", err)
		}
	}
	return netlink.LinkSetUp(link)
}

// eachPort calls do for those of the links that exist, at the switch's end.
func (l *Lab) eachPort(links []address, do func(netlink.Link) error) error {
	if !l.switchSpace().exists() {
		return nil
	}
	return l.switchSpace().do(func() error {
		for _, a := range links {
			port, err := netlink.LinkByName(a.port())
			if err == nil {
				err = do(port)
			}
			if _, absent := errors.AsType[netlink.LinkNotFoundError](err); err != nil && !absent && !errors.Is(err, unix.ENODEV) {
				return err
			}
		}
		return nil
	})
}
