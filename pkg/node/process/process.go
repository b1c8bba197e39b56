// Package process runs commands on the host, alike for a root login and for sudo.
package process

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"slipway/pkg/node"
)

// Path is root's PATH, whatever sudo made of it.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/snap/bin"

// NotStarted is the status of a command that could not start, as in a shell.
const NotStarted = 127

// Environment is the helper's own as root would have it, with extra laid over it.
func Environment(extra []string) []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SUDO_") })
	env = append(env, "PATH="+Path)
	if self, err := user.Current(); err == nil {
		env = append(env, "HOME="+self.HomeDir, "USER="+self.Username, "LOGNAME="+self.Username)
	}
	return append(env, extra...)
}

// Lookup returns the value that a command would see.
func Lookup(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

// Find returns the path of a program on searchPath, or nothing.
func Find(program, searchPath string) string {
	for _, dir := range filepath.SplitList(searchPath) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

// Status runs a command in a session of its own, which is killed with ctx, and returns its exit status.
func Status(ctx context.Context, command node.Command, stdout, stderr *os.File) int {
	cmd, err := prepare(ctx, command)
	if err == nil {
		cmd.Stdout, cmd.Stderr = stdout, stderr
		err = cmd.Start()
	}
	if err != nil {
		fmt.Fprintln(stderr, err)
		return NotStarted
	}
	_ = cmd.Wait() // the status says it all
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return cmd.ProcessState.ExitCode()
}

func prepare(ctx context.Context, command node.Command) (*exec.Cmd, error) {
	if len(command.Argv) == 0 {
		return nil, errors.New("the command is empty")
	}
	env, program := Environment(command.Env), command.Argv[0]
	if !strings.Contains(program, "/") {
		if program = Find(program, Lookup(env, "PATH")); program == "" {
			return nil, fmt.Errorf("%s: command not found", command.Argv[0])
		}
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Args, cmd.Dir = command.Argv, "/"
	if home := Lookup(env, "HOME"); command.Dir != "" || isDir(home) {
		cmd.Dir = cmp.Or(command.Dir, home)
	}
	if !isDir(cmd.Dir) {
		return nil, fmt.Errorf("%s: no such folder", cmd.Dir)
	}
	cmd.Env = slices.Concat(env, []string{"PWD=" + cmd.Dir})
	if len(command.Stdin) > 0 {
		cmd.Stdin = bytes.NewReader(command.Stdin)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
