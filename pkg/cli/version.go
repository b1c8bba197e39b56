package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// describedAs is what git describe said of the source; the Makefile sets it when linking.
var describedAs string //nolint:gochecknoglobals // only the linker writes it

type versionInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func version() versionInfo {
	built := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return versionInfo{cmp.Or(describedAs, built), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (v versionInfo) String() string { return fmt.Sprintf("%s (%s, %s)", v.Version, v.Go, v.Platform) }

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print Slipway's version", Example: "  slipway version -o json", Args: cobra.NoArgs}
	short := cmd.Flags().Bool("short", false, "print the version alone")
	addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return report(cmd, version(), func(w io.Writer) {
			if *short {
				fmt.Fprintln(w, version().Version)
			} else {
				fmt.Fprintln(w, "slipway", version())
			}
		})
	}
	return cmd
}
