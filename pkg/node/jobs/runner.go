package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/epoch"
	"slipway/pkg/node/process"
	"slipway/pkg/recorder"
)

// lockDescriptor is the first of exec.Cmd's ExtraFiles.
const lockDescriptor = 3

// Runner is the process that runs one job. It reads the job from its input, and its output is the log.
// If it is stopped, as in a shutdown, it records no end: the job was interrupted rather than failed.
func Runner(ctx context.Context, root disk.Root) error {
	syscall.CloseOnExec(lockDescriptor)
	var job node.Job
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return err
	}
	s := slotOf(root, job.Name)
	code, err := s.run(ctx, job)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	result := end{ExitCode: code, Time: time.Now()}
	if err == nil && code == 0 && job.Volatile {
		result.Epoch, err = epoch.Current(root)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		result.ExitCode, result.Epoch = max(code, 1), 0
	}
	return s.finish(result)
}

func (s slot) run(ctx context.Context, job node.Job) (code int, err error) {
	command := job.Command
	if job.Callback {
		defer os.RemoveAll(s.bin())
		if command.Env, err = s.offerCallback(command.Env); err != nil {
			return process.NotStarted, err
		}
	}
	if api := job.RecordAPI; api != nil {
		if err := disk.MakePrivate(s.records()); err != nil {
			return process.NotStarted, err
		}
		proxy, startErr := recorder.Start(api.Kubeconfig, api.ServingCert, api.ServingKey, s.records())
		if startErr != nil {
			return process.NotStarted, startErr
		}
		defer func() { err = errors.Join(err, proxy.Close()) }()
		command.Env = append(command.Env, "KUBECONFIG="+proxy.Kubeconfig())
	}
	return process.Status(ctx, command, os.Stdout, os.Stderr), nil
}
