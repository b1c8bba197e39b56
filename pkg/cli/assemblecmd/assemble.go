// Package assemblecmd holds the command that makes Slipway's own cluster images.
package assemblecmd

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"slipway/internal/output"
	"slipway/pkg/assemble"
	"slipway/pkg/cli/imagecmd"
	"slipway/pkg/home"
	"slipway/pkg/image"
)

type options struct {
	file, set, arch, tag, lock string
	json                       output.JSONFlag
}

type result struct {
	Image      string            `json:"image"`
	ID         string            `json:"id"`
	Components []image.Component `json:"components"`
}

// Commands returns the assemble command.
func Commands() []*cobra.Command {
	var o options
	names := assemble.Official.Names()
	cmd := &cobra.Command{
		Use:   "assemble NAME... | -f MANIFEST",
		Short: "Make a Kubernetes or pod network image from pinned components",
		Long: "Fetch the components that a manifest pins, check them against a lock file, and\n" +
			"build the image into the store. The built-in manifests are:\n\n  " + strings.Join(names, "\n  "),
		Example: `  slipway assemble kubernetes:v1.34.3 kube-router:v2.1.0
  slipway assemble --set official --arch arm64 kubernetes:v1.34.3
  slipway assemble -f my-kubernetes.yaml`,
		ValidArgs: names,
		Args:      func(_ *cobra.Command, args []string) error { return o.validate(args) },
		RunE:      imagecmd.WithStore(o.run),
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.file, "file", "f", "", "`manifest` to use in place of a built-in one")
	flags.StringVar(&o.set, "set", "", "`set` of built-in manifests: official, or packages (the default if micromamba is installed)")
	flags.StringVar(&o.arch, "arch", runtime.GOARCH, "architecture of the hosts: `amd64|arm64` (default this machine's)")
	flags.Lookup("arch").DefValue = "" // the manual is the same on every machine
	flags.StringVarP(&o.tag, "tag", "t", "", "`name` of the image, in place of the manifest's")
	flags.StringVar(&o.lock, "lock", "", "lock `file` (default checksums.lock beside the manifest, or in $SLIPWAY_HOME)")
	o.json.Add(flags)
	cmd.MarkFlagsMutuallyExclusive("file", "set")
	imagecmd.AddStoreFlags(flags)
	return []*cobra.Command{cmd}
}

func (o *options) validate(names []string) error {
	switch {
	case (len(names) == 0) == (o.file == ""):
		return fmt.Errorf("give either -f MANIFEST or names among %s", strings.Join(assemble.Official.Names(), ", "))
	case len(names) > 1 && o.tag != "":
		return errors.New("--tag names one image: assemble them one at a time")
	}
	return nil
}

func (o *options) manifests(names []string) ([]*assemble.Manifest, error) {
	if o.file != "" {
		manifest, err := assemble.LoadFile(o.file, o.arch)
		return []*assemble.Manifest{manifest}, err
	}
	set := assemble.Set(o.set)
	if set == "" {
		set = assemble.DefaultSet()
	}
	var manifests []*assemble.Manifest
	for _, name := range names {
		manifest, err := set.Load(name, o.arch)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

func (o *options) lockFile(dir home.Dir) string {
	switch {
	case o.lock != "":
		return o.lock
	case o.file != "":
		return filepath.Join(filepath.Dir(o.file), assemble.LockName)
	}
	return filepath.Join(string(dir), assemble.LockName)
}

func (o *options) run(cmd *cobra.Command, names []string, store *image.Store) error {
	manifests, err := o.manifests(names)
	if err != nil {
		return err
	}
	dir, err := home.Find()
	if err != nil {
		return err
	}
	lock, err := assemble.OpenLock(o.lockFile(dir))
	if err != nil {
		return err
	}
	assembler := assemble.Assembler{Cache: dir.Cache(assemble.CacheKind), Lock: lock, Progress: cmd.ErrOrStderr(), System: store.System()}
	var results []result
	var lines strings.Builder
	for _, manifest := range manifests {
		if o.tag != "" {
			manifest.Image = o.tag
		}
		assembly, err := assembler.Fetch(cmd.Context(), manifest)
		if err != nil {
			return fmt.Errorf("%s: %w", manifest.Image, err)
		}
		id, err := assembly.Build(cmd.Context(), store)
		if err != nil {
			return fmt.Errorf("%s: %w", manifest.Image, err)
		}
		results = append(results, result{Image: assembly.Image, ID: id, Components: assembly.Components})
		lines.WriteString(assembly.Image + "\n")
	}
	if o.json {
		return output.JSON(cmd.OutOrStdout(), results)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), lines.String())
	return err
}
