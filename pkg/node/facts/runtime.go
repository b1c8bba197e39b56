package facts

import (
	"context"
	"errors"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"slipway/pkg/node"
	"slipway/pkg/node/process"
)

const (
	systemdDriver  = "systemd"
	cgroupfsDriver = "cgroupfs"
)

var (
	containerdSystemd = regexp.MustCompile(`(?m)^\s*SystemdCgroup\s*=\s*(true|false)`)
	crioCgroupfs      = regexp.MustCompile(`(?m)^\s*cgroup_manager\s*=\s*"cgroupfs"`)
)

type runtimeKind struct {
	name, socket string
	ask          []string
	driver       func(answer string) string
}

// runtimeKinds has containerd last, because Docker runs one too.
func runtimeKinds() []runtimeKind {
	return []runtimeKind{
		{"cri-dockerd", "/run/cri-dockerd.sock", []string{"docker", "info", "--format", "{{.CgroupDriver}}"}, strings.TrimSpace},
		{"cri-o", "/run/crio/crio.sock", []string{"crio", "config"}, crioDriver},
		{"containerd", "/run/containerd/containerd.sock", []string{"containerd", "config", "dump"}, containerdDriver},
	}
}

func crioDriver(config string) string {
	if crioCgroupfs.MatchString(config) {
		return cgroupfsDriver
	}
	return systemdDriver
}

// containerdDriver reads a dumped configuration. Version 2 follows the host where nothing is set;
// version 1 then takes cgroupfs, and dumps its own configuration as version 2.
func containerdDriver(config string) string {
	settings := containerdSystemd.FindAllString(config, -1)
	automatic := len(settings) == 0 && !strings.Contains(config, "\nversion = 2") && Systemd()
	if automatic || slices.ContainsFunc(settings, func(s string) bool { return strings.HasSuffix(s, "true") }) {
		return systemdDriver
	}
	return cgroupfsDriver
}

func runningRuntime() (runtimeKind, bool) {
	for _, kind := range runtimeKinds() {
		if conn, err := net.Dial("unix", kind.socket); err == nil {
			return kind, conn.Close() == nil
		}
	}
	return runtimeKind{}, false
}

// RuntimeSocket is the URL of the running container runtime, or empty.
func RuntimeSocket() string {
	if kind, running := runningRuntime(); running {
		return "unix://" + kind.socket
	}
	return ""
}

// Runtime describes the running container runtime.
func Runtime(ctx context.Context) (node.Runtime, error) {
	kind, running := runningRuntime()
	if !running {
		return node.Runtime{}, errors.New("neither containerd, CRI-O nor cri-dockerd is running: see the host's journalctl")
	}
	answer, err := process.Output(ctx, kind.ask...)
	return node.Runtime{Name: kind.name, Socket: "unix://" + kind.socket, CgroupDriver: kind.driver(answer)}, err
}

func runtimeSigns() []string {
	signs := slices.Sorted(maps.Values(programs([]string{"containerd", "crio", "dockerd", "cri-dockerd"})))
	for _, kind := range runtimeKinds() {
		signs = append(signs, existing(kind.socket)...)
	}
	return append(signs, existing("/run/docker.sock")...)
}
