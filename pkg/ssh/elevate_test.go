package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestSudoGivesWhatRootGets(t *testing.T) {
	for _, defaults := range []string{"lecture=always", "requiretty", "use_pty", "requiretty,use_pty,lecture=always,pwfeedback",
		"log_input,log_output", "umask=0077,!env_reset,!secure_path"} {
		t.Run(defaults, func(t *testing.T) {
			s := readyHost(t, "MaxSessions 1\nBanner /etc/passwd")
			for _, rule := range []string{passwordless, "ops ALL=(ALL) ALL"} {
				addUser(t, "Defaults "+defaults+"\n"+rule)
				sh(t, `echo 'umask 077; seq 3000; printf "<b>no newline"; echo warning >&2' >/home/ops/.bashrc`)
				d, login := newDialer(t), Login{User: "ops", SudoPasswd: secret}
				works(t, d, s.address, login)
				works(t, d, s.address, login)
				equal(t, "removal", d.RemoveHelper(t.Context(), s.address, login), nil)
				equal(t, "caches left", len(cached(t)), 0)
			}
		})
	}
}

func TestSudoRefusals(t *testing.T) {
	s := readyHost(t, "")
	addUser(t, "ops ALL=(ALL) ALL")
	fails(t, newDialer(t), s.address, Login{User: "ops"}, SudoRefused, "wants the password of ops", "sudoPasswd")
	fails(t, newDialer(t), s.address, Login{User: "ops", SudoPasswd: "wrong"}, SudoRefused, "refused the password")
	d := newDialer(t)
	asked := typing(d, "typo", secret)
	works(t, d, s.address, Login{User: "ops"})
	works(t, d, s.address, Login{User: "ops"})
	equal(t, "questions", len(*asked), 2)

	login := Login{User: "ops", Passwd: secret}
	addUser(t, "ops ALL=(ALL) /bin/true")
	fails(t, newDialer(t), s.address, login, SudoRefused, "not allowed to execute")
	addUser(t, "Defaults requiretty\n"+passwordless)
	s.restart("PermitTTY no")
	fails(t, newDialer(t), s.address, login, SudoRefused, "must have a tty")
	sh(t, "usermod -s /usr/sbin/nologin ops")
	fails(t, newDialer(t), s.address, login, LoginRefused, "not available")
}

func TestPasswordIsInNoProcessList(t *testing.T) {
	operator(t)
	addUser(t, "ops ALL=(ALL) ALL")
	s := newSSHD(t, "")
	stream, err := newDialer(t).Start(t.Context(), s.address, Login{User: "ops", Passwd: secret})
	seen := sh(t, `cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ "$1/log" 2>/dev/null || true`, s.dir)
	equal(t, "sudo is listed", strings.Contains(seen, "sudo\x00-H"), true)
	equal(t, "the password is listed", strings.Contains(seen, secret[:4]), false)
	equal(t, "error", exercise(stream, err), nil)
}

func TestLoginShells(t *testing.T) {
	for _, name := range []string{"dash", "tcsh", "fish", "zsh"} {
		t.Run(name, func(t *testing.T) {
			s := readyHost(t, "")
			shell, err := exec.LookPath(name)
			if err != nil {
				t.Skip(name + " is not installed")
			}
			addUser(t, "ops ALL=(ALL) ALL")
			sh(t, `usermod -s "$1" ops`, shell)
			works(t, newDialer(t), s.address, Login{User: "ops", SudoPasswd: secret})
		})
	}
}

func TestScriptsSurviveAnyShellsQuotes(t *testing.T) {
	for _, script := range []string{elevateScript, removeScript, newDialer(t).serveScript()} {
		if at := strings.IndexAny(fold(script), "'\\!\n"); at >= 0 {
			t.Errorf("csh or fish would change %q", fold(script)[at:])
		}
	}
}

