package imagecmd

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"go.podman.io/common/pkg/auth"
	"go.podman.io/image/v5/types"
	"k8s.io/client-go/tools/clientcmd"

	"slipway/pkg/image"
)

func loginCommand() *cobra.Command {
	var (
		options    = auth.LoginOptions{AcceptRepositories: true}
		tlsVerify  bool
		kubeconfig string
	)
	cmd := &cobra.Command{
		Use:     "login REGISTRY",
		Short:   "Log in to a registry",
		Example: "  slipway login -u alice --password-stdin registry.example.com < password.txt",
		Args:    cobra.ExactArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, args []string, store *image.Store) (err error) {
			options.Stdin, options.Stdout = cmd.InOrStdin(), cmd.OutOrStdout()
			if kubeconfig != "" {
				if options.Username, options.Password, err = kubeconfigLogin(kubeconfig); err != nil {
					return err
				}
			}
			system := store.System()
			system.AuthFilePath = "" // the flag's default gives it
			if cmd.Flags().Changed("tls-verify") {
				system.DockerInsecureSkipTLSVerify = types.NewOptionalBool(!tlsVerify)
			}
			return auth.Login(cmd.Context(), system, &options, args)
		}),
	}
	flags := cmd.Flags()
	flags.AddFlagSet(auth.GetLoginFlags(&options))
	flags.BoolVar(&tlsVerify, "tls-verify", true, tlsVerifyUsage)
	flags.StringVarP(&kubeconfig, "kubeconfig", "k", "", "send this kubeconfig `file` as the password, as sealos's hub expects")
	cmd.MarkFlagsMutuallyExclusive("username", "kubeconfig")
	return cmd
}

// kubeconfigLogin returns the current context's user, and the whole file.
func kubeconfigLogin(path string) (user, password string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	config, err := clientcmd.Load(text)
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", path, err)
	}
	current, ok := config.Contexts[config.CurrentContext]
	if !ok {
		return "", "", fmt.Errorf("%s has no current context", path)
	}
	return current.AuthInfo, string(text), nil
}

func logoutCommand() *cobra.Command {
	options := auth.LogoutOptions{AcceptRepositories: true}
	cmd := &cobra.Command{
		Use:     "logout [REGISTRY]",
		Short:   "Forget the login to a registry",
		Example: "  slipway logout registry.example.com",
		Args:    cobra.MaximumNArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
			options.Stdout = cmd.OutOrStdout()
			system := store.System()
			system.AuthFilePath = ""
			return auth.Logout(system, &options, args)
		}),
	}
	cmd.Flags().AddFlagSet(auth.GetLogoutFlags(&options))
	return cmd
}
