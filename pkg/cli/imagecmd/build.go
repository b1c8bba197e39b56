package imagecmd

import (
	"cmp"
	"errors"
	"os"
	"path"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.podman.io/buildah/define"
	buildahcli "go.podman.io/buildah/pkg/cli"

	"slipway/pkg/image"
)

// buildFlags are all of buildah's, and those for packing container images.
type buildFlags struct {
	buildah    buildahcli.BuildOptions
	saveImages bool
	maxPulls   int
	whole      bool
	// broken is a fault in containers.conf, which gives some defaults. Only a build should fail for it.
	broken error
}

func newBuildFlags(flags *pflag.FlagSet) *buildFlags {
	f := &buildFlags{buildah: buildahcli.BuildOptions{
		LayerResults: &buildahcli.LayerResults{}, BudResults: &buildahcli.BudResults{}, UserNSResults: &buildahcli.UserNSResults{},
		FromAndBudResults: &buildahcli.FromAndBudResults{}, NameSpaceResults: &buildahcli.NameSpaceResults{},
	}}
	b := f.buildah
	bud, layers := buildahcli.GetBudFlags(b.BudResults), buildahcli.GetLayerFlags(b.LayerResults)
	from, err := buildahcli.GetFromAndBudFlags(b.FromAndBudResults, b.UserNSResults, b.NameSpaceResults)
	f.broken = err
	flags.AddFlagSet(&bud)
	flags.AddFlagSet(&layers)
	flags.AddFlagSet(&from)
	flags.SetNormalizeFunc(buildahcli.AliasFlags)

	usage := map[string]string{
		"tag":        "`name` to give the image",
		"file":       "`path` of the Kubefile",
		"platform":   "`os/arch` to build for; several make a manifest list",
		"build-arg":  "`name=value` of an ARG",
		"label":      "`name=value` of a label to set",
		"env":        "`name=value` of a variable to set",
		"target":     "`stage` to build",
		"quiet":      "print only the image's ID",
		"tls-verify": "verify the TLS certificates of registries",
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Usage, flag.Hidden = cmp.Or(usage[flag.Name], flag.Usage), usage[flag.Name] == ""
	})
	if platform := flags.Lookup("platform"); platform != nil {
		platform.DefValue = "[]" // buildah's names this machine, which does not belong in a manual
	}
	flags.BoolVar(&f.saveImages, "save-image", true, "pack the container images that the context names")
	flags.IntVar(&f.maxPulls, "max-pull-procs", 5, "container images to pull at once")
	flags.BoolVar(&f.whole, "whole-indexes", false, "pack all platforms of a container image that is pinned by digest, as most private registries require")
	return f
}

// run turns the flags into options, builds with them and prints the image's ID.
func (f *buildFlags) run(cmd *cobra.Command, contextDir string, build func(image.BuildOptions) (string, error)) error {
	if f.broken != nil {
		return f.broken
	}
	flags := f.buildah
	if flags.AllPlatforms {
		return errors.New("container images are packed for each platform: list them with --platform in place of --all-platforms")
	}
	named := len(flags.File) > 0
	if !named {
		flags.File = []string{"Kubefile"} // or buildah would insist on a Containerfile
	}
	b, files, temporary, err := buildahcli.GenBuildOptions(cmd, []string{contextDir}, flags)
	if err != nil {
		return err
	}
	defer func() {
		for _, dir := range temporary {
			_ = os.RemoveAll(dir)
		}
	}()
	if !cmd.Flags().Changed("isolation") && os.Getenv("BUILDAH_ISOLATION") == "" {
		b.Isolation = define.IsolationChroot
	}
	b.Out, b.Err, b.ReportWriter = nil, cmd.ErrOrStderr(), nil
	if flags.Logfile != "" {
		log, err := os.OpenFile(flags.Logfile, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		defer log.Close()
		b.Out, b.Err, b.ReportWriter = log, log, log
	}

	options := image.BuildOptions{Context: b.ContextDirectory, Tags: flags.Tag, SaveImages: f.saveImages, MaxPulls: f.maxPulls, WholeIndexes: f.whole, Buildah: b}
	if named {
		options.Files = files
	}
	for _, p := range b.Platforms {
		if p.OS+p.Arch == "" {
			continue
		}
		options.Platforms = append(options.Platforms, path.Join(cmp.Or(p.OS, "linux"), cmp.Or(p.Arch, runtime.GOARCH), p.Variant))
	}
	id, err := build(options)
	if err != nil || slices.Contains(b.BuildOutputs, "-") {
		return err
	}
	return printLines(cmd, id)
}

func buildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "build [CONTEXT]",
		Aliases: []string{"bud"},
		Short:   "Build a cluster image from a Kubefile",
		Long: `Build a cluster image from a Kubefile, which is written like a Dockerfile.

The container images that charts/, manifests/ and images/shim/ name are packed
into the image's registry/. The flags of "buildah build" work too.`,
		Example: `  slipway build -t myapp:v1 .
  slipway build -t myapp:v1 --platform linux/amd64,linux/arm64 .`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := newBuildFlags(cmd.Flags())
	cmd.RunE = WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
		return flags.run(cmd, append(args, ".")[0], func(options image.BuildOptions) (string, error) {
			return store.Build(cmd.Context(), options)
		})
	})
	return cmd
}

func mergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "merge -t NAME IMAGE...",
		Short:   "Make one cluster image of several",
		Example: "  slipway merge -t platform:v1 slipway/kubernetes:v1.34.3 myapp:v1",
		Args:    cobra.MinimumNArgs(1),
	}
	flags := newBuildFlags(cmd.Flags())
	for _, name := range []string{"file", "build-arg", "target", "save-image", "max-pull-procs", "whole-indexes"} {
		_ = cmd.Flags().MarkHidden(name)
	}
	_ = cmd.MarkFlagRequired("tag")
	cmd.RunE = WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
		return flags.run(cmd, ".", func(options image.BuildOptions) (string, error) {
			return store.Merge(cmd.Context(), args, options)
		})
	})
	return cmd
}
