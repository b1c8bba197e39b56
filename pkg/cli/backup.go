package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"slipway/pkg/backup"
	"slipway/pkg/cli/speccmd"
	"slipway/pkg/clusterfile"
	"slipway/pkg/engine"
	"slipway/pkg/home"
)

// passphrase reads a backup's passphrase from a file, or asks for it.
func passphrase(cmd *cobra.Command, file string, twice bool) (secret string, err error) {
	ask := secretPrompt(cmd)
	switch {
	case file != "":
		data, readErr := os.ReadFile(file)
		secret, err = strings.TrimRight(string(data), "\r\n"), readErr
	case ask == nil:
		err = errors.New("with no terminal to ask for the passphrase at, give --passphrase-file")
	default:
		if secret, err = ask("Passphrase of the backup: "); err == nil && twice {
			if again, err := ask("Once more: "); err != nil || again != secret {
				return "", errors.New("the passphrases differ")
			}
		}
	}
	if err == nil && secret == "" {
		err = errors.New("the passphrase is empty")
	}
	return secret, err
}

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup -o FILE",
		Short: "Save etcd, the certificate authorities and Slipway's state",
		Long: "Backup writes a file that only you can read, and checks it. It holds every\n" +
			"Secret of the cluster, but no SSH password, no image and no volume's data.",
		Example: "  slipway backup -o cluster.backup --encrypt",
		Args:    cobra.NoArgs,
	}
	t := newTarget(cmd)
	file := cmd.Flags().StringP("output", "o", "", "the `file` to write")
	encrypt := cmd.Flags().Bool("encrypt", false, "ask for a passphrase, and encrypt with it")
	secretFile := cmd.Flags().String("passphrase-file", "", "encrypt with the passphrase in a `file`")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var secret string
		if *encrypt || *secretFile != "" {
			if secret, err = passphrase(cmd, *secretFile, true); err != nil {
				return err
			}
		}
		return t.with(true, func(ctx context.Context, s *engine.Session) error {
			if err := s.Backup(ctx, *file, secret); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The cluster %s is in %s, which has been read back and checked.\n", s.Name, *file)
			return nil
		})
	}
	return cmd
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring a cluster back to a backup",
		Long: "Restore starts the cluster again from a backup: on its own hosts, or on exactly\n" +
			"those given, which may be its survivors or fresh ones. Its images must be in the\nstore, in a registry or on one of its masters.",
		Example: "  slipway restore cluster.backup\n  slipway restore cluster.backup --masters 192.0.2.30 --nodes 192.0.2.31",
		Args:    cobra.ExactArgs(1),
	}
	c, hostFlags := newChange(cmd), speccmd.AddHostFlags(cmd)
	secretFile := cmd.Flags().String("passphrase-file", "", "a `file` with the backup's passphrase")
	hostsFile := cmd.Flags().StringP("Clusterfile", "f", "", "a `file` that names the hosts to restore on")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		on := &clusterfile.Cluster{}
		if on.Hosts, err = hostFlags.Hosts(); *hostsFile != "" {
			on, err = clusterfile.Load(cmd.Context(), clusterfile.Options{File: *hostsFile})
		}
		if err != nil {
			return err
		}
		content, snapshot, err := readBackup(args[0], func() (string, error) { return passphrase(cmd, *secretFile, false) })
		defer os.Remove(snapshot)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if name := cmp.Or(c.name, on.Name); name != "" && name != content.State.Spec.Name {
			return fmt.Errorf("%s is of the cluster %s, not %s", args[0], content.State.Spec.Name, name)
		}
		c.name, c.known = content.State.Spec.Name, on
		return c.do(func(s *engine.Session, d *engine.Draft) error { return s.Restore(d, content, snapshot, on) })
	}
	return cmd
}

// readBackup leaves the backup's snapshot in a private file beside the clusters' folders.
func readBackup(path string, passphrase func() (string, error)) (content *backup.Backup, snapshot string, err error) {
	dir, err := home.Find()
	if err != nil {
		return nil, "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if err := os.MkdirAll(dir.Cluster(""), 0o700); err != nil {
		return nil, "", err
	}
	scratch, err := os.CreateTemp(dir.Cluster(""), ".snapshot")
	if err != nil {
		return nil, "", err
	}
	content, err = backup.Read(file, scratch, passphrase)
	return content, scratch.Name(), errors.Join(err, scratch.Sync(), scratch.Close())
}
