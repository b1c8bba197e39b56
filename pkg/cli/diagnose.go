package cli

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"slipway/pkg/engine"
	"slipway/pkg/mask"
)

func diagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diagnose",
		Short: "Pack logs and facts from all hosts, without secrets",
		Long: "Diagnose packs each host's facts, journals and control plane logs, with the\n" +
			"cluster's nodes, pods and events. It reads no key and no Secret, and masks\nthe secrets that it knows or recognises.",
		Example: "  slipway diagnose -o report.tar.gz",
		Args:    cobra.NoArgs,
	}
	t := newTarget(cmd)
	path := cmd.Flags().StringP("output", "o", "slipway-diagnosis.tar.gz", "the `file` to write")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return t.with(false, func(ctx context.Context, s *engine.Session) error {
			if _, err := s.Existing(); err != nil {
				return err
			}
			file, err := os.OpenFile(*path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
			if err != nil {
				return err
			}
			packed := gzip.NewWriter(file)
			archive := tar.NewWriter(packed)
			var writing sync.Mutex
			err = s.Diagnose(ctx, func(name, text string) error {
				text = mask.Text(t.reporter.Mask(text))
				writing.Lock()
				defer writing.Unlock()
				if err := archive.WriteHeader(&tar.Header{Name: s.Name + "/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()}); err != nil {
					return err
				}
				_, err := archive.Write([]byte(text))
				return err
			})
			if err := errors.Join(err, archive.Close(), packed.Close(), file.Close()); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), *path)
			return nil
		})
	}
	return cmd
}