func TestHelperIsSentOnlyWhenMissing(t *testing.T) {
	s := readyHost(t, "")
	list := func() string { return sh(t, "stat -c '%i %a %U' /run/slipway-helper/*") }
	works(t, newDialer(t), s.address, Login{})
	first := list()
	works(t, newDialer(t), s.address, Login{})
	equal(t, "the cache", list(), first)
	equal(t, "sessions", s.logged("Starting session"), 2)
	if !strings.HasSuffix(first, " 700 root") {
		t.Errorf("the helper is not root's alone: %s", first)
	}

	d := newDialer(t)
	d.Helper = helperOf("#!/bin/sh\necho out of cheese >&2; exit 3")
	stream, err := d.Start(t.Context(), s.address, Login{})
	if err == nil {
		_, err = io.ReadAll(stream)
	}
	equal(t, "another helper's end", fmt.Sprint(err), "the helper ended with exit status 3: out of cheese")
}

func TestWhereTheHelperIsKept(t *testing.T) {
	for name, change := range map[string][2]string{
		"noexec":         {"for d in /run /home; do mount -o remount,noexec $d; done", "for d in /run /home; do mount -o remount,exec $d; done"},
		"world-writable": {"chmod 1777 /run", "chmod 755 /run"},
		"another's":      {"chown -R ops /run/slipway-helper", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := readyHost(t, "")
			addUser(t, passwordless)
			works(t, newDialer(t), s.address, Login{})
			sh(t, `for helper in /run/slipway-helper/*; do echo 'echo planted' >$helper; done; `+change[0])
			t.Cleanup(func() { sh(t, change[1]) })
			works(t, newDialer(t), s.address, Login{User: "ops"})
			equal(t, "caches", fmt.Sprint(cached(t)), "[/run /var/lib]")
		})
	}
}

func TestHostWithoutGzip(t *testing.T) {
	s := readyHost(t, "")
	// Only a folder laid over /usr/bin can make a file in it vanish.
	sh(t, `mkdir "$1/u" "$1/w"; mount -t overlay -o "lowerdir=/usr/bin,upperdir=$1/u,workdir=$1/w" overlay /usr/bin; rm /usr/bin/gzip`, s.dir)
	t.Cleanup(func() { sh(t, "umount -l /usr/bin") })
	works(t, newDialer(t), s.address, Login{})
}

func TestBrokenHelperLeavesNothing(t *testing.T) {
	s := readyHost(t, "")
	d := newDialer(t)
	d.Helper = func(arch string) ([]byte, error) {
		whole, err := helperOf(standIn)(arch)
		return whole[:len(whole)-10], err
	}
	fails(t, d, s.address, Login{}, HelperFailed, "gzip")
	equal(t, "caches left", len(cached(t)), 0)
	d.Helper = func(string) ([]byte, error) { return nil, errors.New("run make build") }
	fails(t, d, s.address, Login{}, HelperFailed, "run make build")
}

// localEnv makes the test binary start the stand-in on its own machine, and nothing else.
const localEnv = "SLIPWAY_SSH_TEST_LOCAL"

func runLocalStandIn() {
	d, login := &Dialer{Helper: helperOf(standIn)}, Login{PasswdEnv: localEnv}
	ctx := context.Background()
	fmt.Print(errors.Join(exercise(d.StartLocal(ctx, login)), d.RemoveLocalHelper(ctx, login)))
	os.Exit(0)
}

func TestLocal(t *testing.T) {
	operator(t)
	addUser(t, "ops ALL=(ALL) ALL")
	t.Setenv(localEnv, secret)
	sh(t, "install -m 755 /proc/1/exe /home/ops/test")
	equal(t, "as root", sh(t, "HOME=/root /home/ops/test"), "<nil>")
	equal(t, "with sudo", sh(t, "setpriv --reuid ops --regid ops --init-groups /home/ops/test"), "<nil>")
	equal(t, "caches left", len(cached(t)), 0)
}
