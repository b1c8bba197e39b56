// Package home names the operator's own folders.
package home

import (
	"fmt"
	"os"
	"path/filepath"
)

// Dir is the folder that holds Slipway's local state.
type Dir string

// Find returns $SLIPWAY_HOME, or ~/.slipway.
func Find() (Dir, error) {
	if dir := os.Getenv("SLIPWAY_HOME"); dir != "" {
		abs, err := filepath.Abs(dir)
		return Dir(abs), err
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: set SLIPWAY_HOME to a folder for Slipway's state", err)
	}
	return Dir(filepath.Join(user, ".slipway")), nil
}

// Cluster is the folder of one cluster's state.
func (d Dir) Cluster(name string) string { return filepath.Join(string(d), "clusters", name) }

// Cache is a folder whose content can be deleted at any time.
func (d Dir) Cache(kind string) string { return filepath.Join(string(d), "cache", kind) }

// Logs is the folder of the full log of each run.
func (d Dir) Logs() string { return filepath.Join(string(d), "logs") }

// KnownHosts is the file of the host keys that Slipway has recorded.
func (d Dir) KnownHosts() string { return filepath.Join(string(d), "known_hosts") }
