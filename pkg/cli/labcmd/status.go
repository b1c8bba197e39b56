package labcmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"slipway/pkg/lab"
)

// outputFormat is the value of -o.
type outputFormat string

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(value string) error {
	if value != "json" && value != "text" {
		return errors.New("use text or json")
	}
	*f = outputFormat(value)
	return nil
}

func (f *outputFormat) addTo(cmd *cobra.Command) { cmd.Flags().VarP(f, "output", "o", "text or json") }

type status struct {
	Name       string     `json:"name"`
	Key        string     `json:"key"`
	KnownHosts string     `json:"knownHosts"`
	Hosts      []lab.Host `json:"hosts"`
	BytesSent  uint64     `json:"bytesSent"`
}

func statusCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "List the lab's hosts and the key that logs in to them",
		Example: "  slipway lab status -o json",
		Args:    cobra.NoArgs,
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, _ []string) error {
			return printStatus(cmd.OutOrStdout(), l, format)
		}),
	}
	format.addTo(cmd)
	return cmd
}

func printStatus(out io.Writer, l *lab.Lab, format outputFormat) (err error) {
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
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(s)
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
