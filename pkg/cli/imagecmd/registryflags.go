package imagecmd

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.podman.io/buildah/pkg/parse"
	"go.podman.io/common/libimage"
	"go.podman.io/common/pkg/auth"
	"go.podman.io/image/v5/types"
)

const tlsVerifyUsage = "verify the registry's TLS certificate"

// addAccessFlags adds the flags that buildah's parse.SystemContextFromOptions reads.
func addAccessFlags(flags *pflag.FlagSet) {
	flags.String("authfile", auth.GetDefaultAuthFile(), "`file` of logins")
	flags.String("cert-dir", "", "`folder` of the registry's certificates")
	flags.String("creds", "", "`user[:password]` for the registry")
	flags.Bool("tls-verify", true, tlsVerifyUsage)
	flags.String("signature-policy", "", "policy.json `file`")
	_ = flags.MarkHidden("signature-policy")
}

func addPlatformFlags(flags *pflag.FlagSet) {
	flags.StringSlice("platform", nil, "`os/arch` to take from a manifest list")
	for _, part := range []string{"os", "arch", "variant"} {
		flags.String(part, "", "the "+part+" part of --platform")
	}
}

// copyFlags are what pull and push share.
type copyFlags struct {
	retry      uint
	retryDelay time.Duration
}

func (f *copyFlags) add(flags *pflag.FlagSet) {
	addAccessFlags(flags)
	flags.BoolP("quiet", "q", false, "print no progress")
	flags.UintVar(&f.retry, "retry", 3, "times to try again after a passing fault")
	flags.DurationVar(&f.retryDelay, "retry-delay", 2*time.Second, "time between tries")
}

func (f *copyFlags) options(cmd *cobra.Command) (libimage.CopyOptions, error) {
	system, err := access(cmd)
	if err != nil {
		return libimage.CopyOptions{}, err
	}
	options := libimage.CopyOptions{
		AuthFilePath: system.AuthFilePath, CertDirPath: system.DockerCertPath,
		InsecureSkipTLSVerify: system.DockerInsecureSkipTLSVerify, SignaturePolicyPath: system.SignaturePolicyPath,
		OS: system.OSChoice, Architecture: system.ArchitectureChoice, Variant: system.VariantChoice,
		MaxRetries: &f.retry, RetryDelay: &f.retryDelay,
	}
	if login := system.DockerAuthConfig; login != nil {
		options.Username, options.Password = login.Username, login.Password
	}
	return options, nil
}

// access reads the access and platform flags that cmd has.
func access(cmd *cobra.Command) (*types.SystemContext, error) {
	if platforms, _ := cmd.Flags().GetStringSlice("platform"); len(platforms) > 1 {
		return nil, fmt.Errorf("%s takes one --platform at a time", cmd.Name())
	}
	if file, _ := cmd.Flags().GetString("authfile"); cmd.Flags().Changed("authfile") {
		if err := auth.CheckAuthFile(file); err != nil {
			return nil, err
		}
	}
	return parse.SystemContextFromOptions(cmd)
}
