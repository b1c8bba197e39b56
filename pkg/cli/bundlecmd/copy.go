package bundlecmd

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"go.podman.io/image/v5/copy"
	"go.podman.io/image/v5/docker"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/signature"
	"go.podman.io/image/v5/types"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/cli/imagecmd"
	"slipway/pkg/image"
)

const maxRepositories = 100_000

func copyCommand() *cobra.Command {
	return copying(&cobra.Command{
		Use:     "copy IMAGE REGISTRY",
		Short:   "Copy a container image to another registry",
		Example: "  slipway registry copy -a nginx:1.27 registry.example.com:5000",
	}, func(_ *cobra.Command, _ *types.SystemContext, name string) ([]string, error) {
		return []string{name}, nil
	})
}

func syncCommand() *cobra.Command {
	return copying(&cobra.Command{
		Use:     "sync SOURCE REGISTRY",
		Short:   "Copy every tagged image of one registry to another",
		Example: "  slipway registry sync 127.0.0.1:5000 registry.example.com \\\n    --insecure-registry 127.0.0.1:5000",
	}, catalogue)
}

func catalogue(cmd *cobra.Command, system *types.SystemContext, host string) ([]string, error) {
	repositories, err := docker.SearchRegistry(cmd.Context(), system, host, "", maxRepositories)
	if err != nil {
		return nil, fmt.Errorf("listing the repositories of %s: %w", host, err)
	}
	var names []string
	for _, repository := range repositories {
		name := host + "/" + repository.Name
		ref, err := docker.ParseReference("//" + name)
		if err != nil {
			return nil, err
		}
		tags, err := docker.GetRepositoryTags(cmd.Context(), system, ref)
		if err != nil {
			cmd.PrintErrf("warning: %s is left out, since its tags cannot be listed: %v\n", name, err)
		}
		for _, tag := range tags {
			names = append(names, name+":"+tag)
		}
	}
	return names, nil
}

// copying completes a command that copies the images which list makes of its first argument.
func copying(cmd *cobra.Command, list func(*cobra.Command, *types.SystemContext, string) ([]string, error)) *cobra.Command {
	flags := cmd.Flags()
	all := flags.BoolP("all", "a", false, "copy every platform of an index, which keeps its digest")
	system := flags.String("override-os", "linux", "operating `system` to take from an index")
	arch := flags.String("override-arch", "", "`architecture` to take from an index (default this machine's)")
	variant := flags.String("override-variant", "", "`variant` to take from an index")
	cmd.Args = cobra.ExactArgs(2)
	cmd.RunE = imagecmd.WithStore(func(cmd *cobra.Command, args []string, store *image.Store) (err error) {
		options := copy.Options{SourceCtx: store.System(), DestinationCtx: store.System(), PreserveDigests: true, RemoveSignatures: true}
		options.SourceCtx.OSChoice, options.SourceCtx.ArchitectureChoice, options.SourceCtx.VariantChoice = *system, *arch, *variant
		if *all {
			options.ImageListSelection = copy.CopyAllImages
		}
		names, err := list(cmd, options.SourceCtx, args[0])
		if err != nil {
			return err
		}
		policy, err := signature.DefaultPolicy(options.SourceCtx)
		if err != nil {
			return err
		}
		checker, err := signature.NewPolicyContext(policy)
		if err != nil {
			return err
		}
		for _, name := range names {
			if failed := copyImage(cmd, checker, name, args[1], options); failed != nil {
				err = errors.Join(err, fmt.Errorf("copying %s: %w", name, failed))
			}
		}
		return errors.Join(err, checker.Destroy())
	})
	return cmd
}

func copyImage(cmd *cobra.Command, checker *signature.PolicyContext, name, to string, options copy.Options) error {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return err
	}
	source, err := docker.NewReference(named)
	if err != nil {
		return err
	}
	inner, err := registry.ParseRef(named.String())
	if err != nil {
		return err
	}
	if inner.Digest != "" {
		options.ImageListSelection = copy.CopyAllImages
	}
	// Unlike the source, the target is never taken to be on Docker Hub.
	copied, err := reference.ParseNamed(to + "/" + inner.String())
	if err != nil {
		return fmt.Errorf("%q is not a registry's address, like registry.example.com:5000: %w", to, err)
	}
	target, err := docker.NewReference(copied)
	if err != nil {
		return err
	}
	if _, err := copy.Image(cmd.Context(), checker, target, source, &options); err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), copied)
	return err
}
