package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"slipway/pkg/engine"
	"slipway/pkg/state"
)

func pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Free what nothing uses, here and on hosts",
		Long: "Prune takes from the cluster's hosts the files and bundled container images that\n" +
			"no installed image has, and empties this machine's caches. With --images it also\n" +
			"removes the store's unnamed images that no cluster could roll back to.",
		Example: "  slipway prune\n  slipway prune --images",
		Args:    cobra.NoArgs,
	}
	c := newChange(cmd)
	c.options.Prune, c.next = true, ""
	images := cmd.Flags().Bool("images", false, "also remove unnamed images from the store, which podman and buildah share")
	cmd.RunE = func(*cobra.Command, []string) error {
		return c.do(func(s *engine.Session, _ *engine.Draft) error {
			if !c.dryRun {
				if err := c.pruneHere(s, *images); err != nil {
					return err
				}
			}
			_, err := s.Existing()
			if errors.Is(err, engine.ErrNoCluster) && c.name == "" {
				return exitStatus(0)
			}
			return err
		})
	}
	return cmd
}

func (c *change) pruneHere(s *engine.Session, images bool) error {
	for _, cache := range []string{"packed", "fetched"} {
		if err := os.RemoveAll(s.Home.Cache(cache)); err != nil {
			return err
		}
	}
	if !images {
		return nil
	}
	keep, err := state.ImagesInUse(s.Home.Cluster(""))
	if err != nil {
		return err
	}
	store, err := c.store()
	if err != nil {
		return err
	}
	removed, err := store.Prune(c.cmd.Context(), keep)
	c.reporter.Note(fmt.Sprintf("%d unnamed images were removed from the store", len(removed)))
	return err
}
