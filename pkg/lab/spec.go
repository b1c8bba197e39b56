package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const (
	hostPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// initScript leaves only /proc/sys/net writable, and lays the host's private
	// files over the shared kernel's. runc allows no such mounts inside /proc.
	initScript = `
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
cd /run/lab
for file in $(find . -type f); do
	[ ! -e "/proc/$file" ] || mount --bind "$file" "/proc/$file"
done
cd /
mount -o remount,bind,ro /proc/sys
mount --make-rshared /
exec /sbin/init
`
)

// privateProcFiles are a host's own copies of files in /proc: the settings that
// the kubelet insists on, no swap, and an id for this boot.
func privateProcFiles() map[string]string {
	id := randomID()
	return map[string]string{
		"sys/vm/overcommit_memory":      "1",
		"sys/vm/panic_on_oom":           "0",
		"sys/kernel/panic":              "10",
		"sys/kernel/panic_on_oops":      "1",
		"sys/kernel/keys/root_maxkeys":  "1000000",
		"sys/kernel/keys/root_maxbytes": "25000000",
		"sys/kernel/random/boot_id":     fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		"swaps":                         "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority",
	}
}

// capabilities leaves out setting the clock, loading modules and rebooting, and whatever this process lacks.
func capabilities() []string {
	var names []string
	for name, number := range map[string]uintptr{
		"CHOWN": unix.CAP_CHOWN, "DAC_OVERRIDE": unix.CAP_DAC_OVERRIDE, "DAC_READ_SEARCH": unix.CAP_DAC_READ_SEARCH,
		"FOWNER": unix.CAP_FOWNER, "FSETID": unix.CAP_FSETID, "KILL": unix.CAP_KILL, "SETGID": unix.CAP_SETGID,
		"SETUID": unix.CAP_SETUID, "SETPCAP": unix.CAP_SETPCAP, "NET_BIND_SERVICE": unix.CAP_NET_BIND_SERVICE,
		"NET_ADMIN": unix.CAP_NET_ADMIN, "NET_RAW": unix.CAP_NET_RAW, "IPC_LOCK": unix.CAP_IPC_LOCK,
		"IPC_OWNER": unix.CAP_IPC_OWNER, "SYS_CHROOT": unix.CAP_SYS_CHROOT, "SYS_PTRACE": unix.CAP_SYS_PTRACE,
		"SYS_ADMIN": unix.CAP_SYS_ADMIN, "SYS_NICE": unix.CAP_SYS_NICE, "SYS_RESOURCE": unix.CAP_SYS_RESOURCE,
		"MKNOD": unix.CAP_MKNOD, "AUDIT_WRITE": unix.CAP_AUDIT_WRITE, "SETFCAP": unix.CAP_SETFCAP,
		"SYSLOG": unix.CAP_SYSLOG, "BPF": unix.CAP_BPF, "PERFMON": unix.CAP_PERFMON,
	} {
		if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, number, 0, 0, 0); held == 1 {
			names = append(names, "CAP_"+name)
		}
	}
	return names
}

// spec writes the host's private /proc files, and describes its container.
func (h host) spec() (*specs.Spec, error) {
	for name, content := range privateProcFiles() {
		file := h.path("proc", name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return nil, err
		}
		if err := errors.Join(os.WriteFile(file, []byte(content+"\n"), 0o644), os.Chmod(file, 0o644)); err != nil {
			return nil, err
		}
	}
	// Under v1 the host stays inside the caller's limits. Under v2 it goes to
	// the top, as the caller's slice need not pass on the controllers that a kubelet wants.
	cgroup := h.cgroup()
	if isFileSystem(cgroupRoot, unix.CGROUP2_SUPER_MAGIC) {
		cgroup = "/" + cgroup
	}
	caps := capabilities()
	return &specs.Spec{
		Version:  "1.0.2",
		Hostname: h.name(),
		Root:     &specs.Root{Path: "rootfs"},
		Process: &specs.Process{
			Cwd:          "/",
			Args:         []string{"/bin/sh", "-ec", initScript},
			Env:          []string{"container=lab", hostPath},
			Capabilities: &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"newinstance", "ptmxmode=0666", "mode=0620"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm"},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"ro"}},
			{Destination: cgroupRoot, Type: "cgroup", Source: "cgroup", Options: []string{"rw"}},
			{Destination: "/run", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
			{Destination: "/run/lab", Type: "bind", Source: h.path("proc"), Options: []string{"bind"}},
			{Destination: "/var", Type: "bind", Source: h.path("var"), Options: []string{"bind"}},
		},
		Linux: &specs.Linux{
			CgroupsPath: cgroup,
			Devices:     []specs.LinuxDevice{{Path: "/dev/kmsg", Type: "c", Major: 1, Minor: 11, FileMode: new(fs.FileMode(0o644))}},
			Resources:   &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}},
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
				{Type: specs.CgroupNamespace}, {Type: specs.NetworkNamespace, Path: string(h.space())},
			},
		},
	}, nil
}
