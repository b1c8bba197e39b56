package lab

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"slipway/pkg/tree"
)

const (
	baseSuite    = "bookworm"
	basePackages = "systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,iptables,nftables,conntrack,socat,ethtool," +
		"kmod,procps,curl,ca-certificates,libseccomp2,gawk,lsof,tzdata"
	// baseSetup runs inside the new file system. The masked units would act on the shared kernel, or wait for hardware.
	baseSetup = `
useradd --create-home --shell /bin/bash ops
systemctl --quiet mask systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-modules-load.service \
	systemd-pstore.service getty.target console-getty.service sys-kernel-debug.mount sys-kernel-tracing.mount \
	sys-kernel-config.mount apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service
printf '[Journal]\nReadKMsg=no\n' >/etc/systemd/journald.conf
rm -f /etc/ssh/ssh_host_* /etc/machine-id /var/lib/dbus/machine-id /etc/resolv.conf /etc/hostname
`
	// extraSetup leaves the services of further packages for the user to start, on the hosts that need them.
	extraSetup = `find /etc/systemd/system/multi-user.target.wants -type l ! -name 'ssh.*' -delete
`
)

// recipe is what a lab's Debian is made from.
func (s *state) recipe() (packages, setup string) {
	if s.Options.Packages == "" {
		return basePackages, baseSetup
	}
	return basePackages + "," + s.Options.Packages, baseSetup + extraSetup
}

// basePath is where the hosts' shared file system is: the one that a lab
// recorded, or else the one for today's recipe. It is shared by the whole
// machine, since it takes long to make and a lab is often given a new home.
func (s *state) basePath() string {
	packages, setup := s.recipe()
	cache := cmp.Or(os.Getenv("SLIPWAY_LAB_CACHE"), "/var/cache/slipway-lab")
	return cmp.Or(s.Base, filepath.Join(cache, baseSuite+"-"+string(tree.Sum([]byte(packages + setup))[:12])))
}

func (s *state) ensureBase(ctx context.Context, progress io.Writer) (string, error) {
	base, err := realPath(s.basePath())
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(base); err == nil {
		return base, nil
	}
	_, _ = fmt.Fprintf(progress, "Installing Debian for the lab's hosts in %s, once (about a minute)\n", base)
	return base, withLock(ctx, base+".lock", func() error {
		if _, err := os.Stat(base); err == nil { // made while this waited
			return nil
		}
		partial := base + ".partial"
		if err := removeTree(partial); err != nil {
			return err
		}
		packages, setup := s.recipe()
		args := []string{"--mode=root", "--variant=minbase", "--include=" + packages, baseSuite, partial}
		if mirror := os.Getenv("SLIPWAY_LAB_MIRROR"); mirror != "" {
			args = append(args, mirror)
		}
		bootstrap := exec.CommandContext(ctx, "mmdebstrap", args...)
		bootstrap.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
		bootstrap.Cancel = func() error { return syscall.Kill(-bootstrap.Process.Pid, syscall.SIGTERM) }
		if err := run(bootstrap); err != nil {
			return fmt.Errorf("installing Debian, which needs the package debian-archive-keyring and a mirror (SLIPWAY_LAB_MIRROR names another): %w", err)
		}
		if err := run(inRoot(ctx, partial, "/bin/sh", "-ec", setup)); err != nil {
			return err
		}
		return os.Rename(partial, base)
	})
}

func inRoot(ctx context.Context, root, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{hostPath}, &syscall.SysProcAttr{Chroot: root}
	return cmd
}
