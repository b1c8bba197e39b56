package facts

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
)

func describeKernel(f *node.Facts, features []string) error {
	var (
		names  unix.Utsname
		system unix.Sysinfo_t
	)
	if err := errors.Join(unix.Uname(&names), unix.Sysinfo(&system)); err != nil {
		return err
	}
	f.Hostname, f.Kernel = unix.ByteSliceToString(names.Nodename[:]), unix.ByteSliceToString(names.Release[:])
	f.Memory, f.Swap = int64(system.Totalram)*int64(system.Unit), int64(system.Totalswap)*int64(system.Unit)
	f.CgroupVersion, f.Controllers = cgroups()
	f.Features = kernelFeatures(f.Kernel, append(features, "overlay", "br_netfilter", "nf_conntrack"))

	// Before the module is loaded, ask a setting that also belongs to the first network namespace alone.
	setting := existing("/proc/sys/net/netfilter/nf_conntrack_max", "/proc/sys/net/core/netdev_max_backlog")
	f.ConntrackWritable = len(setting) > 0 && unix.Access(setting[0], unix.W_OK) == nil
	return nil
}

func cgroups() (version int, controllers []string) {
	if unified, err := os.ReadFile("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return 2, strings.Fields(string(unified))
	}
	for line := range strings.Lines(readText("/proc/cgroups")) {
		// The columns are name, hierarchy, count and enabled.
		if fields := strings.Fields(line); len(fields) == 4 && fields[1] != "0" && fields[3] == "1" {
			controllers = append(controllers, fields[0])
		}
	}
	return 1, controllers
}

func kernelFeatures(release string, modules []string) map[string]bool {
	// A built-in module without parameters is not in /sys/module, and a container has no list of modules.
	active := map[string]bool{
		"overlay":      strings.Contains(readText("/proc/filesystems"), "\toverlay"),
		"br_netfilter": disk.Exists("/proc/sys/net/bridge/bridge-nf-call-iptables"),
		"nf_conntrack": disk.Exists("/proc/sys/net/netfilter/nf_conntrack_max"),
		"ip_vs":        disk.Exists("/proc/net/ip_vs"),
	}
	shipped := sync.OnceValue(func() string {
		dir := filepath.Join("/lib/modules", release)
		return strings.ReplaceAll(readText(dir+"/modules.builtin")+readText(dir+"/modules.dep"), "-", "_")
	})
	found := map[string]bool{}
	for _, module := range modules {
		found[module] = active[module] || disk.Exists("/sys/module/"+module) || strings.Contains(shipped(), "/"+module+".ko")
	}
	return found
}
