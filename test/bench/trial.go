package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"slipway/pkg/graph"
	"slipway/pkg/home"
	"slipway/pkg/lab"
)

// tool is a program under test.
type tool struct {
	name, program string
	// repository is its own Kubernetes image, and published the one that both tools can run.
	repository, published string
}

func (t tool) isSlipway() bool { return t.name == "slipway" }

// trial is one run of a scenario by one tool, on freshly booted hosts. After a failure its methods do nothing.
type trial struct {
	tool
	ctx     context.Context
	lab     *lab.Lab
	hosts   []lab.Host
	scratch string
	results *results
	err     error
}

func try(ctx context.Context, s scenario, tool tool, scratch string, results *results) (err error) {
	t := &trial{tool: tool, ctx: ctx, scratch: scratch, results: results}
	if t.lab, err = lab.Open(home.Dir(scratch), "bench"); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, t.lab.Down(context.WithoutCancel(ctx)), os.RemoveAll(filepath.Join(scratch, "clusters")), os.RemoveAll(filepath.Join(scratch, "peer")))
	}()
	if t.hosts, err = t.lab.Up(ctx, s.hosts, lab.Options{Rate: lab.Gbit}); err != nil {
		return err
	}
	s.run(t)
	return t.err
}

// addresses lists the hosts from first to last, counted from 1.
func (t *trial) addresses(first, last int) string {
	var list []string
	for _, host := range t.hosts[first-1 : last] {
		list = append(list, host.Address.String())
	}
	return strings.Join(list, ",")
}

func (t *trial) do(args ...string) {
	if t.err != nil {
		return
	}
	command := t.lab.Command(t.ctx, t.program, args...)
	command.Env = append(command.Environ(), "SLIPWAY_HOME="+t.scratch, "SEALOS_RUNTIME_ROOT="+filepath.Join(t.scratch, "peer"))
	if output, err := command.CombinedOutput(); err != nil {
		t.err = fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, output[max(len(output)-3000, 0):])
	}
}

// timed records how long work takes, and how many bytes the operator sends for it.
func (t *trial) timed(row string, work func()) {
	syscall.Sync() // what came before must not be written on this clock
	before, err1 := t.lab.BytesSent()
	start := time.Now()
	work()
	took := time.Since(start)
	after, err2 := t.lab.BytesSent()
	if t.err = errors.Join(t.err, err1, err2); t.err == nil {
		t.results.add(row, t.name, sample{took.Seconds(), float64(after-before) / 1e6})
	}
}

func (t *trial) time(row string, args ...string) { t.timed(row, func() { t.do(args...) }) }

// printCriticalPath shows where the time of a traced run went.
func (t *trial) printCriticalPath(trace string) {
	var events []graph.TraceEvent
	data, err := os.ReadFile(trace)
	if t.err != nil {
		return
	}
	if t.err = errors.Join(err, json.Unmarshal(data, &events)); t.err != nil {
		return
	}
	fmt.Fprintln(os.Stderr, "  start   took  step on the critical path")
	for _, event := range events {
		if event.Args["critical"] != "" && event.Duration > 50_000 {
			fmt.Fprintf(os.Stderr, "  %4.1fs  %4.1fs  %-32.32s %s\n", float64(event.Start)/1e6, float64(event.Duration)/1e6, event.Args["id"], event.Name)
		}
	}
}
