package cli

import (
	"cmp"
	"errors"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"slipway/pkg/cli/speccmd"
	"slipway/pkg/clusterfile"
)

func genCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gen IMAGE...",
		Short: "Write the Clusterfile that a run command stands for",
		Long: "Gen writes a Clusterfile from the flags of run, touching no host and no image.\n" +
			"Settings that it leaves out keep their defaults, also after an upgrade.",
		Example: "  slipway gen slipway/kubernetes:v1.34.3 --masters 192.0.2.10 -o Clusterfile",
		Args:    cobra.MinimumNArgs(1),
	}
	hostFlags, login, extra := speccmd.AddHostFlags(cmd), speccmd.AddSSHFlags(cmd), speccmd.AddExtraFlags(cmd)
	name := cmd.Flags().StringP("cluster", "c", "", "the cluster's `name` (default \"default\")")
	commands := cmd.Flags().StringArray("cmd", nil, "a `line` to run in place of the first image's CMD")
	file := cmd.Flags().StringP("output", "o", "", "write it to a `file` that only you can read")
	cmd.RunE = func(cmd *cobra.Command, refs []string) error {
		hosts, err1 := hostFlags.Hosts()
		env, err2 := extra.Env()
		spec := &clusterfile.Cluster{Name: cmp.Or(*name, "default"), Hosts: hosts, Env: env, SSH: login.Login(), Command: *commands}
		for _, ref := range refs {
			spec.Images = append(spec.Images, clusterfile.Image{Ref: ref})
		}
		if err := errors.Join(err1, err2, extra.Extend(spec), spec.Validate()); err != nil {
			return err
		}
		text, err := spec.Marshal()
		if err != nil {
			return err
		}
		if *file != "" {
			return renameio.WriteFile(*file, text, 0o600, renameio.WithStaticPermissions(0o600))
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return cmd
}
