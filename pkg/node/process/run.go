package process

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"slipway/pkg/node"
)

// Run streams a command's output, and returns a *node.ExitError if it fails.
func Run(ctx context.Context, command node.Command, stdout, stderr io.Writer) error {
	var end node.Tail
	out, finishOut, err := pipeTo(io.MultiWriter(&end, stdout))
	if err != nil {
		return err
	}
	errOut, finishErr, err := pipeTo(io.MultiWriter(&end, stderr))
	if err != nil {
		return errors.Join(err, finishOut())
	}
	code := Status(ctx, command, out, errOut)
	err = errors.Join(finishOut(), finishErr())
	if code != 0 {
		return &node.ExitError{Argv: command.Argv, Code: code, Output: end.String()}
	}
	return err
}

// pipeTo copies a pipe to w. Once the command has exited, finish delivers all that it wrote, however slow
// w is, but does not wait for a daemon that it left behind. exec.Cmd's WaitDelay can do only one of the two.
func pipeTo(w io.Writer) (_ *os.File, finish func() error, _ error) {
	from, to, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	capacity, err := unix.FcntlInt(to.Fd(), unix.F_GETPIPE_SZ, 0)
	if err != nil {
		return nil, nil, errors.Join(err, from.Close(), to.Close())
	}
	copied := make(chan error, 1)
	go func() {
		defer from.Close()
		_, err := io.Copy(w, from)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = drain(w, from, capacity)
		}
		copied <- err
	}()
	return to, func() error {
		closed := to.Close()
		_ = from.SetReadDeadline(time.Now()) // fails if the copy has already ended
		return errors.Join(closed, <-copied)
	}, nil
}

// drain copies what the pipe holds now.
func drain(w io.Writer, pipe *os.File, capacity int) error {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	rest, n := make([]byte, capacity), 0
	if err := raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), rest) }); err != nil || n <= 0 {
		return err
	}
	_, err = w.Write(rest[:n])
	return err
}

// Output runs one of the system's programs for the helper's own use.
func Output(ctx context.Context, argv ...string) (string, error) {
	var stdout bytes.Buffer
	err := Run(ctx, node.Command{Argv: argv}, &stdout, io.Discard)
	return stdout.String(), err
}

// Await asks ready until it is true, often at first.
func Await(ctx context.Context, ready func() bool) error {
	for pause := 2 * time.Millisecond; !ready(); pause = min(2*pause, 25*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
