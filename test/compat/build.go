package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshift/imagebuilder"
	"go.podman.io/buildah/define"

	"slipway/pkg/image"
)

// check builds the recipe in source from a copy in work, and checks the image.
func check(ctx context.Context, store *image.Store, source, work string, r *result) {
	if err := os.CopyFS(work, os.DirFS(source)); err != nil {
		r.add(failed, "%v", err)
		return
	}
	committed, _ := image.FindKubefiles(work)
	if err := writeGeneratedFiles(ctx, work, r.name); err != nil {
		r.add(failed, "%v", err)
		return
	}
	files, _ := image.FindKubefiles(work)
	if r.generated = len(committed) == 0; len(files) == 0 {
		r.add(skipped, "it has no build file, and its init.sh writes none by itself")
		return
	}
	options := image.BuildOptions{Context: work, Tags: []string{"compat/recipe:" + filepath.Base(work)}}
	options.Buildah.From = "scratch" // stands in for a base image
	options.Buildah.AdditionalBuildContexts = map[string]*define.AdditionalBuildContext{}
	for _, file := range files {
		if err := addStandIns(&options, file); errors.Is(err, errNeedsBase) {
			r.add(skipped, "%v", err)
			return
		} else if err != nil {
			r.add(failed, "%v", err)
			return
		}
	}
	if _, err := store.Build(ctx, options); err != nil {
		r.add(failed, "build: %v", strings.ReplaceAll(err.Error(), work, "."))
		return
	}
	mounted, err := store.Mount(ctx, options.Tags[0], "")
	if err != nil {
		r.add(failed, "mount: %v", err)
		return
	}
	r.built, mounted.Ref = true, "image"
	checkTemplates(mounted, r)
	checkCommands(ctx, mounted, r)
}

// writeGeneratedFiles adds the build files and templates that the publisher's init.sh would write.
func writeGeneratedFiles(ctx context.Context, work, name string) error {
	script, err := os.ReadFile(filepath.Join(work, "init.sh"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// Without its downloads a script often ends early. What it wrote until then still counts.
	seen, _ := record(ctx, string(script), nil, "amd64", filepath.Base(filepath.Dir(name)), "v1.0.0")
	for file, content := range seen.written {
		wanted := slices.Contains([]string{"Kubefile", "Dockerfile"}, file) || strings.HasSuffix(file, ".tmpl")
		if !wanted || content == "" || !filepath.IsLocal(file) {
			continue
		}
		if err := writeFile(work, file, content); err != nil {
			return err
		}
	}
	return nil
}

var errNeedsBase = errors.New("it needs a real base image or a download")

// addStandIns makes an empty file or folder for each source of COPY that the context lacks.
// The context also stands in for an image that COPY --from names.
func addStandIns(options *image.BuildOptions, kubefile string) error {
	parsed, err := imagebuilder.ParseFile(kubefile)
	if err != nil {
		return err
	}
	stages := 0
	for _, instruction := range parsed.Children {
		if instruction.Value == "from" {
			stages++
		}
		for _, flag := range instruction.Flags {
			if other, found := strings.CutPrefix(flag, "--from="); found {
				options.Buildah.AdditionalBuildContexts[other] = &define.AdditionalBuildContext{Value: options.Context}
			}
		}
		if stages > 1 || instruction.Value == "run" || instruction.Value == "add" && strings.Contains(instruction.Original, "://") {
			return errNeedsBase
		}
		if instruction.Value != "copy" && instruction.Value != "add" {
			continue
		}
		for source := instruction.Next; source != nil && source.Next != nil; source = source.Next {
			if err := addStandIn(options.Context, filepath.Join(".", filepath.Join("/", source.Value))); err != nil {
				return err
			}
		}
	}
	return nil
}

func addStandIn(work, name string) error {
	if matches, _ := fs.Glob(os.DirFS(work), name); len(matches) > 0 {
		return nil
	}
	if filepath.Ext(name) == "" {
		name = filepath.Join(name, "stand-in")
	}
	return writeFile(work, strings.ReplaceAll(name, "*", "stand-in"), "")
}

func writeFile(dir, name, content string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return root.WriteFile(name, []byte(content), 0o644)
}
