package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ensureGateway joins slirp4netns to the switch. It turns the lab's packets into
// ordinary connections of this machine, which so needs no forwarding and no firewall rule.
func (l *Lab) ensureGateway(s *state) error {
	if !s.Options.Internet || l.gatewayPID() != 0 {
		return nil
	}
	log, err := os.Create(l.path("gateway.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	ready, signal, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()

	cmd := exec.Command("slirp4netns", "--disable-host-loopback", "--ready-fd=3", "--netns-type=path",
		fmt.Sprintf("--cidr=%s/24", address{s.Subnet, 0}.ipv4()), string(l.switchSpace()), "uplink")
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = "/", log, []*os.File{signal}, &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	_ = signal.Close()
	if err != nil {
		return err
	}
	go cmd.Wait() //nolint:errcheck // it only ever ends by being killed
	if err := os.WriteFile(l.path("gateway.pid"), []byte(strconv.Itoa(cmd.Process.Pid)), 0o600); err != nil {
		return err
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("slirp4netns did not start:\n%s", lastLines(output))
	}
	return l.switchSpace().do(func() error { return attach("uplink", s.Subnet, s.Options.Rate) })
}

// gatewayPID returns the process of this lab's gateway, or 0. The recorded number may be another's by now.
func (l *Lab) gatewayPID() int {
	text, _ := os.ReadFile(l.path("gateway.pid"))
	pid, _ := strconv.Atoi(string(text))
	args, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "cmdline"))
	if !slices.Contains(strings.Split(string(args), "\x00"), string(l.switchSpace())) {
		return 0
	}
	return pid
}

func (l *Lab) stopGateway() error {
	if pid := l.gatewayPID(); pid != 0 {
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			return err
		}
	}
	return os.RemoveAll(l.path("gateway.pid"))
}
