package lab

import (
	"fmt"
	"net"
	"net/netip"
)

const (
	defaultSubnet = 77
	secondSubnet  = 78
	// outerSubnet joins the operator and the jump host.
	outerSubnet = 76

	// The last numbers of addresses. Host I has firstHost+I; slirp4netns fixes those of the gateway.
	operatorNumber   = 1
	gatewayNumber    = 2
	nameserverNumber = 3
	firstHost        = 10
)

// address is one place on one of the lab's networks: 10.SUBNET.0.NUMBER and fdSUBNET::NUMBER.
type address struct{ subnet, number uint8 }

func (a address) ipv4() netip.Addr { return netip.AddrFrom4([4]byte{10, a.subnet, 0, a.number}) }

func (a address) ipv6() netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf("fd%02d::%d", a.subnet, a.number))
}

func (a address) mac() net.HardwareAddr { return net.HardwareAddr{2, a.subnet, 0, 0, 0, a.number} }

// port names the switch's end of the link.
func (a address) port() string { return fmt.Sprintf("port%d-%d", a.subnet, a.number) }

func bridgeName(subnet uint8) string { return fmt.Sprintf("br%d", subnet) }

// ips returns the addresses that a machine has there, the preferred one first.
func (s *state) ips(a address) []netip.Addr {
	if s.Options.IPv6Only {
		return []netip.Addr{a.ipv6()}
	}
	return []netip.Addr{a.ipv4(), a.ipv6()}
}

// inner returns a place on the hosts' network, and on the second one if there is one.
func (s *state) inner(number uint8) []address {
	if s.Options.SecondNetwork {
		return []address{{s.Subnet, number}, {secondSubnet, number}}
	}
	return []address{{s.Subnet, number}}
}

// operatorLinks returns the operator's eth0, eth1 and so on.
func (s *state) operatorLinks() []address {
	if s.Options.JumpHost {
		return []address{{outerSubnet, operatorNumber}}
	}
	return s.inner(operatorNumber)
}

// hostLinks returns a host's eth0, eth1 and so on. The jump host stands where the operator would.
func (s *state) hostLinks(i int) []address {
	if i == Jump {
		return append([]address{{outerSubnet, firstHost}}, s.inner(operatorNumber)...)
	}
	return s.inner(uint8(firstHost + i))
}

// routers returns where a host's default routes lead. In a sealed lab that is a
// machine that forwards nothing, as kubeadm and kube-proxy expect a default route.
func (s *state) routers() []netip.Addr {
	switch {
	case s.Options.NoDefaultRoute:
		return nil
	case s.Options.Internet:
		return []netip.Addr{address{s.Subnet, gatewayNumber}.ipv4()}
	}
	return s.ips(address{s.Subnet, operatorNumber})
}

func (s *state) nameserver() netip.Addr {
	if s.Options.Internet {
		return address{s.Subnet, nameserverNumber}.ipv4()
	}
	return s.ips(address{s.Subnet, operatorNumber})[0]
}
