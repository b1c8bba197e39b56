package lab

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Options shape a lab when it is made. The zero value is a sealed network with
// IPv4 and IPv6, where root and ops log in by key and ops has sudo without a password.
type Options struct {
	// Rate limits every link, in each direction.
	Rate Rate `json:"rate,omitempty"`
	// Internet lets the hosts reach, over IPv4, whatever this machine can.
	Internet bool `json:"internet,omitempty"`
	// IPv6Only gives the hosts no IPv4 address.
	IPv6Only bool `json:"ipv6Only,omitempty"`
	// SecondNetwork adds eth1, in 10.78.0.0/24 and fd78::/64, which carries no default route.
	SecondNetwork bool `json:"secondNetwork,omitempty"`
	// NoDefaultRoute leaves the hosts with no default route at all.
	NoDefaultRoute bool `json:"noDefaultRoute,omitempty"`
	// JumpHost moves the operator to a network of its own, from which only the host Jump can be reached.
	JumpHost bool `json:"jumpHost,omitempty"`
	// RootPassword lets root log in by password too.
	RootPassword string `json:"rootPassword,omitempty"`
	// OpsPassword lets ops log in by password too, and makes sudo ask for it.
	OpsPassword string `json:"opsPassword,omitempty"`
	// Packages are further Debian packages for every host, with commas between. Their services are not started.
	Packages string `json:"packages,omitempty"`
}

func (o Options) validate() error {
	if o.Internet && (o.IPv6Only || o.NoDefaultRoute) {
		return errors.New("a lab reaches the internet by its IPv4 default route, so it cannot also do without that")
	}
	if strings.ContainsAny(o.RootPassword+o.OpsPassword, "\n\x00") {
		return errors.New("a password must be one line")
	}
	return nil
}

// Rate is the speed of a link, in bits a second.
type Rate uint64

// The units of Rate.
const (
	Kbit Rate = 1000
	Mbit      = 1000 * Kbit
	Gbit      = 1000 * Mbit
)

var rateSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([kmg])bit(?:/s)?$`)

// ParseRate reads a rate such as 1gbit or 2.5mbit.
func ParseRate(text string) (Rate, error) {
	if parts := rateSyntax.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		number, _ := strconv.ParseFloat(parts[1], 64)
		bits := number * float64(map[string]Rate{"k": Kbit, "m": Mbit, "g": Gbit}[parts[2]])
		if bits >= float64(8*Kbit) && bits <= float64(100*Gbit) {
			return Rate(bits + 0.5), nil
		}
	}
	return 0, fmt.Errorf("%q is not a rate from 8kbit to 100gbit: write it like 100mbit or 1gbit", text)
}
