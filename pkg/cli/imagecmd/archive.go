package imagecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"slipway/pkg/image"
)

type saveFlags struct {
	output, format     string
	gzip, uncompressed bool
}

func saveCommand() *cobra.Command {
	var f saveFlags
	cmd := &cobra.Command{
		Use:     "save -o FILE IMAGE...",
		Short:   "Write images to an archive",
		Example: "  slipway save -o images.tar slipway/kubernetes:v1.34.3 myapp:v1",
		Args:    cobra.MinimumNArgs(1),
		RunE:    WithStore(f.run),
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "`file` to write (default standard output)")
	flags.StringVar(&f.format, "format", "oci-archive", "oci-archive, docker-archive, oci-dir or docker-dir")
	flags.BoolVar(&f.gzip, "compress", false, "compress layers with gzip, in place of the faster zstd")
	flags.BoolVar(&f.uncompressed, "uncompressed", false, "do not compress layers")
	flags.BoolP("quiet", "q", false, "print no progress")
	flags.BoolP("multi-image-archive", "m", true, "always so: every image that is named is saved")
	_ = flags.MarkHidden("multi-image-archive")
	cmd.MarkFlagsMutuallyExclusive("compress", "uncompressed")
	return cmd
}

func (f *saveFlags) run(cmd *cobra.Command, refs []string, store *image.Store) error {
	compression := image.Zstd
	switch f.format {
	case "oci-archive":
	case "docker-archive":
		compression = image.Uncompressed
	case "oci-dir", "docker-dir":
		return f.saveFolder(cmd, refs, store)
	default:
		return fmt.Errorf("--format is oci-archive, docker-archive, oci-dir or docker-dir, not %q", f.format)
	}
	if f.gzip {
		compression = image.Gzip
	} else if f.uncompressed {
		compression = image.Uncompressed
	}
	if !isStandardStream(f.output) {
		return store.Save(cmd.Context(), refs, f.output, compression)
	}

	if out, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(out.Fd())) {
		return errors.New("name the archive with -o FILE, or redirect standard output")
	}
	spool, err := spoolPath(store)
	if err != nil {
		return err
	}
	if err := store.Save(cmd.Context(), refs, spool, compression); err != nil {
		return err
	}
	archive, err := os.Open(spool)
	if err != nil {
		return err
	}
	defer archive.Close()
	_, err = io.Copy(cmd.OutOrStdout(), archive)
	return err
}

func (f *saveFlags) saveFolder(cmd *cobra.Command, refs []string, store *image.Store) error {
	if isStandardStream(f.output) || f.format == "docker-dir" && len(refs) > 1 {
		return fmt.Errorf("--format %s needs -o FOLDER, and a docker-dir holds one image", f.format)
	}
	var options image.PushOptions
	options.DirForceCompress, options.OciAcceptUncompressedLayers = f.gzip, f.uncompressed
	for _, ref := range refs {
		destination := "dir:" + f.output
		if f.format == "oci-dir" {
			destination = "oci:" + f.output + ":" + ref
		}
		if _, err := store.Push(cmd.Context(), ref, destination, options); err != nil {
			return err
		}
	}
	return nil
}

func isStandardStream(path string) bool {
	return path == "" || path == "-" || path == "/dev/stdout" || path == "/dev/stdin"
}

// spoolPath names a temporary file, since archives are not written or read in one pass.
func spoolPath(store *image.Store) (string, error) {
	dir, err := store.TempDir()
	return filepath.Join(dir, "archive"), err
}

func loadCommand() *cobra.Command {
	var input string
	cmd := &cobra.Command{
		Use:     "load -i FILE",
		Short:   "Read images from an archive or a bundle",
		Example: "  slipway load -i images.tar",
		Args:    cobra.MaximumNArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, args []string, store *image.Store) (err error) {
			if input != "" && len(args) > 0 {
				return errors.New("name one archive, with -i or without")
			}
			path := append(args, input)[0]
			if isStandardStream(path) {
				if path, err = spoolInput(cmd, store); err != nil {
					return err
				}
			}
			names, err := store.Load(cmd.Context(), path)
			for i := range names {
				names[i] = "Loaded image: " + names[i]
			}
			return cmp.Or(err, printLines(cmd, names...))
		}),
	}
	cmd.Flags().StringVarP(&input, "input", "i", "", "`file` to read (default standard input)")
	cmd.Flags().BoolP("quiet", "q", false, "print no progress")
	AddPublicKeyFlag(cmd.Flags())
	return cmd
}

func spoolInput(cmd *cobra.Command, store *image.Store) (string, error) {
	if in, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(in.Fd())) {
		return "", errors.New("name the archive with -i FILE, or redirect standard input")
	}
	path, err := spoolPath(store)
	if err != nil {
		return "", err
	}
	spool, err := os.Create(path)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(spool, cmd.InOrStdin())
	return path, errors.Join(err, spool.Close())
}
