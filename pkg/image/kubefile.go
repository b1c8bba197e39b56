package image

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshift/imagebuilder"
	"go.podman.io/buildah/define"

	"slipway/pkg/contract"
)

// FindKubefiles returns the build files in dir, in the order in which they are read.
func FindKubefiles(dir string) ([]string, error) {
	var files []string
	for _, name := range []string{"Sealfile", "Kubefile", "Dockerfile", "Containerfile"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			files = append(files, filepath.Join(dir, name))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no Kubefile (nor a Sealfile, Dockerfile or Containerfile): write one, or name it with -f", dir)
	}
	return files, nil
}

// locateKubefile looks in the current folder and then in the context, as buildah does.
// What can be read only once, such as standard input, is put into a file.
func (s *Store) locateKubefile(file, contextDir string) (string, error) {
	if isURL(file) {
		return file, nil
	}
	info, err := os.Stat(file)
	if err != nil {
		inContext := filepath.Join(contextDir, file)
		if _, missing := os.Stat(inContext); missing != nil {
			return "", err
		}
		return inContext, nil
	}
	if info.Mode().IsRegular() {
		return filepath.Abs(file)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	return s.tempKubefile(text)
}

// checkLineEnds refuses a Kubefile that would be read as a single line.
func checkLineEnds(file string) error {
	if isURL(file) {
		return nil
	}
	text, err := os.ReadFile(file)
	if text = bytes.TrimSpace(text); bytes.ContainsRune(text, '\r') && !bytes.ContainsRune(text, '\n') {
		return fmt.Errorf("%s ends its lines with CR alone: save it with LF or CRLF line ends", file)
	}
	return err
}

func (s *Store) tempKubefile(text []byte) (string, error) {
	dir, err := s.TempDir()
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "Kubefile")
	return file, os.WriteFile(file, text, 0o600)
}

// literalSettings returns a last Kubefile that sets the labels and variables of options, through
// build arguments. Handed to buildah as they are, a "$name" in them would be expanded.
func literalSettings(options *BuildOptions) []byte {
	b := &options.Buildah
	labels := map[string]string{}
	maps.Copy(labels, options.Labels)
	if b.Target == "" { // otherwise the last stage is not the one that is built
		for _, label := range b.Labels {
			name, value, _ := strings.Cut(label, "=")
			labels[name] = value
		}
		b.Labels = nil
	}
	var text []byte
	set := func(instruction string, values map[string]string) {
		for i, name := range slices.Sorted(maps.Keys(values)) {
			arg := fmt.Sprintf("slipway_%s_%d", instruction, i)
			b.Args[arg+"_name"], b.Args[arg] = name, values[name]
			text = fmt.Appendf(text, "ARG %[2]s_name %[2]s\n%[1]s ${%[2]s_name}=${%[2]s}\n", instruction, arg)
		}
	}
	set("ENV", options.Env)
	set("LABEL", labels)
	return text
}

func isURL(file string) bool {
	return strings.HasPrefix(file, "http://") || strings.HasPrefix(file, "https://")
}

// needsBuildah is true of a Kubefile that buildah must fetch or preprocess before it can be read.
func needsBuildah(file string) bool {
	return isURL(file) || strings.HasSuffix(file, ".in")
}

// readStages parses a Kubefile ahead of the build. Of one that needs buildah it sees nothing.
func readStages(file string, args map[string]string) (imagebuilder.Stages, error) {
	if needsBuildah(file) {
		return nil, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	root, err := imagebuilder.ParseDockerfile(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	return imagebuilder.NewStages(root, imagebuilder.NewBuilder(args))
}

// pinLocalBases adds the FROM images that the store has for arch to the named contexts, by ID.
// Given a platform, buildah would ask docker.io even for a name that was built here.
func (s *Store) pinLocalBases(ctx context.Context, files []string, b define.BuildOptions, arch string) map[string]*define.AdditionalBuildContext {
	pinned := map[string]*define.AdditionalBuildContext{}
	for _, file := range files {
		stages, _ := readStages(file, b.Args) // buildah reports what is wrong with it
		for _, stage := range stages {
			base, err := stage.Builder.From(stage.Node)
			if _, isStage := stages.ByName(base); err != nil || isStage || base == "scratch" || stage.Builder.Platform != "" || b.PullPolicy != define.PullIfMissing {
				continue
			}
			if _, err := s.lookup(ctx, base); err != nil {
				continue
			}
			if img, err := s.resolve(ctx, base, arch); err == nil {
				if config, err := s.config(img.ID()); err == nil && config.Architecture == arch {
					pinned[base] = &define.AdditionalBuildContext{IsImage: true, Value: img.ID()}
				}
			}
		}
	}
	maps.Copy(pinned, b.AdditionalBuildContexts)
	return pinned
}

// previewSettings evaluates the last stage's variables and commands ahead of the build, since
// they decide how its charts are installed, and so which container images those need.
func previewSettings(files []string, b define.BuildOptions) (*contract.Image, error) {
	file := files[len(files)-1]
	stages, err := readStages(file, b.Args)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if through, ok := stages.ThroughTarget(b.Target); ok && b.Target != "" {
		stages = through
	}
	if len(stages) == 0 {
		return &contract.Image{Env: envMap(b.Envs)}, nil
	}
	last := stages[len(stages)-1]
	last.Builder.RunConfig.Env = slices.Clone(b.Envs)
	for _, node := range last.Node.Children {
		if !slices.Contains([]string{"arg", "env", "cmd", "entrypoint"}, node.Value) {
			continue
		}
		step := last.Builder.Step()
		if err = step.Resolve(node); err == nil {
			err = last.Builder.Run(step, imagebuilder.NoopExecutor, false)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, node.StartLine, err)
		}
	}
	config := last.Builder.Config()
	return &contract.Image{Env: envMap(slices.Concat(config.Env, b.Envs)), Entrypoint: config.Entrypoint, Cmd: config.Cmd}, nil
}
