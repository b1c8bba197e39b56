// Package disk holds the helper's folders, and the careful ways in which it writes and removes files.
package disk

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"

	"slipway/pkg/node"
)

// RootVariable names a folder that stands in for / in tests.
const RootVariable = "SLIPWAY_NODE_ROOT"

// Root is where the helper's folders and /etc/hosts are found.
type Root string

// FindRoot is /, unless RootVariable is set.
func FindRoot() Root { return Root(cmp.Or(os.Getenv(RootVariable), "/")) }

// Real is false in tests, which must leave the machine's services and network alone.
func (r Root) Real() bool { return r == "/" }

// Path is one of the system's paths.
func (r Root) Path(path string) string { return filepath.Join(string(r), path) }

// State is a path in the helper's own folder.
func (r Root) State(name string) string { return filepath.Join(string(r), node.Dir, name) }

// Run is a path that lasts until the next boot.
func (r Root) Run(name string) string { return filepath.Join(string(r), "run/slipway", name) }

// MakePrivate makes a folder for root alone.
func MakePrivate(dir string) error { return os.MkdirAll(dir, 0o700) }

// BootID identifies the current boot. A container's reboot keeps the kernel's id, but not its first process.
func BootID() string {
	kernel, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	stat, _ := os.ReadFile("/proc/1/stat")
	id := string(bytes.TrimSpace(kernel))
	const startTime = 19 // among the fields after the process's name
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > startTime {
		id += "-" + string(fields[startTime])
	}
	return id
}
