// Package facts looks at a host, and changes nothing.
package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/process"
	"slipway/pkg/tree"
)

// Gather finds the facts about the system, but not those that the helper itself keeps.
func Gather(ctx context.Context, query node.Query) (node.Facts, error) {
	f := node.Facts{
		MachineID: readText("/etc/machine-id"), BootID: disk.BootID(), Arch: runtime.GOARCH, CPUs: runtime.NumCPU(),
		OS: parseOSRelease(cmp.Or(readText("/etc/os-release"), readText("/usr/lib/os-release"))), Systemd: Systemd(),
		Clock: time.Now(), Programs: programs(query.Programs),
		RuntimeSigns: runtimeSigns(),
		ClusterSigns: existing("/etc/kubernetes/kubelet.conf", "/etc/kubernetes/admin.conf", "/etc/kubernetes/manifests/kube-apiserver.yaml",
			"/var/lib/kubelet/config.yaml", "/var/lib/etcd/member", "/etc/rancher/k3s/k3s.yaml", "/var/lib/rancher/k3s/agent", "/var/lib/rancher/rke2/agent"),
	}
	var slow errgroup.Group
	slow.Go(func() error { return describeKernel(&f, query.Features) })
	slow.Go(func() error { return describeNetwork(&f) })
	slow.Go(func() (err error) { f.Units, err = Units(ctx, query.Units); return err })
	slow.Go(func() (err error) { f.Files, err = digests(query.Files); return err })
	slow.Go(func() (err error) { f.Disks, err = disks(query.Disks); return err })
	slow.Go(func() (err error) { f.User, err = loginUser(ctx); return err })
	err := slow.Wait()
	return f, err
}

// Systemd says whether systemd runs the host.
func Systemd() bool { return disk.Exists("/run/systemd/system") }

// readText is empty for a file that cannot be read.
func readText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

func existing(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return !disk.Exists(path) })
}

// properties parses lines of NAME=VALUE.
func properties(text string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			found[name] = strings.Trim(value, `"'`)
		}
	}
	return found
}

func parseOSRelease(text string) node.OS {
	p := properties(text)
	return node.OS{ID: p["ID"], Like: strings.Fields(p["ID_LIKE"]), Version: p["VERSION_ID"], Name: p["PRETTY_NAME"]}
}

func programs(names []string) map[string]string {
	found := map[string]string{}
	for _, name := range names {
		if path := process.Find(name, process.Path); path != "" {
			found[name] = path
		}
	}
	return found
}

// Units asks systemd for the states of units.
func Units(ctx context.Context, names []string) (map[string]node.Unit, error) {
	units := map[string]node.Unit{}
	if len(names) == 0 || !Systemd() {
		return units, nil
	}
	shown, err := process.Output(ctx, append([]string{"systemctl", "show", "--property=LoadState,ActiveState,UnitFileState", "--"}, names...)...)
	for i, block := range strings.SplitN(shown, "\n\n", len(names)) {
		p := properties(block)
		units[names[i]] = node.Unit{
			Exists: p["LoadState"] != "not-found", Active: p["ActiveState"] == "active", Enabled: p["UnitFileState"] == "enabled",
		}
	}
	return units, err
}

func digests(paths []string) (map[string]tree.Digest, error) {
	found := map[string]tree.Digest{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err == nil {
			if found[path] = ""; info.Mode().IsRegular() {
				found[path], err = tree.SumFile(path)
			}
		}
		if disk.IgnoreMissing(err) != nil {
			return nil, err
		}
	}
	return found, nil
}

func disks(paths []string) (map[string]node.Disk, error) {
	found := map[string]node.Disk{}
	for _, path := range paths {
		var (
			file  unix.Stat_t
			space unix.Statfs_t
		)
		holder := path
		for unix.Stat(holder, &file) != nil && holder != filepath.Dir(holder) {
			holder = filepath.Dir(holder)
		}
		if err := unix.Statfs(holder, &space); err != nil {
			return nil, &os.PathError{Op: "statfs", Path: holder, Err: err}
		}
		found[path] = node.Disk{Device: file.Dev, Free: int64(space.Bavail) * space.Bsize, Total: int64(space.Blocks) * space.Bsize}
	}
	return found, nil
}

func loginUser(ctx context.Context) (node.User, error) {
	uid := cmp.Or(os.Getenv("SUDO_UID"), strconv.Itoa(os.Getuid()))
	account, err := user.LookupId(uid)
	if err != nil { // a static program sees only /etc/passwd, and not a directory service
		line, getentErr := process.Output(ctx, "getent", "passwd", uid)
		fields := strings.Split(line, ":")
		if getentErr != nil || len(fields) < 7 {
			return node.User{}, errors.Join(err, getentErr)
		}
		account = &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}
	}
	found := node.User{Name: account.Username, Home: account.HomeDir}
	_, err = fmt.Sscan(account.Uid+" "+account.Gid, &found.UID, &found.GID)
	return found, err
}
