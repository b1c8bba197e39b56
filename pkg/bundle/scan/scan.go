// Package scan finds the container images that a cluster image's charts, manifests and lists call for.
//
// A build lays the files of download.Fetch over its context, calls Images, prints the Result,
// and hands each Image's Name and From to registry.Pack.
package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/guest"
	"slipway/pkg/render"
	"slipway/pkg/tree"
)

// Options say how the image will be installed.
type Options struct {
	// KubeVersion is the cluster's version, if that is known. Otherwise each chart gets a recent one that it accepts.
	KubeVersion string
	// Configs are a Clusterfile's Config documents.
	Configs []render.Config
	// Command replaces the image's CMD.
	Command []string
}

// Images reads the Files, Env, Entrypoint and Cmd of an image or of a build context. It needs no digests,
// never opens registry/, and runs no program. Templates that are not yet rendered are rendered with Env.
func Images(ctx context.Context, image *contract.Image, opts Options) (*Result, error) {
	if image.Type() == contract.Rootfs {
		opts.KubeVersion = cmp.Or(image.Labels["version"], opts.KubeVersion)
	}
	s := &scanner{kubeVersion: opts.KubeVersion, env: map[string]string{}, findings: newFindings()}
	if opts.KubeVersion != "" {
		s.env["SEALOS_SYS_KUBE_VERSION"] = opts.KubeVersion
	}
	maps.Copy(s.env, image.Env)

	source := *image
	source.Ref, source.Files = cmp.Or(image.Ref, "the build context"), image.Files.Without("registry")
	var err error
	if s.files, err = s.render(source, opts.Configs); err != nil {
		return nil, err
	}
	lines, err := guest.Commands(image, opts.Command, s.env)
	if err != nil {
		s.warn("the image's commands cannot be followed: %v", err)
	}
	seen := rehearse(ctx, s.files, s.env, lines)
	for _, problem := range seen.problems {
		s.warn("%s", problem)
	}
	if err := s.charts(ctx, seen); err != nil {
		return nil, err
	}
	if err := s.manifests(seen); err != nil {
		return nil, err
	}
	if err := s.lists(); err != nil {
		return nil, err
	}
	return s.result(), ctx.Err()
}

type scanner struct {
	*findings
	files       disk
	env         map[string]string
	kubeVersion string
	// embedded is set while the text inside a ConfigMap is read.
	embedded bool
}

// render tolerates variables without a default, which the user will give when the image is run.
func (s *scanner) render(image contract.Image, configs []render.Config) (disk, error) {
	whole, err := render.Prepare(&image, configs)
	if err != nil {
		return nil, err
	}
	if files, err := whole.Render(s.env); err == nil {
		return disk(files), nil
	}
	env := maps.Clone(s.env)
	names, _ := whole.Variables()
	for _, name := range names {
		env[name] = s.env[name]
	}
	if files, err := whole.Render(env); err == nil {
		return disk(files), nil
	}
	// One at a time, so that a template that fails hides only its own images.
	files := whole.Static()
	for _, f := range image.Files {
		if _, static := files.Find(f.Path); static || path.Ext(f.Path) != ".tmpl" {
			continue
		}
		one, err := render.Prepare(&contract.Image{Ref: image.Ref, Files: tree.Tree{f}}, nil)
		var made tree.Tree
		if err == nil {
			made, err = one.Rendered(env)
		}
		if err != nil && !strings.HasPrefix(f.Path, "etc/") {
			s.warn("%s is not scanned: %v", f.Path, err)
		}
		files = tree.Overlay(files, made)
	}
	return disk(files), nil
}

func (s *scanner) manifests(seen *rehearsal) error {
	paths := seen.applied
	for _, f := range s.files.walk("manifests") {
		if name := path.Join("manifests", f.Path); isManifest(name) && !seen.valueFiles[name] {
			paths = append(paths, name)
		}
	}
	slices.Sort(paths)
	charts := s.chartPaths("manifests")
	for _, name := range slices.Compact(paths) {
		if slices.ContainsFunc(charts, func(chart string) bool { return strings.HasPrefix(name, chart+"/") }) {
			continue
		}
		text, err := s.files.read(name)
		if err != nil {
			return err
		}
		err = s.documents(name, text)
		switch {
		case err == nil:
		case placeholder.Match(text):
			s.warn("%s is not scanned in full, because it has placeholders that something else fills in: %v", name, err)
		default:
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, piped := range seen.piped {
		if err := s.documents("the input of kubectl", []byte(piped)); err != nil {
			s.warn("the input of a kubectl command is not scanned in full: %v", err)
		}
	}
	for _, name := range seen.run {
		s.image(name, "kubectl --image")
	}
	return nil
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}
