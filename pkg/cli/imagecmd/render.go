package imagecmd

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/home"
	"slipway/pkg/image"
	"slipway/pkg/render"
	"slipway/pkg/tree"
)

// renderFlags are what render and create share.
type renderFlags struct{ env []string }

func (f *renderFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set a variable, as `name=value`")
	addPlatformFlags(flags)
	AddPublicKeyFlag(flags)
}

// render returns the image with the files that a host would receive.
func (f *renderFlags) render(cmd *cobra.Command, store *image.Store, ref string) (*contract.Image, error) {
	given, err := clusterfile.ParseEnv(f.env)
	if err != nil {
		return nil, err
	}
	system, err := access(cmd)
	if err != nil {
		return nil, err
	}
	img, err := store.Mount(cmd.Context(), ref, system.ArchitectureChoice)
	if err != nil {
		return nil, err
	}
	prepared, err := render.Prepare(img, nil)
	if err != nil {
		return nil, err
	}
	for _, note := range prepared.Notes() {
		cmd.PrintErrln(note)
	}
	env := map[string]string{}
	if img.Native() {
		env["registryPassword"] = "made-for-each-cluster"
	}
	maps.Copy(env, img.Env)
	if img.Type() == contract.Rootfs {
		env["SEALOS_SYS_KUBE_VERSION"] = img.KubeVersion()
	}
	maps.Copy(env, given)
	img.Files, err = prepared.Render(env)
	return img, err
}

func renderCommand() *cobra.Command {
	var (
		f   renderFlags
		dir string
	)
	cmd := &cobra.Command{
		Use:     "render IMAGE -o DIR",
		Short:   "Write the files that a host would receive from an image",
		Example: "  slipway render myapp:v1 -o out -e REPLICAS=3",
		Args:    cobra.ExactArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
			img, err := f.render(cmd, store, args[0])
			if err != nil {
				return err
			}
			return writeTree(img.Files, dir)
		}),
	}
	f.add(cmd.Flags())
	cmd.Flags().StringVarP(&dir, "output", "o", "", "new or empty `folder` to write")
	_ = cmd.MarkFlagRequired("output")
	return cmd
}

func createCommand() *cobra.Command {
	var (
		f       renderFlags
		cluster string
		short   bool
	)
	cmd := &cobra.Command{
		Use:     "create IMAGE",
		Short:   "Render an image into a folder of the cache, and print its path",
		Example: `  ls "$(slipway create --short myapp:v1)"`,
		Args:    cobra.ExactArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
			if strings.Contains(cluster, "/") {
				return fmt.Errorf("the cluster name %q has a slash", cluster)
			}
			state, err := home.Find()
			if err != nil {
				return err
			}
			img, err := f.render(cmd, store, args[0])
			if err != nil {
				return err
			}
			dir := filepath.Join(state.Cache("created"), fmt.Sprintf("%s-%.12s", cluster, strings.TrimPrefix(img.ID, "sha256:")))
			if err := os.RemoveAll(dir); err != nil {
				return err
			}
			if err := writeTree(img.Files, dir); err != nil {
				return err
			}
			if !short {
				cmd.PrintErrf("The files of %s are in:\n", args[0])
			}
			return printLines(cmd, dir)
		}),
	}
	f.add(cmd.Flags())
	cmd.Flags().StringVarP(&cluster, "cluster", "c", "default", "`name` that the folder starts with")
	cmd.Flags().BoolVar(&short, "short", false, "print only the path")
	return cmd
}

// writeTree copies files into dir, which must be new or empty. It is closed to other users,
// since rendered files may hold passwords.
func writeTree(files tree.Tree, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return cmp.Or(err, fmt.Errorf("%s is not empty: name a new folder", dir))
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	for _, f := range files {
		if err := cmp.Or(root.MkdirAll(filepath.Dir(f.Path), 0o755), writeFile(root, f)); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(root *os.Root, f tree.File) error {
	switch f.Mode.Type() {
	case fs.ModeDir:
		return root.MkdirAll(f.Path, f.Mode.Perm())
	case fs.ModeSymlink:
		return root.Symlink(f.Link, f.Path)
	}
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := root.OpenFile(f.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.Mode.Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Close())
}
