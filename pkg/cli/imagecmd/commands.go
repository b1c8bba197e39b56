// Package imagecmd holds the commands that work on the image store.
package imagecmd

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slipway/pkg/image"
)

// Commands returns the image commands.
func Commands() []*cobra.Command {
	commands := []*cobra.Command{
		buildCommand(), mergeCommand(), imagesCommand(), inspectCommand(), tagCommand(), rmiCommand(),
		pullCommand(), pushCommand(), saveCommand(), loadCommand(), loginCommand(), logoutCommand(),
		manifestCommand(), createCommand(), renderCommand(), keygenCommand(),
	}
	for _, cmd := range commands {
		AddStoreFlags(cmd.PersistentFlags())
	}
	return commands
}

// AddStoreFlags adds the flags that StoreOptions reads, except any that flags already has.
func AddStoreFlags(flags *pflag.FlagSet) {
	store := pflag.NewFlagSet("store", pflag.ContinueOnError)
	store.String("root", "", "`folder` of the image store")
	store.String("runroot", "", "`folder` of the image store's locks and state")
	store.String("storage-driver", "", "storage `driver`, such as overlay or vfs")
	store.StringArray("storage-opt", nil, "`option` of the storage driver")
	store.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != "root" })
	store.StringSlice("insecure-registry", nil, "reach the registry at `host`[:port] without verifying TLS")
	flags.AddFlagSet(store)
}

// AddPublicKeyFlag adds --public-key, which StoreOptions reads.
func AddPublicKeyFlag(flags *pflag.FlagSet) {
	flags.String("public-key", "", "refuse images that are not signed by the key in this `file`")
}

// StoreOptions reads those of the store's flags that cmd has. With --quiet there is no progress.
func StoreOptions(cmd *cobra.Command) image.Options {
	flags := cmd.Flags()
	options := image.Options{Progress: cmd.ErrOrStderr()}
	options.Root, _ = flags.GetString("root")
	options.RunRoot, _ = flags.GetString("runroot")
	options.Driver, _ = flags.GetString("storage-driver")
	options.DriverOptions, _ = flags.GetStringArray("storage-opt")
	options.InsecureRegistries, _ = flags.GetStringSlice("insecure-registry")
	options.PublicKey, _ = flags.GetString("public-key")
	if quiet, _ := flags.GetBool("quiet"); quiet {
		options.Progress = io.Discard
	}
	return options
}

// WithStore makes a command's RunE that has the store open while run runs.
func WithStore(run func(cmd *cobra.Command, args []string, store *image.Store) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cmd.SilenceUsage = true
		store, err := image.Open(StoreOptions(cmd))
		if err != nil {
			return err
		}
		return errors.Join(run(cmd, args, store), store.Close())
	}
}

func printLines(cmd *cobra.Command, lines ...string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), line); err != nil {
			return err
		}
	}
	return nil
}
