package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"slipway/pkg/cli/speccmd"
	"slipway/pkg/clusterfile"
	"slipway/pkg/engine"
)

func someHosts(flags *speccmd.HostFlags) ([]clusterfile.Host, error) {
	hosts, err := flags.Hosts()
	if err == nil && len(hosts) == 0 {
		err = errors.New("name the hosts with --masters or --nodes")
	}
	return hosts, err
}

func addCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add",
		Short:   "Add masters or workers",
		Example: "  slipway add --nodes 192.0.2.14,192.0.2.15\n  slipway add --masters 192.0.2.20 -u ops -i ~/.ssh/ops",
		Args:    cobra.NoArgs,
	}
	c, flags := newChange(cmd).addInstallFlags(), speccmd.AddHostFlags(cmd)
	c.loginIsForNewHosts = true
	cmd.RunE = func(*cobra.Command, []string) error {
		hosts, err := someHosts(flags)
		if err != nil {
			return err
		}
		for i := range hosts {
			hosts[i].SSH = hosts[i].SSH.Over(c.ssh.Login())
		}
		return c.onExisting(func(d *engine.Draft) error { return d.AddHosts(hosts) })
	}
	return cmd
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete",
		Short: "Drain, remove and wipe masters or workers",
		Long: "Delete drains hosts within their pods' disruption budgets, takes them out of the\n" +
			"cluster and of etcd, and wipes them. One that is off is only taken out.",
		Example: "  slipway delete --nodes 192.0.2.14",
		Args:    cobra.NoArgs,
	}
	c, flags := newChange(cmd), speccmd.AddHostFlags(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		hosts, err := someHosts(flags)
		if err != nil {
			return err
		}
		return c.onExisting(func(d *engine.Draft) error { return d.DeleteHosts(hosts) })
	}
	return cmd
}

func resetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Take a cluster down, and leave its hosts as they were found",
		Long: "Reset wipes every host of a cluster, from any state. Named hosts are wiped\n" +
			"alone, if they are no longer part of it; to remove one that is, use delete.",
		Example: "  slipway reset\n  slipway reset --nodes 192.0.2.14 --force",
		Args:    cobra.NoArgs,
	}
	c, flags := newChange(cmd), speccmd.AddHostFlags(cmd)
	c.next = ""
	cmd.RunE = func(*cobra.Command, []string) error {
		hosts, err := flags.Hosts()
		if err != nil {
			return err
		}
		c.known = &clusterfile.Cluster{Hosts: hosts}
		return c.do(func(s *engine.Session, d *engine.Draft) error {
			if _, err := s.Existing(); err != nil && len(hosts) == 0 {
				if !errors.Is(err, engine.ErrNoCluster) {
					return err
				}
				c.reporter.Note(err.Error())
			}
			return d.Reset(hosts)
		})
	}
	return cmd
}
