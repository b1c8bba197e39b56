package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/openshift/imagebuilder"
	"github.com/openshift/imagebuilder/dockerfile/parser"
	"go.podman.io/buildah/define"
	"go.podman.io/buildah/imagebuildah"
	"go.podman.io/storage"
	"golang.org/x/sync/errgroup"
)

// plainBuild is a Kubefile of FROM scratch, simple COPY lines and settings, as almost all are.
// Buildah would write each file four times on its way to the store. So it is given only the
// settings, and the files go straight into the image's one layer.
type plainBuild struct {
	settings string
	copies   []string
	layer    *layerPlan
}

// planPlainBuild declines whatever is not plain, and whatever is wrong: buildah then builds or explains it.
func planPlainBuild(files, folders []string, b define.BuildOptions) (plainBuild, bool) {
	if len(files) != 1 || needsBuildah(files[0]) || !plainOptions(b) {
		return plainBuild{}, false
	}
	text, err := os.ReadFile(files[0])
	if err != nil {
		return plainBuild{}, false
	}
	root, err := imagebuilder.ParseDockerfile(bytes.NewReader(text))
	if err != nil || len(root.Children) < 2 {
		return plainBuild{}, false
	}
	if from := root.Children[0]; from.Value != "from" || len(from.Flags) > 0 || strings.Join(arguments(from), " ") != "scratch" {
		return plainBuild{}, false
	}
	layer, err := newLayerPlan(folders, b.Excludes, *b.Timestamp)
	if err != nil {
		return plainBuild{}, false
	}
	var copies []string
	lines := strings.Split(string(text), "\n")
	for _, node := range root.Children[1:] {
		switch node.Value {
		case "env", "label", "cmd", "entrypoint", "maintainer", "arg":
		case "copy":
			args := arguments(node)
			if len(node.Flags) > 0 || len(args) < 2 || layer.copy(args[:len(args)-1], args[len(args)-1]) != nil {
				return plainBuild{}, false
			}
			copies = append(copies, node.Original)
			clear(lines[node.StartLine-1 : node.EndLine])
		default:
			return plainBuild{}, false
		}
	}
	return plainBuild{settings: strings.Join(lines, "\n"), copies: copies, layer: layer}, len(layer.entries) > 0
}

func plainOptions(b define.BuildOptions) bool {
	return b.OutputFormat == define.OCIv1ImageManifest && b.Timestamp != nil &&
		!b.Layers && !b.AllPlatforms && !b.ConfidentialWorkload.Convert &&
		b.From+b.SignBy+b.IIDFile+b.IIDFileRaw+b.MetadataFile+b.SourcePolicyFile == "" &&
		len(b.BuildOutputs)+len(b.SBOMScanOptions)+len(b.AdditionalBuildContexts) == 0
}

func arguments(node *parser.Node) []string {
	var args []string
	for arg := node.Next; arg != nil; arg = arg.Next {
		args = append(args, arg.Value)
	}
	return args
}

func (s *Store) buildPlain(ctx context.Context, plain plainBuild, literals []string, b define.BuildOptions, work string) (string, error) {
	if !b.Quiet {
		_, _ = fmt.Fprintf(b.Out, "Copying %d files and folders, %s\n", len(plain.layer.entries), units.HumanSize(float64(plain.layer.size())))
	}
	var (
		manifest v1.Manifest
		config   v1.Image
		sum      layerSum
	)
	both, bothCtx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		manifest, config, err = s.buildSettings(bothCtx, plain.settings, literals, b, work)
		return err
	})
	both.Go(func() (err error) {
		sum, err = plain.layer.sum(bothCtx)
		return err
	})
	if err := both.Wait(); err != nil {
		return "", err
	}
	if err := s.putLayer(ctx, plain.layer, sum); err != nil {
		return "", err
	}
	for i := range config.History {
		config.History[i].EmptyLayer = true
	}
	config.History = append(config.History, v1.History{Created: config.Created, CreatedBy: strings.Join(plain.copies, "; ")})
	config.RootFS.DiffIDs = []digest.Digest{sum.digest}
	manifest.Layers = []v1.Descriptor{{MediaType: v1.MediaTypeImageLayer, Digest: sum.digest, Size: sum.size}}
	return s.putImage(manifest, config, sum.digest.Encoded())
}

// buildSettings has buildah make the image without its files, outside the store.
func (s *Store) buildSettings(ctx context.Context, settings string, literals []string, b define.BuildOptions, work string) (manifest v1.Manifest, config v1.Image, err error) {
	kubefile, built := filepath.Join(work, "Kubefile"), filepath.Join(work, "built")
	b.ContextDirectory, b.Output = filepath.Join(work, "empty"), "dir:"+built
	b.Out, b.ReportWriter, b.Compression, b.CompressionFormat = io.Discard, io.Discard, define.Uncompressed, nil
	if err := errors.Join(os.Mkdir(b.ContextDirectory, 0o700), os.WriteFile(kubefile, []byte(settings), 0o600)); err != nil {
		return manifest, config, err
	}
	if _, _, err := imagebuildah.BuildDockerfiles(ctx, s.store, b, append([]string{kubefile}, literals...)...); err != nil {
		return manifest, config, err
	}
	if err := readJSON(filepath.Join(built, "manifest.json"), &manifest); err != nil {
		return manifest, config, err
	}
	err = readJSON(filepath.Join(built, manifest.Config.Digest.Encoded()), &config)
	return manifest, config, err
}

// putImage records an image of one stored layer, with the ID and keys that containers/image would give it.
func (s *Store) putImage(manifest v1.Manifest, config v1.Image, layer string) (string, error) {
	rawConfig, err := json.Marshal(config)
	if err != nil {
		return "", err
	}
	manifest.Config = describeBlob(v1.MediaTypeImageConfig, rawConfig)
	rawManifest, err := json.Marshal(manifest)
	if err != nil {
		return "", err
	}
	id, sum := manifest.Config.Digest, digest.FromBytes(rawManifest)
	_, err = s.store.CreateImage(id.Encoded(), nil, layer, "{}", &storage.ImageOptions{
		CreationDate: time.Now(),
		BigData: []storage.ImageBigDataOption{
			{Key: id.String(), Data: rawConfig, Digest: id},
			{Key: manifestKey(sum), Data: rawManifest, Digest: sum},
			{Key: storage.ImageDigestBigDataKey, Data: rawManifest, Digest: sum},
		},
	})
	if errors.Is(err, storage.ErrDuplicateID) {
		err = nil
	}
	return id.Encoded(), err
}

func describeBlob(mediaType string, content []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
}
