package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/buildah/copier"
	"go.podman.io/storage/pkg/fileutils"
	"go.podman.io/storage/pkg/idtools"

	"slipway/pkg/bundle/download"
	"slipway/pkg/bundle/registry"
	"slipway/pkg/bundle/scan"
	"slipway/pkg/tree"
)

// stage puts what a build adds to its context into dir: downloads, and container images under
// registry/. Where there is nothing to add it does not make dir.
func (s *Store) stage(ctx context.Context, options BuildOptions, platform v1.Platform, dir string) error {
	progress := options.Buildah.ReportWriter
	downloads, err := download.Fetch(ctx, options.Context, s.options.Home.Cache(download.CacheKind), progress)
	if err != nil {
		return err
	}
	for _, f := range downloads {
		target := filepath.Join(dir, f.Path)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if _, err := fileutils.CopyFile(f.Source, target); err != nil {
			return err
		}
	}
	if options.SaveImages {
		sources, err := discover(ctx, options, downloads)
		if err == nil && len(sources) > 0 {
			err = registry.Pack(ctx, filepath.Join(dir, registry.Folder), sources, registry.PackOptions{
				Platform: path.Join(platform.OS, platform.Architecture, platform.Variant), Parallel: options.MaxPulls, AllPlatforms: options.WholeIndexes,
				CacheDir: s.options.Home.Cache(registry.CacheKind), System: options.Buildah.SystemContext, Progress: progress,
			})
		}
		if err != nil {
			return explainTLS(err)
		}
	}
	return evenModes(dir)
}

// evenModes keeps the user's umask out of the image.
func evenModes(dir string) error {
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Chmod(file, 0o755)
		}
		return os.Chmod(file, 0o644)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// discover returns the container images that the context calls for.
func discover(ctx context.Context, options BuildOptions, downloads tree.Tree) ([]registry.Source, error) {
	root, err := os.OpenRoot(options.Context)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	present := func(name string) bool { _, err := root.Stat(name); return err == nil }
	if len(downloads) == 0 && !slices.ContainsFunc([]string{"charts", "manifests", "images"}, present) {
		return nil, nil
	}
	image, err := previewSettings(options.Files, options.Buildah)
	if err != nil {
		return nil, err
	}
	files, err := contextFiles(root, ".")
	if err != nil {
		return nil, err
	}
	maps.Copy(image.Env, options.Env)
	image.Files = tree.Overlay(files, downloads)
	result, err := scan.Images(ctx, image, scan.Options{})
	if err != nil {
		return nil, err
	}
	var sources []registry.Source
	for _, found := range result.Images {
		sources = append(sources, registry.Source{Name: found.Name, From: found.From})
	}
	return sources, result.Print(options.Buildah.ReportWriter)
}

// contextFiles lists a context without reading it. Unlike an image, a context may hold sockets and
// stray links; those are left out. Links to folders are followed once, so cannot loop.
func contextFiles(root *os.Root, top string) (tree.Tree, error) {
	var files tree.Tree
	err := fs.WalkDir(root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == registry.Folder || entry.Name() == ".git"):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		info, err := root.Stat(name)
		switch {
		case err != nil:
		case info.Mode().IsRegular():
			files = append(files, tree.File{Path: name, Mode: info.Mode().Perm(), Size: info.Size(), Source: filepath.Join(root.Name(), name)})
		case info.IsDir() && top == ".":
			linked, err := contextFiles(root, name)
			files = append(files, linked...)
			return err
		}
		return nil
	})
	return files, err
}

// warnIfUncopied catches a Kubefile that would only show its fault at a site without internet.
func (s *Store) warnIfUncopied(id, staged string, out io.Writer) error {
	packed := filepath.Join(registry.Folder, "docker")
	if fileutils.Exists(filepath.Join(staged, packed)) != nil {
		return nil
	}
	dir, err := s.store.MountImage(id, nil, "")
	if err != nil {
		return err
	}
	if fileutils.Exists(filepath.Join(dir, packed)) != nil {
		_, _ = fmt.Fprintln(out, "Warning: the container images are not in the image: add `COPY registry registry` to the Kubefile, and do not ignore that folder")
	}
	_, err = s.store.UnmountImage(id, false)
	return err
}

// joinFolders lays copies of the folders over each other, for buildah, which reads one context.
func joinFolders(folders, excludes []string, joined string) error {
	if err := os.Mkdir(joined, 0o700); err != nil {
		return err
	}
	root := &idtools.IDPair{}
	for _, folder := range folders {
		reader, writer := io.Pipe()
		go func() {
			writer.CloseWithError(copier.Get(folder, folder, copier.GetOptions{Excludes: excludes, ChownDirs: root, ChownFiles: root}, []string{"."}, writer))
		}()
		err := copier.Put(joined, joined, copier.PutOptions{}, reader)
		_, unread := io.Copy(io.Discard, reader)
		if err := errors.Join(err, unread); err != nil {
			return err
		}
	}
	return nil
}
