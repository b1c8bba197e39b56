package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"slipway/pkg/clusterfile"
	"slipway/pkg/engine"
)

func adoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt",
		Short: "Take over a cluster that sealos made",
		Long: "Adopt reads the Clusterfile that sealos saved, here or on a master, and takes\n" +
			"the cluster over without restarting its workloads. It needs every host, and the\n" +
			"images that sealos installed. Afterwards, do not change the cluster with sealos.",
		Example: "  slipway adopt --dry-run\n  slipway adopt --via 192.0.2.10",
		Args:    cobra.NoArgs,
	}
	c := newChange(cmd)
	file := cmd.Flags().StringP("Clusterfile", "f", "", "the `file` that sealos saved (default ~/.sealos/NAME/Clusterfile)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		saved, err := c.savedBySealos(*file)
		if err != nil {
			return err
		}
		if saved != nil {
			c.known = saved.Cluster
		}
		return c.do(func(s *engine.Session, d *engine.Draft) error { return s.Adopt(cmd.Context(), d, saved) })
	}
	return cmd
}

// savedBySealos is nil if the file is to be looked for on a master.
func (t *target) savedBySealos(named string) (*clusterfile.Saved, error) {
	if named == "" && t.via != "" {
		return nil, nil
	}
	home, _ := os.UserHomeDir() // without one, the file is not found
	root := cmp.Or(os.Getenv("SEALOS_RUNTIME_ROOT"), filepath.Join(home, ".sealos"))
	file := cmp.Or(named, filepath.Join(root, cmp.Or(t.name, "default"), "Clusterfile"))
	data, err := os.ReadFile(file)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return clusterfile.LoadSaved(file, data)
}
