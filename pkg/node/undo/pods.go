package undo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"slipway/pkg/node/disk"
	"slipway/pkg/node/facts"
	"slipway/pkg/node/process"
)

const (
	// criPatience bounds crictl, which waits for the pod network, which may wait for an API that is gone.
	criPatience  = 20 * time.Second
	killPatience = 10 * time.Second
)

var (
	podCgroup = regexp.MustCompile(`(?m)^[^:]*:[^:]*:/kubepods(\.slice)?/`)
	// volumeMount holds a user's data. The kubelet's folder may be anywhere.
	volumeMount = regexp.MustCompile(`^/var/lib/kubelet/|/pods/[0-9a-f-]{32,36}/volume|/plugins/kubernetes\.io/`)
	// scratchMount holds nothing that outlives a pod.
	scratchMount = regexp.MustCompile(`^/run/(netns/cni-|calico/|cilium/|containerd/io\.containerd\.(runtime\.v2\.task/k8s\.io|grpc\.v1\.cri|sandbox[^/]*)/)`)
	podMount     = regexp.MustCompile(volumeMount.String() + "|" + scratchMount.String())
)

// StopPods stops the kubelet and all pods of a claimed host, and unmounts what they used.
func (h *Host) StopPods(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	claim, base, err := h.load()
	if err != nil || claim == nil || !h.root.Real() {
		return err
	}
	return base.stopPods(ctx)
}

func (b baseline) stopPods(ctx context.Context) error {
	if err := stopUnits(ctx, "stop", "kubelet.service"); err != nil {
		return err
	}
	if socket := facts.RuntimeSocket(); socket != "" {
		bounded, cancel := context.WithTimeout(ctx, criPatience)
		defer cancel()
		// Whatever this leaves is killed next.
		_, _ = process.Output(bounded, "crictl", "--runtime-endpoint", socket, "--image-endpoint", socket, "rmp", "--all", "--force")
	}
	bounded, cancel := context.WithTimeout(ctx, killPatience)
	defer cancel()
	var left []int
	if process.Await(bounded, func() bool { left = killPodProcesses(); return len(left) == 0 }) != nil {
		return fmt.Errorf("the processes %v of pods do not die, perhaps waiting for a disk: reboot the host, and try again", left)
	}
	if err := stopUnits(ctx, "stop", "kubepods.slice"); err != nil {
		return err
	}
	return b.unmountPods()
}

// stopUnits runs a systemctl command on those of the units that exist.
func stopUnits(ctx context.Context, command string, names ...string) error {
	units, err := facts.Units(ctx, names)
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !units[name].Exists })
	if err != nil || len(names) == 0 {
		return err
	}
	_, err = process.Output(ctx, slices.Concat([]string{"systemctl"}, strings.Fields(command), []string{"--"}, names)...)
	return err
}

// killPodProcesses kills what is in the kubelet's cgroups, and containerd's shims for it.
func killPodProcesses() (killed []int) {
	if own, _ := os.ReadFile("/proc/self/cgroup"); podCgroup.Match(own) {
		return nil // this host is itself a pod, so that name does not tell its own pods apart
	}
	processes, _ := os.ReadDir("/proc")
	for _, entry := range processes {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		cgroup, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cgroup"))
		argv, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline"))
		program, _, _ := bytes.Cut(argv, []byte{0})
		shim := strings.HasPrefix(filepath.Base(string(program)), "containerd-shim") && bytes.Contains(argv, []byte("\x00-namespace\x00k8s.io\x00"))
		zombie := len(argv) == 0
		if !zombie && (shim || podCgroup.Match(cgroup)) && syscall.Kill(pid, syscall.SIGKILL) == nil {
			killed = append(killed, pid)
		}
	}
	return killed
}

func (b baseline) unmountPods() error {
	var failures error
	// Mounts can be stacked, or copied by propagation, so go on while that helps.
	for before := -1; ; {
		mounts, err := disk.MountPoints()
		if err != nil {
			return err
		}
		mounts = slices.DeleteFunc(mounts, func(mount string) bool { return !podMount.MatchString(mount) || slices.Contains(b.Mounts, mount) })
		if len(mounts) == 0 {
			return nil
		}
		if len(mounts) == before {
			return fmt.Errorf("a volume stays mounted; stop what uses it (see fuser -m), and try again: %w", cmp.Or(failures, errors.New(mounts[0])))
		}
		before, failures = len(mounts), nil
		for _, mount := range mounts {
			failures = errors.Join(failures, unmount(mount))
		}
	}
}

// unmount is never lazy for a volume, which must not seem free while something still writes to it.
func unmount(mount string) error {
	flags := unix.UMOUNT_NOFOLLOW
	if scratchMount.MatchString(mount) {
		flags |= unix.MNT_DETACH
	}
	if err := unix.Unmount(mount, flags); err != nil {
		return &os.PathError{Op: "unmount", Path: mount, Err: err}
	}
	if strings.HasPrefix(mount, "/run/netns/") {
		return os.Remove(mount)
	}
	return nil
}
