// Package bundlecmd holds the commands for bundles and for registries of container images.
package bundlecmd

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"slipway/internal/output"
	"slipway/pkg/bundle"
	"slipway/pkg/cli/imagecmd"
	"slipway/pkg/cli/speccmd"
	"slipway/pkg/clusterfile"
	"slipway/pkg/image"
)

// Commands returns bundle, verify and registry.
func Commands() []*cobra.Command {
	commands := []*cobra.Command{bundleCommand(), verifyCommand(), registryCommand()}
	for _, cmd := range commands {
		imagecmd.AddStoreFlags(cmd.PersistentFlags())
	}
	return commands
}

func bundleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bundle -f Clusterfile -o FILE",
		Short: "Write every image of a Clusterfile to one file",
		Example: `  slipway bundle -f Clusterfile -o site-1.bundle --sign-key slipway.key
  slipway bundle -f Clusterfile -o site-2.bundle --since site-1.bundle`,
		Args: cobra.NoArgs,
	}
	var options bundle.Options
	file, flags := speccmd.AddFileFlags(cmd), cmd.Flags()
	path := flags.StringP("output", "o", "", "`file` to write")
	flags.StringSliceVar(&options.Architectures, "arch", nil, "`architectures` of the hosts (default those among their roles, or the first image's)")
	flags.StringArrayVar(&options.Since, "since", nil, "leave out the files of this earlier `bundle`, which the site has loaded")
	flags.StringVar(&options.SignKey, "sign-key", "", "sign with the sigstore key in this `file`")
	passphrase := flags.String("sign-passphrase-file", "", "`file` that holds the key's passphrase")
	imagecmd.AddPublicKeyFlag(flags)
	_ = cmd.MarkFlagRequired("output")

	cmd.RunE = imagecmd.WithStore(func(cmd *cobra.Command, _ []string, store *image.Store) error {
		cluster, err := file.Load()
		if err != nil {
			return err
		}
		if options.SignKey != "" {
			if options.Passphrase, err = imagecmd.Passphrase(cmd, *passphrase); err != nil {
				return err
			}
		}
		report, err := bundle.Create(cmd.Context(), store, cluster, *path, options)
		if err != nil {
			return err
		}
		return cmp.Or(printReport(cmd, *path, report), lacking(*path, report))
	})
	return cmd
}

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check that a bundle is intact, and all that a cluster needs",
		Example: `  slipway verify site-1.bundle
  slipway verify site-1.bundle -f Clusterfile --key slipway.pub`,
		Args: cobra.ExactArgs(1),
	}
	file, flags := speccmd.AddFileFlags(cmd), cmd.Flags()
	flags.Lookup("Clusterfile").DefValue = "the one inside the bundle"
	var key string
	flags.StringVar(&key, "key", "", "require the signature of the public key in this `file`")
	flags.StringVar(&key, "public-key", "", "the same as --key")
	var asJSON output.JSONFlag
	asJSON.Add(flags)

	cmd.RunE = imagecmd.WithStore(func(cmd *cobra.Command, args []string, store *image.Store) (err error) {
		var cluster *clusterfile.Cluster
		for _, flag := range []string{"env", "values", "set", "config-file", "tfjson"} {
			if flags.Changed(flag) && !flags.Changed("Clusterfile") {
				return fmt.Errorf("--%s needs a Clusterfile: name it with -f", flag)
			}
		}
		if flags.Changed("Clusterfile") {
			if cluster, err = file.Load(); err != nil {
				return err
			}
		}
		report, err := bundle.Verify(cmd.Context(), store, args[0], key, cluster)
		if err != nil {
			return err
		}
		if report.Signed && key == "" {
			report.Warnings = append(report.Warnings, "the signature was not checked: give --key")
		}
		if asJSON {
			err = output.JSON(cmd.OutOrStdout(), report)
		} else {
			err = printReport(cmd, args[0], report)
		}
		return cmp.Or(err, lacking(args[0], report))
	})
	return cmd
}

// lacking is the failure of a bundle from which a cluster could not be made.
func lacking(path string, report *bundle.Report) error {
	if len(report.Missing) == 0 {
		return nil
	}
	var names []string
	for _, missing := range report.Missing {
		names = append(names, missing.Name)
	}
	return fmt.Errorf("%s lacks %s", path, strings.Join(names, ", "))
}

func printReport(cmd *cobra.Command, path string, report *bundle.Report) error {
	for _, warning := range report.Warnings {
		cmd.PrintErrln("warning:", warning)
	}
	if len(report.Withheld) > 0 {
		cmd.PrintErrf("note: the Clusterfile inside leaves out, as secret, %s\n", strings.Join(report.Withheld, ", "))
	}
	var text strings.Builder
	for _, missing := range report.Missing {
		fmt.Fprintf(&text, "missing: %s (%s)\n    needed by %s\n", missing.Name, missing.Reason, missing.NeededBy)
	}
	verdict := "nothing missing"
	if len(report.Missing) > 0 {
		verdict = fmt.Sprintf("%d MISSING\nList a container image under images/shim/ of a cluster image, then build and bundle again.", len(report.Missing))
	}
	fmt.Fprintf(&text, "%s: %d cluster images, %d container images, %s\n", path, len(report.Images), len(report.Containers), verdict)
	_, err := fmt.Fprint(cmd.OutOrStdout(), text.String())
	return err
}
