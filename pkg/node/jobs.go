package node

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"

	"slipway/pkg/recorder"
)

// Command is a program to run as root. It meets no shell.
type Command struct {
	Argv []string `json:"argv"`
	// Env holds NAME=VALUE pairs, laid over the login's environment with root's PATH and HOME.
	Env []string `json:"env,omitempty"`
	// Dir is root's home unless set.
	Dir   string `json:"dir,omitempty"`
	Stdin []byte `json:"stdin,omitempty"`
}

// Run runs a command that is safe to repeat; it is killed with ctx or the connection.
// Either writer may be nil. A status other than 0 is an error that wraps an *ExitError.
func (c *Client) Run(ctx context.Context, command Command, stdout, stderr io.Writer) error {
	_, err := repeat(ctx, c.link, func(session *yamux.Session) (None, error) {
		return attempt(ctx, session, OpRun, command, streams{stdout: stdout, stderr: stderr})
	})
	return err
}

// Exec is Run for a command that must not be repeated, such as a user's.
func (c *Client) Exec(ctx context.Context, command Command, stdout, stderr io.Writer) error {
	return once(ctx, c.link, OpRun, command, streams{stdout: stdout, stderr: stderr})
}

// Output is Run that returns the standard output.
func (c *Client) Output(ctx context.Context, command Command) ([]byte, error) {
	return repeat(ctx, c.link, func(session *yamux.Session) ([]byte, error) {
		var stdout bytes.Buffer
		_, err := attempt(ctx, session, OpRun, command, streams{stdout: &stdout})
		return stdout.Bytes(), err
	})
}

// Job is a command that runs once for each Name and Key, and outlives the connection.
type Job struct {
	// Name is any text; the journal keeps the latest run of each name.
	Name string `json:"name"`
	// Key stands for the job's inputs.
	Key     string  `json:"key"`
	Command Command `json:"command"`
	// Volatile says that the job leaves unsynced files: a reboot before the next Flush makes it interrupted.
	Volatile bool `json:"volatile,omitempty"`
	// RecordAPI gives the job a KUBECONFIG that records what it changes in the cluster.
	RecordAPI *RecordAPI `json:"recordAPI,omitempty"`
	// Callback puts sealos and slipway on the job's PATH, both answered by the client's Callback.
	Callback bool `json:"callback,omitempty"`
}

// RecordAPI holds paths on the host, for package recorder.
type RecordAPI struct {
	Kubeconfig  string `json:"kubeconfig"`
	ServingCert string `json:"servingCert"`
	ServingKey  string `json:"servingKey"`
}

// JobState is how far a job got.
type JobState string

// The states of a job. An interrupted one lost its process, or its files, to a crash or a reboot.
const (
	Running     JobState = "running"
	Done        JobState = "done"
	Failed      JobState = "failed"
	Interrupted JobState = "interrupted"
)

// JobEntry is a job in the journal.
type JobEntry struct {
	Name     string    `json:"name"`
	Key      string    `json:"key"`
	State    JobState  `json:"state"`
	ExitCode int       `json:"exitCode,omitempty"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	// Log is the path of the job's output on the host.
	Log string `json:"log"`
	// Records are those of RecordAPI, from all the attempts with this Key.
	Records []recorder.Record `json:"records,omitempty"`
}

// RunJob returns at once if the job is done, follows it if it is running, and otherwise runs it, after
// any run of the same name has ended. Ending ctx leaves it running. Output, which may be nil, gets both of its
// streams. The entry is filled in for a failed job too, whose error wraps an *ExitError.
func (c *Client) RunJob(ctx context.Context, job Job, output io.Writer) (JobEntry, error) {
	request := JobRequest{Job: job, Attempt: rand.Text()}
	var end Tail
	seen := writerFunc(func(p []byte) (int, error) {
		request.Seen += int64(len(p))
		_, _ = end.Write(p)
		if output == nil {
			return len(p), nil
		}
		return output.Write(p)
	})
	entry, err := repeat(ctx, c.link, func(session *yamux.Session) (JobEntry, error) {
		return attempt(ctx, session, OpRunJob, request, streams{stdout: seen})
	})
	switch entry.State {
	case Failed:
		err = &ExitError{Argv: job.Command.Argv, Code: entry.ExitCode, Output: end.String()}
	case Interrupted:
		err = fmt.Errorf("%s was interrupted by a crash or reboot of the host: run the same command again", job.Name)
	}
	return entry, err
}

// AwaitJobs waits until no job is running, and returns the journal.
func (c *Client) AwaitJobs(ctx context.Context) ([]JobEntry, error) {
	return call(ctx, c.link, OpAwaitJobs, None{})
}

// ForgetJobs takes the jobs whose names start with prefix out of the journal, once they have ended.
func (c *Client) ForgetJobs(ctx context.Context, prefix string) error {
	return do(ctx, c.link, OpForgetJobs, prefix)
}

// Flush makes placed folders and the work of volatile jobs safe from a power cut.
func (c *Client) Flush(ctx context.Context) error { return do(ctx, c.link, OpFlush, None{}) }
