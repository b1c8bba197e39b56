package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"slipway/pkg/node"
	nt "slipway/pkg/node/nodetest"
)

// gated is a job that counts its runs in $1, and then waits for $1.go.
func gated(host *nt.Host, then string) node.Job {
	script := `echo before; printf x >>"$1"; until [ -e "$1.go" ]; do sleep 0.01; done; echo after; ` + then
	return node.Job{Name: "hook/init", Key: "1", Command: shell(script, host.Path("runs"))}
}

func TestJobRunsOnceForEachKey(t *testing.T) {
	host := nt.NewHost(t)
	client, job := host.Client(), gated(host, `[ -e "$1.ok" ]`)
	run := func(wantState node.JobState, wantRuns string) error {
		t.Helper()
		entry, err := client.RunJob(t.Context(), job, nil)
		nt.Equal(t, "state", []node.JobState{entry.State, facts(t, client).Job(job.Name).State}, []node.JobState{wantState, wantState})
		nt.Equal(t, "runs", nt.Read(t, host.Path("runs")), wantRuns)
		return err
	}
	nt.Write(t, host.Path("runs.go"), "")
	nt.Fails(t, run(node.Failed, "x"), "status 1:\nbefore\nafter")
	nt.Write(t, host.Path("runs.ok"), "")
	nt.Must(t, run(node.Done, "xx"))
	nt.Must(t, run(node.Done, "xx"))
	job.Key = "2"
	nt.Must(t, run(node.Done, "xxx"))
	nt.Must(t, client.ForgetJobs(t.Context(), "guest/"))
	nt.Must(t, run(node.Done, "xxx"))
	nt.Must(t, client.ForgetJobs(t.Context(), "hook/"))
	nt.Must(t, run(node.Done, "xxxx"))
}

func TestFailedJobIsNotRepeatedByAReconnect(t *testing.T) {
	host := nt.NewHost(t)
	client := host.Client()
	go func() {
		_ = client.AwaitFile(t.Context(), host.Path("runs"))
		host.Down.Store(true)
		host.Cut()
		nt.Write(t, host.Path("runs.go"), "")
		host.Down.Store(false)
	}()
	var output bytes.Buffer
	_, err := client.RunJob(t.Context(), gated(host, "exit 4"), &output)
	nt.Equal(t, "exit error", errors.As(err, new(*node.ExitError)), true)
	nt.Equal(t, "output", output.String(), "before\nafter\n")
	nt.Equal(t, "runs", nt.Read(t, host.Path("runs")), "x")
}

// abandon starts a job, and then loses its operator.
func abandon(t *testing.T, host *nt.Host, job node.Job) {
	t.Helper()
	client := host.Client()
	go func() { _, _ = client.RunJob(t.Context(), job, nil) }()
	nt.Must(t, client.AwaitFile(t.Context(), host.Path("runs")))
	nt.Must(t, client.Close())
	host.Cut()
}

func TestJobOutlivesItsOperator(t *testing.T) {
	host := nt.NewHost(t)
	job := gated(host, "")
	abandon(t, host, job)
	client := host.Client()
	nt.Equal(t, "state", facts(t, client).Job(job.Name).State, node.Running)
	_, err := client.RunJob(t.Context(), job, onLine(func(string) { nt.Write(t, host.Path("runs.go"), "") }))
	nt.Must(t, err)
	nt.Equal(t, "runs", nt.Read(t, host.Path("runs")), "x")
}

func TestKilledJobIsInterruptedAndRunsAgain(t *testing.T) {
	host := nt.NewHost(t)
	job := gated(host, `[ "$(cat "$1")" = xx ] || kill -KILL $PPID`)
	abandon(t, host, job)
	nt.Write(t, host.Path("runs.go"), "")
	client := host.Client()
	journal, err := client.AwaitJobs(t.Context())
	nt.Must(t, err)
	nt.Equal(t, "state", journal[0].State, node.Interrupted)
	_, err = client.RunJob(t.Context(), job, nil)
	nt.Must(t, err)
}

func TestVolatileJobNeedsAFlushToSurviveAReboot(t *testing.T) {
	host := nt.NewHost(t)
	client := host.Client()
	run := func(name string, volatile bool) {
		_, err := client.RunJob(t.Context(), node.Job{Name: name, Volatile: volatile, Command: shell("true")}, nil)
		nt.Must(t, err)
	}
	run("flushed", true)
	nt.Must(t, client.Flush(t.Context()))
	run("lost", true)
	run("durable", false)
	nt.Equal(t, "before the reboot", facts(t, client).Job("lost").State, node.Done)
	host.Reboot()
	run("later", true)
	nt.Must(t, client.Flush(t.Context()))
	var states []node.JobState
	for _, entry := range facts(t, client).Journal {
		states = append(states, entry.State)
	}
	nt.Equal(t, "states", states, []node.JobState{node.Done, node.Interrupted, node.Done, node.Done})
}

func TestCallback(t *testing.T) {
	client := nt.NewHost(t).Client()
	job := node.Job{Name: "app", Callback: true, Command: shell(`cd /usr; sealos exec -r master 'a b'; echo "status $?"`)}
	client.SetCallback(func(_ context.Context, argv []string, cwd string, stdout, stderr io.Writer) int {
		fmt.Fprintf(stdout, "%q", argv)
		fmt.Fprintln(stderr, " in", cwd)
		return 7
	})
	var output bytes.Buffer
	_, err := client.RunJob(t.Context(), job, &output)
	nt.Must(t, err)
	nt.Equal(t, "output", output.String(), `["sealos" "exec" "-r" "master" "a b"] in /usr`+"\nstatus 7\n")
}
