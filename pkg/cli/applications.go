package cli

import (
	"github.com/spf13/cobra"

	"slipway/pkg/engine"
)

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall IMAGE...",
		Short: "Remove the Helm releases and objects that an application installed",
		Long: "Uninstall removes the Helm releases and objects that an application created. It\n" +
			"keeps volumes, CRDs and namespaces that hold other things, unless asked.",
		Example: "  slipway uninstall myapp",
		Args:    cobra.MinimumNArgs(1),
	}
	c := newChange(cmd)
	cmd.Flags().BoolVar(&c.options.DeleteData, "delete-data", false, "also remove its volumes, CRDs and namespaces, with all that they hold")
	cmd.RunE = func(_ *cobra.Command, refs []string) error {
		return c.onExisting(func(d *engine.Draft) error {
			for _, ref := range refs {
				if err := d.Uninstall(ref); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return cmd
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback [IMAGE]",
		Short: "Go back to an application's previous revision, or undo an upgrade",
		Long: "With an image, rollback installs its previous digest with its previous values.\n" +
			"Without one, it returns binaries, configuration and etcd to what they were\n" +
			"before the last upgrade of Kubernetes.",
		Example: "  slipway rollback myapp\n  slipway rollback",
		Args:    cobra.MaximumNArgs(1),
	}
	c := newChange(cmd).addInstallFlags()
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return c.onExisting(func(d *engine.Draft) error {
			if len(args) == 0 {
				return d.RollBackUpgrade()
			}
			return d.RollBack(args[0])
		})
	}
	return cmd
}
