package image

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"go.podman.io/buildah"
	"go.podman.io/storage/pkg/homedir"
	"go.podman.io/storage/pkg/unshare"
)

// Reexec does the work of the child processes that the store and buildah start, and then exits.
// In any other process it only quiets their log. main and TestMain must call it first.
func Reexec() {
	level, err := logrus.ParseLevel(os.Getenv("BUILDAH_LOG_LEVEL"))
	if err != nil {
		level = logrus.WarnLevel
	}
	logrus.SetLevel(level)

	if os.Args[0] == mounterProcess {
		if err := serveMounter(os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	if buildah.InitReexec() {
		os.Exit(0)
	}
}

// canMount is false for ordinary users, and for root in a container without privileges.
func canMount() bool {
	able, err := unshare.HasCapSysAdmin()
	return err == nil && able
}

// enterNamespace runs this program again where it can mount, and exits as that run does.
func enterNamespace() error {
	if canMount() {
		return nil
	}
	if os.Getenv(unshare.UsernsEnvName) != "" {
		return errors.New(namespaceAdvice)
	}
	cmd, err := startInNamespace(os.Args, os.Stdin, os.Stdout, syscall.SIGKILL)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received)
		}
	}()
	if err := cmd.Wait(); err != nil {
		os.Exit(max(cmd.ProcessState.ExitCode(), 1))
	}
	os.Exit(0)
	return nil
}

const namespaceAdvice = "the image store needs root or a user namespace, and this machine allows neither: use sudo"

// startInNamespace starts this program as root of a new user and mount namespace.
func startInNamespace(args []string, stdin, stdout *os.File, ifOrphaned syscall.Signal) (*unshare.Cmd, error) {
	cmd := unshare.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: ifOrphaned}
	cmd.UnshareFlags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS
	if os.Geteuid() != 0 { // root keeps every ID as it is
		// Without this, the new root would look for logins in the real root's folder.
		runtimeDir, err := homedir.GetRuntimeDir()
		if err != nil {
			return nil, err
		}
		cmd.Env = append(os.Environ(), "XDG_RUNTIME_DIR="+runtimeDir)
		uids, gids := subordinateIDs()
		cmd.UidMappings, cmd.GidMappings = rootAnd(os.Geteuid(), uids), rootAnd(os.Getegid(), gids)
		cmd.UseNewuidmap, cmd.UseNewgidmap = len(uids) > 0, len(gids) > 0
	}
	cmd.GidMappingsEnableSetgroups = len(cmd.GidMappings) != 1
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%s: %w", namespaceAdvice, err)
	}
	return cmd, nil
}

// subordinateIDs are the user's ranges in /etc/subuid and /etc/subgid, if newuidmap is there to map them.
func subordinateIDs() (uids, gids []specs.LinuxIDMapping) {
	me, err := user.Current()
	if err != nil {
		return nil, nil
	}
	if _, err := exec.LookPath("newuidmap"); err != nil {
		return nil, nil
	}
	uids, gids, _ = unshare.GetSubIDMappings(me.Username, me.Username) // having none is no fault
	return uids, gids
}

// rootAnd maps self to root and the ranges after it, as podman does.
func rootAnd(self int, ranges []specs.LinuxIDMapping) []specs.LinuxIDMapping {
	mappings := slices.Insert(ranges, 0, specs.LinuxIDMapping{HostID: uint32(self), Size: 1})
	var next uint32
	for i := range mappings {
		mappings[i].ContainerID = next
		next += mappings[i].Size
	}
	return mappings
}
