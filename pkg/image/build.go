package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/buildah/define"
	"go.podman.io/buildah/imagebuildah"
	"go.podman.io/buildah/pkg/parse"
	"go.podman.io/common/libimage"
	nettypes "go.podman.io/common/libnetwork/types"
	"go.podman.io/image/v5/types"
	"golang.org/x/sys/unix"
)

// BuildOptions describe one build.
type BuildOptions struct {
	// Context is the folder that COPY reads. The build does not write to it.
	Context string
	// Files are the Kubefiles. The default is those that FindKubefiles finds.
	Files []string
	Tags  []string
	// Platforms are such as "linux/arm64". The default is this machine's; several make a manifest list.
	Platforms []string
	// Labels and Env are set after the Kubefile's own, exactly as they are given.
	Labels    map[string]string
	Env       map[string]string
	BuildArgs map[string]string

	// SaveImages packs the container images that the context names into registry/.
	SaveImages bool
	// MaxPulls limits how many of those are fetched at once.
	MaxPulls int
	// WholeIndexes packs every platform of those that are pinned to an index by its digest.
	WholeIndexes bool

	// Buildah holds any further options. Of its SystemContext, the credentials and TLS settings count.
	Buildah define.BuildOptions
}

// Build builds an image and returns its ID, or that of the manifest list for several platforms.
// The same inputs give the same image.
func (s *Store) Build(ctx context.Context, options BuildOptions) (string, error) {
	tags, err := fullNames(options.Tags)
	if err != nil {
		return "", err
	}
	platforms, err := parsePlatforms(options.Platforms)
	if err != nil {
		return "", err
	}
	if err := s.completeBuildOptions(&options); err != nil {
		return "", err
	}
	var literals []string
	if text := literalSettings(&options); text != nil {
		file, err := s.tempKubefile(text)
		if err != nil {
			return "", err
		}
		literals = []string{file}
	}
	var ids []string
	for _, platform := range platforms {
		id, err := s.buildPlatform(ctx, options, literals, platform)
		if err != nil {
			return "", err
		}
		ids = append(ids, id)
	}
	if options.Buildah.Manifest != "" {
		if err := s.appendToList(ctx, options.Buildah.Manifest, ids); err != nil {
			return "", err
		}
	}
	if len(ids) > 1 {
		return s.SetList(ctx, tags, ids)
	}
	return ids[0], s.store.AddNames(ids[0], tags)
}

func parsePlatforms(texts []string) ([]v1.Platform, error) {
	if len(texts) == 0 {
		return []v1.Platform{{OS: "linux", Architecture: runtime.GOARCH}}, nil
	}
	var platforms []v1.Platform
	for _, text := range texts {
		system, arch, variant, err := parse.Platform(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a platform such as linux/arm64: %w", text, err)
		}
		platforms = append(platforms, v1.Platform{OS: system, Architecture: arch, Variant: variant})
	}
	return platforms, nil
}

// hostNetwork keeps buildah from looking for netavark. RUN uses this machine's network, so it is never called.
type hostNetwork struct{ nettypes.ContainerNetwork }

