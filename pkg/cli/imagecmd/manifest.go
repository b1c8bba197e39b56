package imagecmd

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.podman.io/common/libimage"

	"slipway/internal/output"
	"slipway/pkg/image"
)

func manifestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifest",
		Short: "Join images of several architectures under one name",
		Example: `  slipway manifest create myapp:v1 myapp:v1-amd64 myapp:v1-arm64
  slipway manifest push myapp:v1 registry.example.com/team/myapp:v1`,
	}
	push := pushCommand()
	push.Use, push.Short = "push LIST [DESTINATION]", "Send a manifest list and its images to a registry"
	push.Example = "  slipway manifest push myapp:v1 registry.example.com/team/myapp:v1"
	cmd.AddCommand(
		manifestCreateCommand(), manifestAddCommand(), manifestAnnotateCommand(), manifestRemoveCommand(),
		manifestInspectCommand(), manifestExistsCommand(), manifestRmCommand(), push,
	)
	return cmd
}

// withList makes a RunE for a command whose first argument is a manifest list.
func withList(run func(cmd *cobra.Command, args []string, store *image.Store, list *libimage.ManifestList) error) func(*cobra.Command, []string) error {
	return WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
		list, err := store.ManifestList(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd, args[1:], store, list)
	})
}

func addEntryFlags(flags *pflag.FlagSet) {
	addAccessFlags(flags)
	flags.Bool("all", false, "of an image that is itself a list, add every entry")
	flags.Bool("insecure", false, "the same as --tls-verify=false")
	_ = flags.MarkHidden("insecure")
}

func addEntry(cmd *cobra.Command, store *image.Store, list *libimage.ManifestList, ref string) (digest.Digest, error) {
	system, err := access(cmd)
	if err != nil {
		return "", err
	}
	options := libimage.ManifestListAddOptions{
		AuthFilePath: system.AuthFilePath, CertDirPath: system.DockerCertPath, InsecureSkipTLSVerify: system.DockerInsecureSkipTLSVerify,
	}
	options.All, _ = cmd.Flags().GetBool("all")
	if login := system.DockerAuthConfig; login != nil {
		options.Username, options.Password = login.Username, login.Password
	}
	return store.AddToList(cmd.Context(), list, ref, &options)
}

func addAnnotateFlags(flags *pflag.FlagSet, options *libimage.ManifestListAnnotateOptions) {
	flags.StringVar(&options.OS, "os", "", "set the entry's operating `system`")
	flags.StringVar(&options.Architecture, "arch", "", "set the entry's `architecture`")
	flags.StringVar(&options.Variant, "variant", "", "set the architecture's `variant`")
	flags.StringVar(&options.OSVersion, "os-version", "", "set the operating system's `version`")
	flags.StringSliceVar(&options.Features, "features", nil, "set the entry's `features`")
	flags.StringSliceVar(&options.OSFeatures, "os-features", nil, "set the operating system's `features`")
	flags.StringToStringVar(&options.Annotations, "annotation", nil, "set an annotation, as `name=value`")
}

func manifestCreateCommand() *cobra.Command {
	var amend bool
	cmd := &cobra.Command{
		Use:     "create LIST [IMAGE...]",
		Short:   "Make a manifest list",
		Example: "  slipway manifest create myapp:v1 myapp:v1-amd64 myapp:v1-arm64",
		Args:    cobra.MinimumNArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
			ctx, name := cmd.Context(), args[0]
			list, err := store.ManifestList(ctx, name)
			isNew := errors.Is(err, image.ErrNotFound)
			if isNew {
				if _, err = store.SetList(ctx, []string{name}, nil); err == nil {
					list, err = store.ManifestList(ctx, name)
				}
			} else if err == nil && !amend {
				err = fmt.Errorf("%s exists: add to it with --amend, or remove it with `slipway manifest rm`", name)
			}
			if err != nil {
				return err
			}
			for _, ref := range args[1:] {
				if _, err := addEntry(cmd, store, list, ref); err != nil {
					if isNew {
						_, undo := store.Remove(ctx, list.ID(), true)
						return errors.Join(err, undo)
					}
					return err
				}
			}
			return printLines(cmd, list.ID())
		}),
	}
	addEntryFlags(cmd.Flags())
	cmd.Flags().BoolVar(&amend, "amend", false, "add to the list if it exists")
	return cmd
}

