package imagecmd

import (
	"bytes"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"go.podman.io/image/v5/pkg/cli"
	"golang.org/x/term"

	"slipway/pkg/image"
)

func keygenCommand() *cobra.Command {
	var passphraseFile string
	cmd := &cobra.Command{
		Use:     "keygen NAME",
		Short:   "Make the key pair NAME.key and NAME.pub, for signing",
		Example: "  slipway keygen team",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.SilenceUsage = true
			passphrase, err := Passphrase(cmd, passphraseFile)
			if err != nil {
				return err
			}
			if passphraseFile == "" && len(passphrase) > 0 {
				again, err := Passphrase(cmd, "")
				if err != nil || !bytes.Equal(passphrase, again) {
					return errors.Join(err, errors.New("the two passphrases differ"))
				}
			}
			private, public := args[0]+".key", args[0]+".pub"
			if err := image.GenerateKeyPair(private, public, passphrase); err != nil {
				return err
			}
			return printLines(cmd, private, public)
		},
	}
	cmd.Flags().StringVar(&passphraseFile, "passphrase-file", "", "`file` of the passphrase that protects the private key")
	return cmd
}

// Passphrase reads a signing key's passphrase from file, or else asks at the terminal. Without either it is empty.
func Passphrase(cmd *cobra.Command, file string) ([]byte, error) {
	if file != "" {
		passphrase, err := cli.ReadPassphraseFile(file)
		return []byte(passphrase), err
	}
	in, ok := cmd.InOrStdin().(*os.File)
	if !ok || !term.IsTerminal(int(in.Fd())) {
		return []byte{}, nil
	}
	cmd.PrintErr("Passphrase of the signing key: ")
	defer cmd.PrintErrln()
	passphrase, err := term.ReadPassword(int(in.Fd()))
	return append([]byte{}, passphrase...), err // containers/image takes nil for a passphrase not given
}
