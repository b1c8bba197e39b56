package node

import (
	"net/netip"
	"time"

	"slipway/pkg/tree"
)

// Query names the facts that depend on what the caller cares about.
type Query struct {
	// Disks are paths, which need not exist yet.
	Disks    []string `json:"disks,omitempty"`
	Programs []string `json:"programs,omitempty"`
	Units    []string `json:"units,omitempty"`
	Files    []string `json:"files,omitempty"`
	// Features are kernel modules to look for, besides overlay, br_netfilter and nf_conntrack.
	Features []string `json:"features,omitempty"`
}

// Facts describe a host.
type Facts struct {
	MachineID string `json:"machineID"`
	BootID    string `json:"bootID"`
	Hostname  string `json:"hostname"`
	// Arch is spelled as in Go and OCI: amd64, arm64.
	Arch    string `json:"arch"`
	OS      OS     `json:"os"`
	Kernel  string `json:"kernel"`
	Systemd bool   `json:"systemd"`
	CPUs    int    `json:"cpus"`
	// Memory and Swap are in bytes.
	Memory        int64    `json:"memory"`
	Swap          int64    `json:"swap"`
	CgroupVersion int      `json:"cgroupVersion"`
	Controllers   []string `json:"controllers"`
	// Features says of each kernel module whether it is loaded, built in or loadable.
	Features map[string]bool `json:"features"`
	// ConntrackWritable is false where kube-proxy cannot set nf_conntrack_max, as in a container.
	ConntrackWritable bool `json:"conntrackWritable"`
	// Clock is the host's time. Skew is how far it is ahead of the operator's, beyond what delay explains.
	Clock time.Time     `json:"clock"`
	Skew  time.Duration `json:"skew"`

	Interfaces []Interface `json:"interfaces"`
	// DefaultRoute4 and DefaultRoute6 are interface names, or empty.
	DefaultRoute4  string `json:"defaultRoute4,omitempty"`
	DefaultRoute6  string `json:"defaultRoute6,omitempty"`
	ListeningPorts []int  `json:"listeningPorts"`

	Disks map[string]Disk `json:"disks,omitempty"`
	// Programs has the path of each asked program that was found.
	Programs map[string]string `json:"programs,omitempty"`
	Units    map[string]Unit   `json:"units,omitempty"`
	// Files has the digest of each asked file that exists; for a folder it is empty.
	Files map[string]tree.Digest `json:"files,omitempty"`
	// RuntimeSigns and ClusterSigns are paths that show a container runtime or a Kubernetes node, ours or not.
	RuntimeSigns []string `json:"runtimeSigns,omitempty"`
	ClusterSigns []string `json:"clusterSigns,omitempty"`
	// User is who logged in, before sudo.
	User User `json:"user"`

	Claim   *Claim     `json:"claim,omitempty"`
	Journal []JobEntry `json:"journal,omitempty"`
	// Placed has the tree digest of each placed folder. It is empty for one whose placing was
	// interrupted, or was followed by a reboot with no Flush between.
	Placed map[string]tree.Digest `json:"placed,omitempty"`
	// Lock is the holder of the lock, which may be the caller.
	Lock *Holder `json:"lock,omitempty"`
}

// Job finds a job in the journal. The zero entry means that it never ran.
func (f *Facts) Job(name string) JobEntry {
	for _, entry := range f.Journal {
		if entry.Name == name {
			return entry
		}
	}
	return JobEntry{}
}

// OS is from /etc/os-release.
type OS struct {
	ID      string   `json:"id"`
	Like    []string `json:"like,omitempty"`
	Version string   `json:"version"`
	Name    string   `json:"name"`
}

// Interface is a network interface other than loopback. Link-local addresses are left out.
type Interface struct {
	Name      string         `json:"name"`
	Up        bool           `json:"up"`
	Addresses []netip.Prefix `json:"addresses"`
}

// Disk is the file system that holds a path. Paths with the same Device share its space.
type Disk struct {
	Device uint64 `json:"device"`
	Free   int64  `json:"free"`
	Total  int64  `json:"total"`
}

// Unit is the state of a systemd unit.
type Unit struct {
	Exists  bool `json:"exists"`
	Active  bool `json:"active"`
	Enabled bool `json:"enabled"`
}

// User is an account on a host.
type User struct {
	Name string `json:"name"`
	Home string `json:"home"`
	Owner
}

// Owner is who owns a file. The zero value is root.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

// Runtime is a host's running container runtime.
type Runtime struct {
	// Name is containerd, cri-o or cri-dockerd.
	Name string `json:"name"`
	// Socket is a URL, such as unix:///run/containerd/containerd.sock.
	Socket string `json:"socket"`
	// CgroupDriver is systemd or cgroupfs.
	CgroupDriver string `json:"cgroupDriver"`
}
