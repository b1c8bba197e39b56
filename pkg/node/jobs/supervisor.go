package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/process"
)

// RunnerCommand is the helper's subcommand that calls Runner.
const RunnerCommand = "job"

// Supervisor starts and follows jobs for one connection.
type Supervisor struct {
	root disk.Root
	// callOperator opens a stream to the operator's callback.
	callOperator func() (net.Conn, error)
	detach       sync.Once
}

// NewSupervisor makes a supervisor.
func NewSupervisor(root disk.Root, callOperator func() (net.Conn, error)) *Supervisor {
	return &Supervisor{root: root, callOperator: callOperator}
}

// Run brings a job to its end, and copies its output on the way.
func (v *Supervisor) Run(ctx context.Context, request node.JobRequest, output io.Writer) (node.JobEntry, error) {
	s := slotOf(v.root, request.Name)
	if request.Callback || s.lock().Held() {
		stop, err := v.forwardCallbacks(s)
		if err != nil {
			return node.JobEntry{}, err
		}
		defer stop()
	}
	var (
		lock    *os.File
		entry   node.JobEntry
		attempt string
		err     error
	)
	waitErr := process.Await(ctx, func() bool {
		if lock, err = s.lock().Try(); err == nil {
			entry, attempt, err = s.recorded()
		}
		return err != nil || lock != nil || entry.Key == request.Key && entry.State == node.Interrupted
	})
	switch err = errors.Join(waitErr, err); {
	case lock == nil: // it is running
	case err != nil || attempt == request.Attempt:
		_ = lock.Close()
	case entry.State == node.Done && entry.Key == request.Key:
		return entry, lock.Close()
	default:
		var exited <-chan struct{}
		if exited, err = v.start(s, request, entry, lock); err == nil {
			return s.follow(ctx, 0, output, exited)
		}
	}
	if err != nil {
		return node.JobEntry{}, err
	}
	return s.follow(ctx, request.Seen, output, nil)
}

// start hands the lock over to a new runner.
func (v *Supervisor) start(s slot, request node.JobRequest, last node.JobEntry, lock *os.File) (<-chan struct{}, error) {
	defer lock.Close()
	spec, err := json.Marshal(request.Job)
	if err != nil {
		return nil, err
	}
	if last.Key != request.Key {
		if err := os.RemoveAll(s.records()); err != nil {
			return nil, err
		}
	}
	if err := disk.Save(s.path(startSuffix), start{request.Name, request.Key, request.Attempt, time.Now()}); err != nil {
		return nil, err
	}
	_ = os.Remove(s.log()) // a daemon from an earlier run may still write to it
	log, err := os.OpenFile(s.log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	if v.root.Real() {
		v.detach.Do(leaveLoginCgroup)
	}
	runner := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"slipway-node", RunnerCommand}, Dir: "/",
		Stdin: bytes.NewReader(spec), Stdout: log, Stderr: log, ExtraFiles: []*os.File{lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := runner.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = runner.Wait() // the journal has the result
		close(exited)
	}()
	return exited, nil
}

// follow copies the log from offset until the job ends. Exited, if there is one, saves the last pause.
func (s slot) follow(ctx context.Context, offset int64, output io.Writer, exited <-chan struct{}) (node.JobEntry, error) {
	poll := time.NewTicker(40 * time.Millisecond)
	defer poll.Stop()
	for {
		running := s.lock().Held()
		copied, err := s.copyLog(offset, output)
		if offset += copied; err != nil {
			return node.JobEntry{}, err
		}
		if !running {
			entry, _, err := s.recorded()
			return entry, err
		}
		select {
		case <-exited:
			exited = nil
		case <-poll.C:
		case <-ctx.Done():
			return node.JobEntry{}, ctx.Err()
		}
	}
}

func (s slot) copyLog(offset int64, output io.Writer) (int64, error) {
	info, err := os.Stat(s.log())
	if err != nil || info.Size() <= offset {
		return 0, disk.IgnoreMissing(err)
	}
	log, err := os.Open(s.log())
	if err != nil {
		return 0, err
	}
	defer log.Close()
	return io.Copy(output, io.NewSectionReader(log, offset, info.Size()-offset))
}

// Await waits until no job runs, answering their callbacks meanwhile.
func (v *Supervisor) Await(ctx context.Context) ([]node.JobEntry, error) {
	all, err := slots(v.root)
	if err != nil {
		return nil, err
	}
	var stops []func()
	defer func() {
		for _, stop := range stops {
			stop()
		}
	}()
	all = slices.DeleteFunc(all, func(s slot) bool { return !s.lock().Held() })
	for _, s := range all {
		stop, err := v.forwardCallbacks(s)
		if err != nil {
			return nil, err
		}
		stops = append(stops, stop)
	}
	if err := process.Await(ctx, func() bool {
		return !slices.ContainsFunc(all, func(s slot) bool { return s.lock().Held() })
	}); err != nil {
		return nil, err
	}
	return Journal(v.root)
}
