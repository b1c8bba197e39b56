package cli

import (
	"github.com/spf13/cobra"

	"slipway/pkg/cli/speccmd"
	"slipway/pkg/engine"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [BUNDLE...]",
		Short: "Bring a cluster to what a Clusterfile says",
		Long: "Apply brings a cluster to what a Clusterfile says, and repairs what has drifted.\n" +
			"What was dropped from the file is removed; what run and add brought stays.",
		Example: "  slipway apply -f Clusterfile\n  slipway apply -f Clusterfile site.bundle",
	}
	applyWith(cmd)
	return cmd
}

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan [BUNDLE...]",
		Short:   "Show what apply would change",
		Long:    "Plan shows what apply would change on each host, and changes nothing.\nIt exits with 0 if there is nothing to change, and with 2 if there is.",
		Example: "  slipway plan -f Clusterfile",
	}
	applyWith(cmd).dryRun = true
	for _, name := range []string{"dry-run", "force", "trace", "wait"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	return cmd
}

func applyWith(cmd *cobra.Command) *change {
	c, file := newChange(cmd).addInstallFlags(), speccmd.AddFileFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, bundles []string) (err error) {
		c.dryRun = c.dryRun || cmd.Name() == "plan"
		if c.known, err = file.Load(); err != nil {
			return err
		}
		if err := defaultToThisMachine(c.known); err != nil {
			return err
		}
		return c.do(func(s *engine.Session, d *engine.Draft) error {
			if !d.Exists() {
				c.next = "slipway kubeconfig"
			}
			for _, path := range bundles {
				if _, err := c.load(path); err != nil {
					return err
				}
			}
			c.known.SSH = s.Login.Over(c.known.SSH).Over(s.Fallback)
			d.Apply(c.known)
			return nil
		})
	}
	return c
}
