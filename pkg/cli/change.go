package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"slipway/pkg/engine"
	"slipway/pkg/graph"
	"slipway/pkg/plan"
)

// change is what all commands that change a cluster share.
type change struct {
	*target
	dryRun, force, wait bool
	trace               string
	options             plan.Options
	// next is what to suggest typing afterwards.
	next string
}

func newChange(cmd *cobra.Command) *change {
	c := &change{target: newTarget(cmd), next: "slipway status"}
	flags := cmd.Flags()
	flags.BoolVar(&c.dryRun, "dry-run", false, "show what would change, and change nothing")
	flags.BoolVar(&c.wait, "wait", true, "wait until nodes are Ready and workloads available")
	flags.StringVar(&c.trace, "trace", "", "write each step's timing to a `file`, for Perfetto")
	if flags.Lookup("force") == nil {
		flags.BoolVar(&c.force, "force", false, "wipe hosts and remove applications without asking")
	}
	if flags.ShorthandLookup("o") == nil {
		addOutputFlag(cmd)
	}
	return c
}

// addInstallFlags is for the commands that can run images.
func (c *change) addInstallFlags() *change {
	c.cmd.Flags().BoolVar(&c.options.SkipFailed, "skip-failed", false, "pass over the image's command that failed last time")
	c.cmd.Flags().IntVar(&c.options.Batch, "batch", 1, "how many workers to upgrade or reconfigure at once")
	return c
}

// do lets edit say what is wanted, and then shows or runs the plan for that.
func (c *change) do(edit func(*engine.Session, *engine.Draft) error) error {
	started := time.Now()
	return c.with(!c.dryRun, func(ctx context.Context, s *engine.Session) error {
		draft, err := s.Draft()
		if err != nil {
			return err
		}
		draft.Options, draft.NoWait = c.options, !c.wait
		if err := edit(s, draft); err != nil {
			return err
		}
		prepared, err := s.Prepare(ctx, draft)
		if err != nil {
			return err
		}
		if c.dryRun {
			return errors.Join(c.show(ctx, s, prepared), s.Abandon(ctx, prepared))
		}
		for _, note := range prepared.Notes {
			c.reporter.Note(note)
		}
		c.printLosses(c.cmd.ErrOrStderr(), prepared.Losses)
		if len(prepared.Losses) > 0 && !c.force {
			if err := confirm(c.cmd, s.Name); err != nil {
				return errors.Join(err, s.Abandon(ctx, prepared))
			}
		}
		return c.run(ctx, s, prepared, started)
	})
}

// onExisting is do for a command that makes no cluster.
func (c *change) onExisting(edit func(*engine.Draft) error) error {
	return c.do(func(s *engine.Session, d *engine.Draft) error {
		if _, err := s.Existing(); err != nil {
			return err
		}
		return edit(d)
	})
}

func (c *change) printLosses(w io.Writer, losses []string) {
	if len(losses) > 0 {
		fmt.Fprintf(w, "This cannot be undone:\n  %s\n", c.reporter.Mask(strings.Join(losses, "\n  ")))
	}
}

// shownPlan is the result of plan and of --dry-run.
type shownPlan struct {
	Changes   []engine.Change `json:"changes"`
	Losses    []string        `json:"losses,omitempty"`
	Notes     []string        `json:"notes,omitempty"`
	Unreached []string        `json:"unreached,omitempty"`
}

func (t *target) maskChanges(changes []engine.Change) {
	for i := range changes {
		changes[i].Title, changes[i].Diff = t.reporter.Mask(changes[i].Title), t.reporter.Mask(changes[i].Diff)
	}
}

func (c *change) show(ctx context.Context, s *engine.Session, prepared *engine.Prepared) error {
	changes, err := s.Preview(ctx, prepared)
	if err != nil {
		return err
	}
	c.maskChanges(changes)
	err = report(c.cmd, shownPlan{changes, prepared.Losses, prepared.Notes, prepared.Unreached}, func(w io.Writer) {
		printChanges(w, changes)
		c.printLosses(w, prepared.Losses)
		for _, note := range prepared.Notes {
			fmt.Fprintln(w, "note:", note)
		}
		if len(changes) == 0 {
			fmt.Fprintln(w, "Nothing to change.")
		}
	})
	if err == nil && len(changes)+len(prepared.Unreached) > 0 {
		return differs
	}
	return err
}

