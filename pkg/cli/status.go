package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"slipway/pkg/engine"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show nodes, etcd, certificates, images and drift",
		Long: "Status checks every host and workload. It exits with 2 if something is unhealthy\n" +
			"or has drifted; apply, or status --repair, brings back what has.",
		Example: "  slipway status\n  slipway status --via 192.0.2.10 -o json",
		Args:    cobra.NoArgs,
	}
	c := newChange(cmd)
	repair := cmd.Flags().Bool("repair", false, "bring back what has drifted, with no Clusterfile")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *repair {
			return c.onExisting(func(d *engine.Draft) error { d.Keep(); return nil })
		}
		return c.with(false, func(ctx context.Context, s *engine.Session) error {
			status, err := s.Status(ctx)
			if err != nil {
				return err
			}
			c.maskChanges(status.Drift)
			if err := report(cmd, status, func(w io.Writer) { printStatus(w, status) }); err != nil || status.Healthy() {
				return err
			}
			return differs
		})
	}
	return cmd
}

func table(w io.Writer, fill func(io.Writer)) {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fill(columns)
	_ = columns.Flush() // as for any print
}

func printStatus(w io.Writer, status *engine.Status) {
	table(w, func(w io.Writer) {
		fmt.Fprintln(w, "HOST\tNAME\tROLE\tSTATE\tVERSION\tETCD\tCERTS EXPIRE")
		for _, host := range status.Hosts {
			expiry := "-"
			if len(host.Certificates) > 0 {
				expiry = slices.MinFunc(host.Certificates, func(a, b engine.Certificate) int { return a.Expires.Compare(b.Expires) }).Expires.Format(time.DateOnly)
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", host.Address, host.Name, host.Role,
				cmp.Or(host.Trouble, "Ready"), cmp.Or(host.Version, "-"), cmp.Or(host.Etcd, "-"), expiry)
		}
	})
	fmt.Fprintln(w)
	for _, image := range status.Images {
		fmt.Fprintf(w, "%s (%s%s)\n", image.Ref, image.Type, map[bool]string{false: ", unfinished"}[image.Installed])
		for _, release := range image.Releases {
			fmt.Fprintln(w, " ", release)
		}
		for _, workload := range image.Workloads {
			fmt.Fprintln(w, " ", workload.Object, cmp.Or(workload.Trouble, fmt.Sprintf("%d/%d", workload.Available, workload.Wanted)))
		}
	}
	if len(status.Drift) > 0 {
		fmt.Fprintln(w, "\nDrift, which apply or status --repair would mend:")
		printChanges(w, status.Drift)
	}
	for _, problem := range status.Problems {
		fmt.Fprintf(w, "problem: %s: %s\n", cmp.Or(problem.Host, "cluster"), problem.Cause)
	}
	for _, note := range status.Notes {
		fmt.Fprintln(w, "note:", note)
	}
}
