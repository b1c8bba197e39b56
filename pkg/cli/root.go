// Package cli is the slipway command: flags, prompts, results and exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"slipway/internal/output"
	"slipway/pkg/cli/assemblecmd"
	"slipway/pkg/cli/bundlecmd"
	"slipway/pkg/cli/imagecmd"
	"slipway/pkg/cli/labcmd"
	"slipway/pkg/cli/speccmd"
)

// exitStatus ends the program with a status, once all has been said.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// differs is the status of plan and status when the cluster is not as wanted.
const differs exitStatus = 2

// memoryLimit makes the collector work harder, rather than let the process pass 300 MB.
const memoryLimit = 180 << 20

// Main runs the command line and returns the exit status.
func Main() int {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second Ctrl-C ends the process at once, which is safe too.
	context.AfterFunc(ctx, stop)

	err := Root().ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "slipway:", err)
		return 1
	}
	return 0
}

// Root returns the command with all its subcommands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "slipway",
		Short: "Package Kubernetes and applications as images, and run them on SSH hosts",
		Example: `  slipway run slipway/kubernetes:v1.34.3 slipway/kube-router:v2.1.0 \
    --masters 192.0.2.10 --nodes 192.0.2.11
  slipway apply -f Clusterfile
  slipway build -t myapp .`,
		Version:      version().String(),
		SilenceUsage: true, SilenceErrors: true,
	}
	root.PersistentFlags().Bool("debug", false, "show all that the log gets")
	// Help fits 80 columns.
	root.SetUsageTemplate(strings.NewReplacer(".FlagUsages", ".FlagUsagesWrapped 80", " information about a command", "").Replace(root.UsageTemplate()))
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Changing a cluster", []*cobra.Command{
			runCommand(), applyCommand(), planCommand(), addCommand(), deleteCommand(), uninstallCommand(), rollbackCommand(), resetCommand(), adoptCommand(),
		}},
		{"Operating a cluster", []*cobra.Command{
			statusCommand(), kubeconfigCommand(), execCommand(), scpCommand(), certCommand(), backupCommand(), restoreCommand(), diagnoseCommand(), pruneCommand(),
		}},
		{"Clusterfiles", append(speccmd.Commands(), genCommand())},
		{"Images", append(imagecmd.Commands(), assemblecmd.Commands()...)},
		{"Offline sites", bundlecmd.Commands()},
		{"Trying things out", labcmd.Commands()},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(versionCommand())
	return root
}

// report writes a result as JSON if -o asks for it, and otherwise as text does.
func report[T any](cmd *cobra.Command, result T, text func(io.Writer)) error {
	format, err := cmd.Flags().GetString("output")
	switch {
	case err != nil || format == "":
		text(cmd.OutOrStdout())
		return nil
	case format == "json":
		return output.JSON(cmd.OutOrStdout(), result)
	case format == "yaml":
		data, err := yaml.Marshal(result)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(data)
		}
		return err
	}
	return fmt.Errorf("-o takes json or yaml, not %q", format)
}

func addOutputFlag(cmd *cobra.Command) {
	cmd.Flags().StringP("output", "o", "", "print the result in a `format`: json or yaml")
}