func (s *Store) completeBuildOptions(options *BuildOptions) (err error) {
	if options.Context, err = filepath.Abs(options.Context); err != nil {
		return err
	}
	if options.Context, err = filepath.EvalSymlinks(options.Context); err != nil {
		return fmt.Errorf("the build context: %w", err)
	}
	if len(options.Files) == 0 {
		if options.Files, err = FindKubefiles(options.Context); err != nil {
			return err
		}
		if len(options.Files) > 1 {
			s.reportf("Reading %s as one file, so the last FROM makes the image; -f chooses one", strings.Join(options.Files, " and "))
		}
	}
	options.Files = slices.Clone(options.Files)
	for i, file := range options.Files {
		if options.Files[i], err = s.locateKubefile(file, options.Context); err != nil {
			return err
		}
		if err := checkLineEnds(options.Files[i]); err != nil {
			return err
		}
	}

	b := &options.Buildah
	if b.Excludes, _, err = parse.ContainerIgnoreFile(options.Context, b.IgnoreFile, options.Files); err != nil {
		return err
	}
	args := map[string]string{}
	maps.Copy(args, b.Args)
	maps.Copy(args, options.BuildArgs)
	b.Args = args

	b.SystemContext = s.SystemWith(b.SystemContext)
	b.SignaturePolicyPath = b.SystemContext.SignaturePolicyPath
	b.NetworkInterface = hostNetwork{}
	b.Isolation = cmp.Or(b.Isolation, define.IsolationChroot)
	b.NamespaceOptions = append(slices.Clone(b.NamespaceOptions), define.NamespaceOption{Name: "network", Host: true})
	b.OutputFormat = cmp.Or(b.OutputFormat, define.OCIv1ImageManifest)
	b.RemoveIntermediateCtrs, b.ForceRmIntermediateCtrs = true, true
	b.Out, b.Err = cmp.Or(b.Out, s.options.Progress), cmp.Or(b.Err, s.options.Progress)
	b.ReportWriter = cmp.Or(b.ReportWriter, s.options.Progress)

	b.CommonBuildOpts = new(*cmp.Or(b.CommonBuildOpts, &define.CommonBuildOptions{}))
	b.CommonBuildOpts.Ulimit = slices.Concat(currentLimits(), b.CommonBuildOpts.Ulimit)

	// Neither the clock nor buildah's version may reach the digest.
	b.CommonBuildOpts.IdentityLabel = cmp.Or(b.CommonBuildOpts.IdentityLabel, types.OptionalBoolFalse)
	if _, given := args["SOURCE_DATE_EPOCH"]; given || b.SourceDateEpoch != nil {
		b.RewriteTimestamp = true
	} else if b.Timestamp == nil {
		b.Timestamp = new(time.Unix(0, 0).UTC())
	}
	return nil
}

// currentLimits keeps buildah from raising the limits for RUN, which containers and sandboxes forbid.
func currentLimits() []string {
	var limits []string
	for name, resource := range map[string]int{"nofile": unix.RLIMIT_NOFILE, "nproc": unix.RLIMIT_NPROC} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			limits = append(limits, fmt.Sprintf("%s=%d", name, int64(limit.Max))) // no limit becomes -1
		}
	}
	return limits
}

func (s *Store) buildPlatform(ctx context.Context, options BuildOptions, literals []string, platform v1.Platform) (string, error) {
	work, err := s.TempDir()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)

	b := options.Buildah
	b.Platforms = nil
	if len(options.Platforms) > 0 {
		b.Platforms = []struct{ OS, Arch, Variant string }{{platform.OS, platform.Architecture, platform.Variant}}
		b.AdditionalBuildContexts = s.pinLocalBases(ctx, options.Files, b, platform.Architecture)
	}
	b.Output, b.AdditionalTags, b.Manifest = "", nil, ""
	b.ContextDirectory = options.Context
	folders := []string{options.Context}
	staged := filepath.Join(work, "staged")
	if err := s.stage(ctx, options, platform, staged); err != nil {
		return "", err
	}
	if _, err := os.Stat(staged); err == nil {
		folders = append(folders, staged)
	}

	var id string
	if plain, ok := planPlainBuild(options.Files, folders, b); ok {
		id, err = s.buildPlain(ctx, plain, literals, b, work)
	} else {
		id, err = s.buildInFull(ctx, slices.Concat(options.Files, literals), folders, b, work)
	}
	if err != nil {
		return "", err
	}
	return id, s.warnIfUncopied(id, staged, b.Err)
}

func (s *Store) buildInFull(ctx context.Context, files, folders []string, b define.BuildOptions, work string) (string, error) {
	if len(folders) > 1 {
		b.ContextDirectory = filepath.Join(work, "context")
		if err := joinFolders(folders, b.Excludes, b.ContextDirectory); err != nil {
			return "", err
		}
	}
	id, _, err := imagebuildah.BuildDockerfiles(ctx, s.store, b, files...)
	return id, explainTLS(err)
}

func (s *Store) appendToList(ctx context.Context, name string, ids []string) error {
	list, err := s.ManifestList(ctx, name)
	if errors.Is(err, ErrNotFound) {
		_, err = s.SetList(ctx, []string{name}, ids)
		return err
	}
	for _, id := range ids {
		if err == nil {
			_, err = s.AddToList(ctx, list, id, &libimage.ManifestListAddOptions{})
		}
	}
	return err
}
