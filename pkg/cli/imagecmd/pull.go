package imagecmd

import (
	"github.com/spf13/cobra"
	buildahcli "go.podman.io/buildah/pkg/cli"
	"go.podman.io/common/pkg/config"

	"slipway/pkg/image"
)

func pullCommand() *cobra.Command {
	var (
		shared         copyFlags
		allTags        bool
		noSignatures   bool
		policy         string
		decryptionKeys []string
	)
	cmd := &cobra.Command{
		Use:     "pull IMAGE...",
		Short:   "Fetch images from a registry",
		Example: "  slipway pull labring/helm:v3.12.0\n  slipway pull --platform linux/arm64 registry.example.com/team/myapp:v1",
		Args:    cobra.MinimumNArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, refs []string, store *image.Store) (err error) {
			var options image.PullOptions
			if options.CopyOptions, err = shared.options(cmd); err != nil {
				return err
			}
			if options.Policy, err = config.ParsePullPolicy(policy); err != nil {
				return err
			}
			if options.OciDecryptConfig, err = buildahcli.DecryptConfig(decryptionKeys); err != nil {
				return err
			}
			options.AllTags, options.RemoveSignatures = allTags, noSignatures
			for _, ref := range refs {
				ids, err := store.Pull(cmd.Context(), ref, options)
				if err != nil {
					return err
				}
				if err := printLines(cmd, ids...); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	shared.add(flags)
	addPlatformFlags(flags)
	AddPublicKeyFlag(flags)
	flags.BoolVarP(&allTags, "all-tags", "a", false, "fetch every tag of the repository")
	flags.BoolVar(&noSignatures, "remove-signatures", false, "do not keep signatures")
	flags.StringVar(&policy, "policy", "always", "when to fetch: always, missing, ifnewer or never")
	flags.StringSliceVar(&decryptionKeys, "decryption-key", nil, "`key` of an encrypted image")
	return cmd
}
