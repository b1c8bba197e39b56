package imagecmd

import (
	"errors"
	"fmt"
	"os"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"
	buildahcli "go.podman.io/buildah/pkg/cli"
	"go.podman.io/image/v5/manifest"
	"go.podman.io/image/v5/pkg/compression"

	"slipway/pkg/image"
)

type pushFlags struct {
	copyFlags
	all, remove, uncompressed       bool
	digestFile, format, compression string
	level                           int
	signBy, signKey, passphraseFile string
	encryptionKeys                  []string
	encryptLayers                   []int
}

func pushCommand() *cobra.Command {
	var f pushFlags
	cmd := &cobra.Command{
		Use:   "push IMAGE [DESTINATION]",
		Short: "Send an image or a manifest list to a registry",
		Example: `  slipway push myapp:v1 registry.example.com/team/myapp:v1
  slipway push --sign-by-sigstore-private-key team.key example.com/myapp:v1`,
		Args: cobra.RangeArgs(1, 2),
		RunE: WithStore(f.run),
	}
	flags := cmd.Flags()
	f.add(flags)
	flags.BoolVar(&f.all, "all", true, "send a manifest list's images too")
	flags.BoolVar(&f.remove, "rm", false, "remove it from the store afterwards")
	flags.BoolVarP(&f.uncompressed, "disable-compression", "D", false, "do not compress layers for a dir: or oci: destination")
	flags.StringVar(&f.digestFile, "digestfile", "", "write the digest to this `file`")
	flags.StringVarP(&f.format, "format", "f", "", "manifest `type`: oci, v2s2 or v2s1")
	flags.StringVar(&f.compression, "compression-format", "", "`algorithm`: gzip or zstd")
	flags.IntVar(&f.level, "compression-level", 0, "`level` of compression")
	flags.StringVar(&f.signBy, "sign-by", "", "sign with the GPG key of this `fingerprint`")
	flags.StringVar(&f.signKey, "sign-by-sigstore-private-key", "", "sign with the key in this `file`")
	flags.StringVar(&f.passphraseFile, "sign-passphrase-file", "", "`file` of the signing key's passphrase")
	flags.StringSliceVar(&f.encryptionKeys, "encryption-key", nil, "encrypt with this `key`, such as jwe:key.pem")
	flags.IntSliceVar(&f.encryptLayers, "encrypt-layer", nil, "`index` of a layer to encrypt")
	flags.Bool("remove-signatures", true, "always so: a pulled image's signatures are not sent on")
	for _, name := range []string{"sign-by", "remove-signatures"} {
		_ = flags.MarkHidden(name)
	}
	return cmd
}

func (f *pushFlags) run(cmd *cobra.Command, args []string, store *image.Store) error {
	options, err := f.pushOptions(cmd)
	if err != nil {
		return err
	}
	pushed, err := store.Push(cmd.Context(), args[0], append(args, "")[1], options)
	if err != nil {
		return err
	}
	if f.digestFile != "" {
		if err := os.WriteFile(f.digestFile, []byte(pushed), 0o644); err != nil {
			return err
		}
	}
	if f.remove {
		if _, err := store.Remove(cmd.Context(), args[0], false); err != nil {
			return err
		}
	}
	return printLines(cmd, pushed.String())
}

func (f *pushFlags) pushOptions(cmd *cobra.Command) (options image.PushOptions, err error) {
	if f.signBy != "" {
		return options, errors.New("GPG signing is not built in: make a key with `slipway keygen` and use --sign-by-sigstore-private-key")
	}
	if options.CopyOptions, err = f.options(cmd); err != nil {
		return options, err
	}
	options.ListOnly = !f.all
	options.OciAcceptUncompressedLayers, options.DirForceCompress = f.uncompressed, !f.uncompressed

	var known bool
	options.ManifestMIMEType, known = map[string]string{
		"": "", "oci": v1.MediaTypeImageManifest, "v2s1": manifest.DockerV2Schema1SignedMediaType,
		"v2s2": manifest.DockerV2Schema2MediaType, "docker": manifest.DockerV2Schema2MediaType,
	}[f.format]
	if !known {
		return options, fmt.Errorf("--format is oci, v2s2 or v2s1, not %q", f.format)
	}
	if f.compression != "" {
		algorithm, err := compression.AlgorithmByName(f.compression)
		if err != nil {
			return options, fmt.Errorf("--compression-format is gzip or zstd: %w", err)
		}
		options.CompressionFormat, options.ForceCompressionFormat = &algorithm, true
	}
	if cmd.Flags().Changed("compression-level") {
		options.CompressionLevel = &f.level
	}
	if f.signKey != "" {
		options.SignBySigstorePrivateKeyFile = f.signKey
		if options.SignSigstorePrivateKeyPassphrase, err = Passphrase(cmd, f.passphraseFile); err != nil {
			return options, err
		}
	}
	options.OciEncryptConfig, options.OciEncryptLayers, err = buildahcli.EncryptConfig(f.encryptionKeys, f.encryptLayers)
	return options, err
}