func manifestAddCommand() *cobra.Command {
	var annotations libimage.ManifestListAnnotateOptions
	cmd := &cobra.Command{
		Use:     "add LIST IMAGE",
		Short:   "Add an image to a manifest list",
		Example: "  slipway manifest add myapp:v1 myapp:v1-arm64",
		Args:    cobra.ExactArgs(2),
		RunE: withList(func(cmd *cobra.Command, args []string, store *image.Store, list *libimage.ManifestList) error {
			added, err := addEntry(cmd, store, list, args[0])
			if err != nil {
				return err
			}
			return annotate(cmd, list, added, &annotations)
		}),
	}
	addEntryFlags(cmd.Flags())
	addAnnotateFlags(cmd.Flags(), &annotations)
	return cmd
}

func annotate(cmd *cobra.Command, list *libimage.ManifestList, entry digest.Digest, options *libimage.ManifestListAnnotateOptions) error {
	if err := list.AnnotateInstance(entry, options); err != nil {
		return err
	}
	return printLines(cmd, list.ID()+": "+entry.String())
}

// entryDigest accepts a digest, or the name of an image.
func entryDigest(cmd *cobra.Command, store *image.Store, entry string) (digest.Digest, error) {
	if parsed, err := digest.Parse(entry); err == nil {
		return parsed, nil
	}
	raw, err := store.Manifest(cmd.Context(), entry, store.System())
	return digest.FromBytes(raw), err
}

func manifestAnnotateCommand() *cobra.Command {
	var annotations libimage.ManifestListAnnotateOptions
	cmd := &cobra.Command{
		Use:     "annotate LIST DIGEST|IMAGE",
		Short:   "Change what a manifest list says of an image",
		Example: "  slipway manifest annotate --variant v8 myapp:v1 myapp:v1-arm64",
		Args:    cobra.ExactArgs(2),
		RunE: withList(func(cmd *cobra.Command, args []string, store *image.Store, list *libimage.ManifestList) error {
			entry, err := entryDigest(cmd, store, args[0])
			if err != nil {
				return err
			}
			return annotate(cmd, list, entry, &annotations)
		}),
	}
	addAnnotateFlags(cmd.Flags(), &annotations)
	return cmd
}

func manifestRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove LIST DIGEST|IMAGE",
		Short:   "Take an image out of a manifest list",
		Example: "  slipway manifest remove myapp:v1 myapp:v1-arm64",
		Args:    cobra.ExactArgs(2),
		RunE: withList(func(cmd *cobra.Command, args []string, store *image.Store, list *libimage.ManifestList) error {
			entry, err := entryDigest(cmd, store, args[0])
			if err != nil {
				return err
			}
			if err := list.RemoveInstance(entry); err != nil {
				return err
			}
			return printLines(cmd, list.ID()+": "+entry.String())
		}),
	}
}

func manifestInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inspect LIST",
		Short:   "Print a manifest list, from the store or a registry",
		Example: "  slipway manifest inspect myapp:v1",
		Args:    cobra.ExactArgs(1),
		RunE:    WithStore(printManifest),
	}
	addAccessFlags(cmd.Flags())
	new(output.JSONFlag).Add(cmd.Flags())
	return cmd
}

func printManifest(cmd *cobra.Command, args []string, store *image.Store) error {
	system, err := access(cmd)
	if err != nil {
		return err
	}
	raw, err := store.Manifest(cmd.Context(), args[0], store.SystemWith(system))
	if err != nil {
		return err
	}
	return output.JSON(cmd.OutOrStdout(), json.RawMessage(raw))
}

func manifestExistsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "exists LIST",
		Short:   "Exit with 0 if the store has a manifest list, else with 1",
		Example: "  slipway manifest exists myapp:v1 || slipway manifest create myapp:v1",
		Args:    cobra.ExactArgs(1),
		RunE:    withList(func(*cobra.Command, []string, *image.Store, *libimage.ManifestList) error { return nil }),
	}
}

func manifestRmCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm LIST...",
		Short:   "Remove manifest lists, and keep their images",
		Example: "  slipway manifest rm myapp:v1",
		Args:    cobra.MinimumNArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, names []string, store *image.Store) error {
			for _, name := range names {
				if _, err := store.ManifestList(cmd.Context(), name); err != nil {
					return err
				}
			}
			return remove(cmd, store, names, false)
		}),
	}
}
