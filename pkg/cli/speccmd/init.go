package speccmd

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

//go:embed all:starters
var starters embed.FS

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Start an application or a Clusterfile",
		Example: `  slipway init app myapp
  slipway init clusterfile`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	app := &cobra.Command{
		Use:   "app [DIR]",
		Short: "Start an application: a Kubefile, and manifests or a Helm chart",
		Example: `  slipway init app myapp
  slipway init app --chart myapp`,
		Args: cobra.MaximumNArgs(1),
	}
	chart := app.Flags().Bool("chart", false, "start from a Helm chart instead of manifests")
	app.RunE = func(cmd *cobra.Command, args []string) error {
		starter := "manifests"
		if *chart {
			starter = "chart"
		}
		dir := folder(args)
		return start(cmd, starter, dir, "slipway build -t myapp:v1 "+dir+" && slipway run myapp:v1")
	}
	cmd.AddCommand(app, &cobra.Command{
		Use:     "clusterfile [DIR]",
		Short:   "Start a Clusterfile, with its settings explained",
		Example: "  slipway init clusterfile",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := folder(args)
			return start(cmd, "clusterfile", dir, "list your hosts in it, then slipway plan -f "+filepath.Join(dir, "Clusterfile"))
		},
	})
	return cmd
}

func folder(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

// start copies a starter's files, or none of them if one exists.
func start(cmd *cobra.Command, starter, dir, next string) error {
	cmd.SilenceUsage = true
	files, err := fs.Sub(starters, "starters/"+starter)
	if err != nil {
		return err
	}
	var made []string
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := filepath.Join(dir, name)
		made = append(made, target)
		if _, err = os.Lstat(target); err == nil {
			return fmt.Errorf("%s exists, so nothing was written: name another folder", target)
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return err
	}
	if starter == "clusterfile" { // it may come to hold a password
		if err := os.Chmod(made[0], 0o600); err != nil {
			return err
		}
	}
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), strings.Join(made, "\n")); err != nil {
		return err
	}
	cmd.PrintErrln("Next:", next)
	return nil
}
