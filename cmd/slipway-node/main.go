// Command slipway-node is the helper that Slipway runs on each host.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"slipway/pkg/node/disk"
	"slipway/pkg/node/jobs"
	"slipway/pkg/node/server"
	"slipway/pkg/proxy"
	"slipway/pkg/renew"
)

func main() {
	name := filepath.Base(os.Args[0])
	status, err := run(name, os.Args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		status = 1
	}
	os.Exit(status)
}

func run(name string, args []string) (int, error) {
	syscall.Umask(0o022)
	debug.SetMemoryLimit(32 << 20)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	switch {
	case slices.Contains(jobs.CallbackNames(), name):
		return jobs.CallBack(ctx, append([]string{name}, args...))
	case slices.Equal(args, []string{"serve"}):
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
		// Caught rather than ignored, which commands would inherit.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		_, _ = unix.FcntlInt(os.Stdin.Fd(), unix.F_SETPIPE_SZ, 1<<20) // fewer switches to and from sshd, if it is a pipe
		log.SetOutput(io.Discard)                                     // the netlink library logs each attribute that it does not know
		return 0, server.Serve(ctx, disk.FindRoot(), stdio{})
	case slices.Equal(args, []string{jobs.RunnerCommand}):
		return 0, jobs.Runner(ctx, disk.FindRoot())
	case len(args) == 2 && args[0] == "proxy":
		return 0, proxy.Run(ctx, args[1])
	case len(args) >= 2 && args[0] == "renew":
		return 0, renew.Run(ctx, args[1], slices.Contains(args[2:], "--now"))
	}
	return 0, errors.New("slipway runs this on its hosts, as `slipway-node serve`, `proxy CONFIG` and `renew CONFIG [--now]`")
}

type stdio struct{}

func (stdio) Read(p []byte) (int, error)  { return os.Stdin.Read(p) }
func (stdio) Write(p []byte) (int, error) { return os.Stdout.Write(p) }
func (stdio) Close() error                { return nil }
