package assemble

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"slipway/pkg/tree"
)

func (c Contents) validate() error {
	var errs []error
	targets := slices.Concat(sortedKeys(c.Files), sortedKeys(c.Write))
	for _, target := range sortedKeys(c.Links) {
		targets = append(targets, c.Links[target]...)
	}
	for _, target := range targets {
		if target == "." || !fs.ValidPath(strings.TrimSuffix(target, "/")) {
			errs = append(errs, fmt.Errorf("%q is not a path inside the image: write it like bin/helm, bin/ or ./", target))
		}
	}
	return errors.Join(errs...)
}

// gather picks the files from the sources' trees.
func (c Contents) gather(ctx context.Context, sources map[string]tree.Tree) (tree.Tree, error) {
	var files tree.Tree
	for _, target := range sortedKeys(c.Files) {
		for _, pattern := range c.Files[target] {
			picked, err := pick(sources, pattern, target)
			if err != nil {
				return nil, fmt.Errorf("files: %s: %w", target, err)
			}
			files = append(files, picked...)
		}
	}
	for name, text := range c.Write {
		files = append(files, inline(name, []byte(text)))
	}
	for _, target := range sortedKeys(c.Links) {
		for _, name := range c.Links[target] {
			files = append(files, symlink(name, target))
		}
	}
	links, err := c.appletLinks(ctx, tree.Overlay(files))
	if err != nil {
		return nil, fmt.Errorf("applets: %w", err)
	}
	files = tree.Overlay(links, files)
	for _, file := range files {
		for dir := path.Dir(file.Path); dir != "."; dir = path.Dir(dir) {
			if _, ok := files.Find(dir); ok {
				return nil, fmt.Errorf("%s cannot be placed, because %s is a file or a link", file.Path, dir)
			}
		}
	}
	return files, nil
}

// pick returns what a pattern matches, moved to target. A folder that matches comes with all that it holds.
func pick(sources map[string]tree.Tree, pattern, target string) (tree.Tree, error) {
	source, glob, _ := strings.Cut(pattern, ":")
	depth := strings.Count(glob, "/") + 1
	intoFolder := strings.HasSuffix(target, "/")
	var picked tree.Tree
	for _, file := range sources[source] {
		steps := strings.Split(file.Path, "/")
		if len(steps) < depth || file.Mode.IsDir() {
			continue
		}
		matches, err := path.Match(glob, path.Join(steps[:depth]...))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pattern, err)
		}
		if !matches {
			continue
		}
		file.Path = target
		if intoFolder {
			file.Path = path.Join(target, path.Join(steps[depth-1:]...))
		}
		picked = append(picked, file)
	}
	switch {
	case len(picked) == 0:
		return nil, fmt.Errorf("%s matches no file: write SOURCE:PATH, with a path that the pinned version has", pattern)
	case len(picked) > 1 && !intoFolder:
		return nil, fmt.Errorf("%s matches %d files: end the target with a slash to take them all", pattern, len(picked))
	}
	return picked, nil
}

func (c Contents) appletLinks(ctx context.Context, files tree.Tree) (tree.Tree, error) {
	if c.Applets == "" {
		return nil, nil
	}
	busybox, _ := files.Find(c.Applets)
	if busybox.Source == "" {
		return nil, fmt.Errorf("%s is not a program from one of the sources", c.Applets)
	}
	list, err := run(ctx, "", nil, busybox.Source, "--list")
	var links tree.Tree
	for applet := range strings.FieldsSeq(string(list)) {
		links = append(links, symlink(path.Join(path.Dir(c.Applets), path.Base(applet)), path.Base(c.Applets)))
	}
	return links, err
}

func symlink(name, target string) tree.File {
	return tree.File{Path: name, Mode: fs.ModeSymlink | 0o777, Link: target}
}
