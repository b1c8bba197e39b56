package undo

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"slipway/pkg/node/disk"
	"slipway/pkg/node/ledger"
)

// nodePaths are where Kubernetes and pod networks keep their files.
func nodePaths() []string {
	return []string{
		"/etc/kubernetes", "/var/lib/kubelet", "/var/lib/etcd", "/var/lib/dockershim", "/run/kubernetes", "/usr/libexec/kubernetes",
		"/var/log/pods", "/var/log/containers", "/var/log/kubernetes",
		"/etc/cni", "/opt/cni", "/var/lib/cni", "/run/cni",
		"/var/lib/kube-router", "/run/flannel", "/var/lib/calico", "/run/calico", "/var/log/calico", "/run/nodeagent", "/run/cilium",
		"/etc/sysctl.d/99-zzz-override_cilium.conf",
	}
}

// runtimePaths count only if they did not exist at all: a runtime that was there keeps whatever it has stored since.
func runtimePaths() []string {
	return []string{"/var/lib/containerd", "/run/containerd", "/opt/containerd", "/etc/containerd", "/run/nri", "/var/lib/nerdctl"}
}

// listingBudget bounds the entries that are remembered below one path.
const listingBudget = 5000

// listing is what was at a path; nil is nothing. All that is in a folder that was not Listed is kept.
type listing struct {
	Listed  bool                `json:"listed,omitempty"`
	Entries map[string]*listing `json:"entries,omitempty"`
	// Folder is where the path led, for the top of a listing.
	Folder string `json:"folder,omitempty"`
}

// list follows a link at path itself, as from /var/lib/kubelet to a larger disk, but none below.
func list(path string) (*listing, error) {
	if !disk.Exists(path) {
		return nil, nil
	}
	top := new(listing)
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return top, disk.IgnoreMissing(err)
	}
	var err error
	if top.Folder, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	type folder struct {
		path string
		*listing
	}
	budget := listingBudget
	for queue := []folder{{top.Folder, top}}; len(queue) > 0; queue = queue[1:] {
		entries, err := os.ReadDir(queue[0].path)
		if budget -= len(entries); err != nil || budget < 0 || slices.ContainsFunc(entries, unnameable) {
			continue
		}
		queue[0].Listed, queue[0].Entries = true, map[string]*listing{}
		for _, entry := range entries {
			found := new(listing)
			if queue[0].Entries[entry.Name()] = found; entry.IsDir() {
				queue = append(queue, folder{filepath.Join(queue[0].path, entry.Name()), found})
			}
		}
	}
	return top, nil
}

// unnameable entries would not survive JSON, and then be taken for new ones.
func unnameable(entry os.DirEntry) bool { return !utf8.ValidString(entry.Name()) }

// removeNew removes what is at path and was not in the baseline. It enters only those mounts that were there before.
func (b baseline) removeNew(path string) error {
	before := b.Paths[path]
	if before == nil {
		return disk.RemoveTree(path)
	}
	mounts, err := disk.MountPoints()
	if err != nil {
		return err
	}
	newMounts := slices.DeleteFunc(slices.Clone(mounts), func(mount string) bool {
		return mount == before.Folder && slices.Contains(b.Mounts, mount)
	})
	return before.prune(before.Folder, newMounts)
}

func (l *listing) prune(dir string, mounts []string) error {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() || !l.Listed || slices.Contains(mounts, dir) {
		return disk.IgnoreMissing(err)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if before := l.Entries[entry.Name()]; before != nil {
			err = errors.Join(err, before.prune(path, mounts))
		} else if !strings.HasSuffix(path, ledger.AsideSuffix) {
			err = errors.Join(err, disk.RemoveTree(path))
		}
	}
	return err
}
