package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"slipway/pkg/engine"
)

func certCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cert",
		Short: "Show, renew or add names to certificates",
		Long: "Without flags, cert shows when each certificate expires. Masters renew their own\n" +
			"from a timer; --renew does it now, one master at a time, even after they\n" +
			"expired.",
		Example: "  slipway cert\n  slipway cert --renew\n  slipway cert --alt-names k8s.example.com,203.0.113.7",
		Args:    cobra.NoArgs,
	}
	c := newChange(cmd)
	names := cmd.Flags().StringSlice("alt-names", nil, "`names` or addresses to add to the API servers' certificates")
	cmd.Flags().BoolVar(&c.options.RenewCertificates, "renew", false, "issue every leaf certificate again")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if c.options.RenewCertificates || *names != nil {
			c.next = "slipway cert"
			return c.onExisting(func(d *engine.Draft) error { d.AddCertificateNames(*names); return nil })
		}
		return c.with(false, func(ctx context.Context, s *engine.Session) error {
			if _, err := s.Existing(); err != nil {
				return err
			}
			hosts, err := s.Certificates(ctx)
			if err != nil {
				return err
			}
			byHost := map[string][]engine.Certificate{}
			for _, host := range hosts {
				byHost[host.Address] = host.Certificates
			}
			return report(cmd, byHost, func(w io.Writer) { table(w, func(w io.Writer) { printCertificates(w, hosts) }) })
		})
	}
	return cmd
}

func printCertificates(w io.Writer, hosts []*engine.HostStatus) {
	fmt.Fprintln(w, "HOST\tCERTIFICATE\tEXPIRES\tDAYS LEFT")
	for _, host := range hosts {
		if host.Certificates == nil {
			fmt.Fprintf(w, "%s\t(%s)\n", host.Address, host.Trouble)
		}
		for _, cert := range host.Certificates {
			left := "expired"
			if until := time.Until(cert.Expires); until > 0 {
				left = fmt.Sprint(int(until.Hours() / 24))
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", host.Address, cert.Name, cert.Expires.Format(time.DateOnly), left)
		}
	}
}
