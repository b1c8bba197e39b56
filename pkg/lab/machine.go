package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// inotifyPerHost is how many inotify instances the systemd of an idle host holds as root.
	inotifyPerHost = 5
)

// checkMachine says what this machine lacks for a lab, before anything is made.
func checkMachine(s *state) error {
	programs := []string{"runc", "nsenter"}
	if _, err := os.Stat(s.basePath()); err != nil {
		programs = append(programs, "mmdebstrap")
	}
	if s.Options.Internet {
		programs = append(programs, "slirp4netns")
	}
	if err := needPrograms(programs...); err != nil {
		return err
	}
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_instances")
	if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && limit < inotifyPerHost*s.Hosts {
		return fmt.Errorf("%d hosts need more inotify instances than this machine's %d, and a lab changes no kernel setting: run sysctl -w fs.inotify.max_user_instances=8192", s.Hosts, limit)
	}
	return nil
}

func needPrograms(programs ...string) error {
	var missing []string
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, strings.NewReplacer("nsenter", "util-linux", "ssh", "openssh-client").Replace(program))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("the lab needs programs that this machine lacks: run apt-get install %s", strings.Join(missing, " "))
	}
	return nil
}

// run runs a program, and gives the end of its output if it fails.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, lastLines(output))
	}
	return nil
}

func lastLines(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}

// realPath resolves the links in a path whose end may not exist yet: the mount table holds only real paths.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		resolved, err = realPath(filepath.Dir(path))
		resolved = filepath.Join(resolved, filepath.Base(path))
	}
	return resolved, err
}

func unmountBelow(dir string) error {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	if err != nil {
		return err
	}
	for _, mount := range slices.Backward(mounts) {
		if err := unix.Unmount(mount.Mountpoint, unix.MNT_DETACH); err != nil {
			return fmt.Errorf("unmounting %s: %w", mount.Mountpoint, err)
		}
	}
	return nil
}

// removeTree removes a folder without following a mount in it.
func removeTree(dir string) error {
	if err := unmountBelow(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

func isFileSystem(path string, magic int64) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == magic
}

// removeCgroups kills what runs in the cgroups whose name matches pattern, in every hierarchy, and removes them.
func removeCgroups(pattern string) error {
	var found []string
	walkCgroups(cgroupRoot, func(dir string) bool {
		if ours, _ := filepath.Match(pattern, filepath.Base(dir)); ours {
			found = append(found, dir)
		}
		return !strings.HasPrefix(filepath.Base(dir), cgroupFamily)
	})
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err := poll(ctx, func() (bool, error) {
		var all []string
		for _, top := range found {
			walkCgroups(top, func(dir string) bool {
				all = append(all, dir)
				killMembers(dir)
				return true
			})
		}
		for _, dir := range slices.Backward(all) {
			_ = unix.Rmdir(dir) // busy until its processes are gone: the next round tries again
		}
		found = slices.DeleteFunc(found, func(dir string) bool { return unix.Access(dir, unix.F_OK) != nil })
		return len(found) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("processes in %s do not end: %w", found[0], err)
	}
	return nil
}

// walkCgroups visits dir and, where visit says so, what is below. Cgroups come and go meanwhile, so errors mean nothing.
func walkCgroups(dir string, visit func(dir string) bool) {
	var stat unix.Stat_t
	// A folder with two links has no subfolders, which saves listing its many files.
	if unix.Stat(dir, &stat) != nil || !visit(dir) || stat.Nlink == 2 {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			walkCgroups(filepath.Join(dir, entry.Name()), visit)
		}
	}
}

func killMembers(cgroup string) {
	members, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs"))
	for member := range strings.FieldsSeq(string(members)) {
		if pid, _ := strconv.Atoi(member); pid > 1 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	// Under cgroup v1 a frozen process dies only once it is thawed.
	if freezer, err := os.OpenFile(filepath.Join(cgroup, "freezer.state"), os.O_WRONLY, 0); err == nil {
		_, _ = freezer.WriteString("THAWED")
		_ = freezer.Close()
	}
}

func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}
