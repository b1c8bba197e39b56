// Package proxy serves the API and the registry on a worker's loopback, from whichever masters are up.
// It is linked into the helper, so it uses only the standard library.
package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
)

// ConfigVersion is the format of Config that this package reads.
const ConfigVersion = 1

// Config is the proxy's file, as JSON.
type Config struct {
	Version int     `json:"version"`
	Routes  []Route `json:"routes"`
}

// Route passes connections to its Listen addresses on to one of its Backends (host:port).
type Route struct {
	Listen   []string `json:"listen"`
	Backends []string `json:"backends"`
	Check    Check    `json:"check"`
}

// CheckKind is a way to learn whether a backend should get new connections.
type CheckKind string

// CheckReadyz asks a Kubernetes API server's /readyz over TLS; CheckTCP only connects.
const (
	CheckReadyz CheckKind = "readyz"
	CheckTCP    CheckKind = "tcp"
)

// Check is a route's health check.
type Check struct {
	Kind CheckKind `json:"kind"`
	// CAFile vouches for the API servers. It need not exist yet: until it does, all are tried.
	CAFile string `json:"caFile,omitempty"`
}

// Loopback returns both loopback addresses with a port. A host without IPv6 skips the second.
func Loopback(port int) []string {
	return []string{"127.0.0.1:" + strconv.Itoa(port), "[::1]:" + strconv.Itoa(port)}
}

// Marshal checks c and returns its file, in the current version.
func (c Config) Marshal() ([]byte, error) {
	c.Version = ConfigVersion
	if err := c.validate(); err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(c, "", "  ")
	return append(text, '\n'), err
}

func readConfig(path string) (Config, error) {
	var config Config
	text, err := os.ReadFile(path)
	if err != nil {
		return config, err
	}
	if err = json.Unmarshal(text, &config); err == nil {
		err = config.validate()
	}
	if err != nil {
		return config, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func (c Config) validate() error {
	if c.Version != ConfigVersion {
		return fmt.Errorf("version is %d, and this proxy reads %d: run slipway apply to bring both up to date", c.Version, ConfigVersion)
	}
	listening := map[string]bool{}
	for i, route := range c.Routes {
		if err := route.validate(listening); err != nil {
			return fmt.Errorf("route %d: %w", i+1, err)
		}
	}
	return nil
}

func (r Route) validate(listening map[string]bool) error {
	switch {
	case len(r.Listen) == 0 || len(r.Backends) == 0:
		return errors.New("it needs an address to listen at, and a backend")
	case r.Check.Kind != CheckReadyz && r.Check.Kind != CheckTCP:
		return fmt.Errorf("the check is %q, and must be %q or %q", r.Check.Kind, CheckReadyz, CheckTCP)
	case r.Check.Kind == CheckReadyz && r.Check.CAFile == "":
		return errors.New("a readyz check needs a caFile")
	}
	for _, address := range r.Listen {
		if _, err := netip.ParseAddrPort(address); err != nil {
			return fmt.Errorf("listen address %q: %w", address, err)
		}
		if listening[address] {
			return fmt.Errorf("listen address %s is given twice", address)
		}
		listening[address] = true
	}
	for _, address := range r.Backends {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf("backend: %w", err)
		}
		if listening[address] {
			return fmt.Errorf("backend %s is the proxy itself", address)
		}
	}
	return nil
}
