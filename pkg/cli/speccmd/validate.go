// Package speccmd has the commands that write and check a spec, and the flags by which other commands take one.
package speccmd

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"slipway/internal/output"
	"slipway/pkg/clusterfile"
	"slipway/pkg/strictyaml"
)

// Commands returns validate and init.
func Commands() []*cobra.Command { return []*cobra.Command{validateCommand(), initCommand()} }

// verdict is what validate prints as JSON.
type verdict struct {
	Valid    bool                 `json:"valid"`
	Cluster  *clusterfile.Cluster `json:"cluster,omitempty"`
	Problems strictyaml.Problems  `json:"problems,omitempty"`
}

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check a Clusterfile, and print it as it was understood",
		Long:  "Check a Clusterfile, and print it as it was understood, with its secrets masked.\nNo host and no image is touched.",
		Example: `  slipway validate -f Clusterfile --values site.yaml
  terraform output -json | slipway validate --tfjson -
  slipway validate --schema > clusterfile.schema.json`,
		Args: cobra.NoArgs,
	}
	file := AddFileFlags(cmd)
	format := cmd.Flags().StringP("output", "o", "yaml", "the `format`: yaml or json")
	schema := cmd.Flags().Bool("schema", false, "print the JSON Schema of a Clusterfile instead, for editors")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *format != "yaml" && *format != "json" {
			return fmt.Errorf("--output is %q: use yaml or json", *format)
		}
		cmd.SilenceUsage = true
		marshal := clusterfile.Schema
		if !*schema {
			cluster, err := file.Load()
			if *format == "json" {
				return errors.Join(err, printVerdict(cmd.OutOrStdout(), cluster, err))
			} else if err != nil {
				return err
			}
			marshal = cluster.Masked().Marshal
		}
		text, err := marshal()
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}

func printVerdict(out io.Writer, cluster *clusterfile.Cluster, failure error) error {
	v := verdict{Valid: failure == nil}
	if failure == nil {
		v.Cluster = cluster.Masked()
	} else if !errors.As(failure, &v.Problems) {
		v.Problems = strictyaml.Problems{{Message: failure.Error()}}
	}
	return output.JSON(out, v)
}
