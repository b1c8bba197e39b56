package jobs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/process"
	"slipway/pkg/node/wire"
)

const (
	socketVariable = "SLIPWAY_CALLBACK"
	// operatorPatience outlasts the operator's attempts to reconnect.
	operatorPatience = time.Minute
)

// CallbackNames are the names under which the helper calls the operator back.
func CallbackNames() []string { return []string{"sealos", "slipway"} }

// offerCallback returns env with those names on its PATH.
func (s slot) offerCallback(env []string) ([]string, error) {
	if err := errors.Join(os.RemoveAll(s.bin()), disk.MakePrivate(s.bin())); err != nil {
		return nil, err
	}
	for _, name := range CallbackNames() {
		// The runner's own program stays there, even if the cached helper is replaced.
		if err := os.Symlink(fmt.Sprintf("/proc/%d/exe", os.Getpid()), filepath.Join(s.bin(), name)); err != nil {
			return nil, err
		}
	}
	return append(env, socketVariable+"="+s.socket(), "PATH="+s.bin()+":"+process.Lookup(process.Environment(env), "PATH")), nil
}

// forwardCallbacks joins a job's socket, which only root can reach, to the operator.
func (v *Supervisor) forwardCallbacks(s slot) (stop func(), _ error) {
	if err := errors.Join(disk.MakePrivate(filepath.Dir(s.socket())), os.RemoveAll(s.socket())); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: s.socket()})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // by then the name may be that of the next connection's socket
	go func() {
		for {
			job, err := listener.Accept()
			if err != nil {
				return
			}
			if operator, err := v.callOperator(); err == nil {
				go wire.Splice(job, operator)
			} else {
				_ = job.Close()
			}
		}
	}()
	return func() { _ = listener.Close() }, nil
}

// CallBack has the operator run argv, and returns its exit status.
func CallBack(ctx context.Context, argv []string) (int, error) {
	socket := os.Getenv(socketVariable)
	if socket == "" {
		return 0, fmt.Errorf("%s is not set: on a host this works only within an image's commands", socketVariable)
	}
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	patience, cancel := context.WithTimeout(ctx, operatorPatience)
	defer cancel()
	var conn net.Conn
	if process.Await(patience, func() bool { conn, err = net.Dial("unix", socket); return err == nil }) != nil {
		return 0, fmt.Errorf("the operator is not connected: %w", err)
	}
	defer conn.Close()
	return node.CallBack(ctx, conn, node.CallbackRequest{Argv: argv, Dir: dir}, os.Stdout, os.Stderr)
}
