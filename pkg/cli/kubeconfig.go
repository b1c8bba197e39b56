package cli

import (
	"context"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"slipway/pkg/engine"
	"slipway/pkg/pki"
)

func kubeconfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an administrator's kubeconfig",
		Long: "Kubeconfig prints a kubeconfig for a master that is up. Where this machine\n" +
			"cannot reach the API itself, as behind a jump host or in a lab, --tunnel carries\n" +
			"it over SSH until Ctrl-C.",
		Example: "  slipway kubeconfig -o ~/.kube/config\n  slipway kubeconfig -o lab.conf --tunnel",
		Args:    cobra.NoArgs,
	}
	t := newTarget(cmd)
	file := cmd.Flags().StringP("output", "o", "", "write it to a `file` that only you can read")
	tunnel := cmd.Flags().Bool("tunnel", false, "serve the API on a loopback port, through SSH, until interrupted")
	life := cmd.Flags().Duration("valid-for", pki.Year, "how long its certificate lasts")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return t.with(false, func(ctx context.Context, s *engine.Session) error {
			access, err := s.Access(ctx, *life, *tunnel)
			if err != nil {
				return err
			}
			if *file == "" {
				_, err = cmd.OutOrStdout().Write(access.Kubeconfig)
			} else {
				err = renameio.WriteFile(*file, access.Kubeconfig, 0o600, renameio.WithStaticPermissions(0o600))
			}
			if err != nil || !*tunnel {
				return err
			}
			cmd.PrintErrf("The API is at %s until you press Ctrl-C.\n", access.Server)
			<-ctx.Done()
			return nil
		})
	}
	return cmd
}
