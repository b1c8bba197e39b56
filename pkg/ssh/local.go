package ssh

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"sync"
)

const thisMachine = "this machine"

// StartLocal is Start for this machine, without SSH. Only the login's passwords matter, for sudo.
func (d *Dialer) StartLocal(ctx context.Context, login Login) (io.ReadWriteCloser, error) {
	return d.runLocal(ctx, login, d.serveScript())
}

// RemoveLocalHelper is RemoveHelper for this machine.
func (d *Dialer) RemoveLocalHelper(ctx context.Context, login Login) error {
	return finish(d.runLocal(ctx, login, removeScript))
}

func (d *Dialer) runLocal(ctx context.Context, login Login, script string) (io.ReadWriteCloser, error) {
	cmd := exec.Command("/bin/sh", "-c", fold(elevateScript), "sh", fold(script))
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr, cmd.Start()); err != nil {
		return nil, &Error{thisMachine, HelperFailed, err}
	}
	p := &process{stdin: stdin, stdout: bufio.NewReader(stdout), stderr: stderr}
	p.wait = sync.OnceValue(func() error {
		_ = cmd.Wait()
		return &exitError{cmd.ProcessState.ExitCode()}
	})
	// A user cannot signal root's process: as over SSH, the end of its input ends it.
	p.stop = func() {
		_ = stdin.Close()
		_ = stdout.Close()
		go func() { _ = p.wait() }()
	}
	user := localUser()
	root := &elevation{dialer: d, login: login, user: user, name: user, script: script}
	if err := root.converse(ctx, p); err != nil {
		return nil, cmp.Or(ctx.Err(), onHost(thisMachine, err))
	}
	return p, nil
}
