package labcmd

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"slipway/internal/output"
	"slipway/pkg/lab"
)

type status struct {
	Name       string     `json:"name"`
	Key        string     `json:"key"`
	KnownHosts string     `json:"knownHosts"`
	Hosts      []lab.Host `json:"hosts"`
	BytesSent  uint64     `json:"bytesSent"`
}

func statusCommand() *cobra.Command {
	var asJSON output.JSONFlag
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "List the lab's hosts and the key that logs in to them",
		Example: "  slipway lab status -o json",
		Args:    cobra.NoArgs,
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, _ []string) error {
			return printStatus(cmd.OutOrStdout(), l, asJSON)
		}),
	}
	asJSON.Add(cmd.Flags())
	return cmd
}

func printStatus(out io.Writer, l *lab.Lab, asJSON output.JSONFlag) (err error) {
	s := status{Name: l.Name(), Key: l.KeyFile(), KnownHosts: l.KnownHosts()}
	if s.Hosts, err = l.Hosts(); err != nil {
		return err
	}
	if jump, err := l.Host(lab.Jump); err == nil {
		s.Hosts = append(s.Hosts, jump)
	}
	if s.BytesSent, err = l.BytesSent(); err != nil {
		return err
	}
	if asJSON {
		return output.JSON(out, s)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "HOST\tADDRESS\tIPV6\tSTATE")
	for _, h := range s.Hosts {
		state := "running"
		if !h.Running {
			state = "stopped"
		} else if h.Unplugged {
			state = "unplugged"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", h.Name, h.Address, h.IPv6, state)
	}
	_, _ = fmt.Fprintf(table, "\nKey for root and ops: %s\n", s.Key)
	return table.Flush()
}
