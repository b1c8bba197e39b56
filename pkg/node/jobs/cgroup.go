package jobs

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"slipway/pkg/node/disk"
)

// loginCgroup matches the cgroups that systemd may empty when an SSH connection ends: a session's
// scope under KillUserProcesses, or the service of an sshd that is started for each connection.
var loginCgroup = regexp.MustCompile(`(?m)/(session-[^/]*\.scope|sshd?@[^/]*\.service)$`)

// cgroupFolders are the places for jobs in the hierarchies by which systemd tracks processes: unified, hybrid and legacy.
func cgroupFolders() (folders []string) {
	for _, top := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"} {
		if disk.Exists(filepath.Join(top, "cgroup.procs")) {
			folders = append(folders, filepath.Join(top, "slipway-jobs"))
		}
	}
	return folders
}

// leaveLoginCgroup moves the helper, and so the jobs that it starts. One move costs far less than a
// transient unit for each job. Should it fail, a job that is killed with the login reads as interrupted.
func leaveLoginCgroup() {
	if own, _ := os.ReadFile("/proc/self/cgroup"); !loginCgroup.Match(own) {
		return
	}
	for _, folder := range cgroupFolders() {
		if os.MkdirAll(folder, 0o755) == nil {
			_ = os.WriteFile(filepath.Join(folder, "cgroup.procs"), []byte(strconv.Itoa(os.Getpid())), 0)
		}
	}
}