// printChanges lists changes by host. Hosts that would get the same share a list.
func printChanges(w io.Writer, changes []engine.Change) {
	var hosts, lists []string
	byHost, byList := map[string]string{}, map[string][]string{}
	for _, change := range changes {
		if _, seen := byHost[change.Host]; !seen {
			hosts = append(hosts, change.Host)
		}
		line := "  " + change.Title
		if change.Bytes > 0 {
			line += " (" + units.HumanSizeWithPrecision(float64(change.Bytes), 3) + ")"
		}
		byHost[change.Host] += line + "\n"
		for diff := range strings.Lines(change.Diff) {
			byHost[change.Host] += "    " + diff
		}
	}
	for _, host := range hosts {
		if byList[byHost[host]] == nil {
			lists = append(lists, byHost[host])
		}
		byList[byHost[host]] = append(byList[byHost[host]], cmp.Or(host, "cluster"))
	}
	for _, list := range lists {
		fmt.Fprintf(w, "%s:\n%s", strings.Join(byList[list], ", "), list)
	}
}

// summary is the result of a run.
type summary struct {
	Cluster      string      `json:"cluster"`
	Changes      int         `json:"changes"`
	Seconds      float64     `json:"seconds"`
	BytesSent    int64       `json:"bytesSent"`
	CriticalPath []timedStep `json:"criticalPath"`
	Log          string      `json:"log"`
}

type timedStep struct {
	Host    string  `json:"host,omitempty"`
	Title   string  `json:"title"`
	Seconds float64 `json:"seconds"`
}

func (c *change) run(ctx context.Context, s *engine.Session, prepared *engine.Prepared, started time.Time) error {
	log, err := c.reporter.Begin(s.Home.Logs(), s.Name, prepared.Graph())
	if err != nil {
		return err
	}
	for address, host := range prepared.Input.Hosts {
		if host.Facts != nil {
			s.Fleet.Client(address).SetCallback(callback(s, prepared.Input, address))
		}
	}
	results, err := s.Run(ctx, prepared)
	c.reporter.End()
	for i := range results {
		results[i].Title = c.reporter.Mask(results[i].Title)
	}
	if err := errors.Join(err, c.writeTrace(results, started)); err != nil {
		return fmt.Errorf("%w\nthe full log is %s", err, log)
	}
	result := summary{Cluster: s.Name, Changes: len(prepared.Changes()), Seconds: time.Since(started).Seconds(), BytesSent: s.Fleet.Sent(), Log: log}
	for _, step := range results.CriticalPath() {
		if step.Title != "" {
			result.CriticalPath = append(result.CriticalPath, timedStep{step.Host, step.Title, step.Took().Seconds()})
		}
	}
	return report(c.cmd, result, func(w io.Writer) { c.printSummary(w, result) })
}

func (c *change) writeTrace(results graph.Report, started time.Time) error {
	if c.trace == "" {
		return nil
	}
	file, err := os.Create(c.trace)
	if err != nil {
		return err
	}
	return errors.Join(results.WriteTrace(file, started), file.Close())
}

func (c *change) printSummary(w io.Writer, result summary) {
	if result.Changes == 0 {
		fmt.Fprintf(w, "Nothing to change in the cluster %s (checked in %.1fs).\n", result.Cluster, result.Seconds)
		return
	}
	fmt.Fprintf(w, "Done: %d changes to the cluster %s in %.1fs, with %s sent.\n",
		result.Changes, result.Cluster, result.Seconds, units.HumanSizeWithPrecision(float64(result.BytesSent), 3))
	slow := slices.DeleteFunc(slices.Clone(result.CriticalPath), func(s timedStep) bool { return s.Seconds < max(result.Seconds/15, 0.5) })
	if len(slow) > 0 {
		fmt.Fprintln(w, "Longest steps on the critical path:")
	}
	for _, step := range slow {
		fmt.Fprintf(w, "  %5.1fs  %.68s\n", step.Seconds, strings.TrimSpace(step.Host+" "+strings.Join(strings.Fields(step.Title), " ")))
	}
	if next := c.next; next != "" {
		if result.Cluster != "default" {
			next += " -c " + result.Cluster
		}
		fmt.Fprintln(w, "Next:", next)
	}
}
