package assemble

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/google/renameio/v2"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/image"
	"slipway/pkg/tree"
)

// Build puts the image into the store and returns its ID. If the store still has what
// the same inputs gave before, that is only named again.
func (a *Assembly) Build(ctx context.Context, store *image.Store) (string, error) {
	inputs, err := digestOf(struct {
		Arch        string
		Labels, Env map[string]string
		Files       tree.Tree
		Layers      map[string]tree.Tree
		Containers  map[string]Container
	}{a.Arch, a.Labels, a.Env, a.files, a.layers, a.containers})
	if err != nil {
		return "", err
	}
	builtBefore := filepath.Join(a.cache, string(inputs)+".image")
	if id, err := os.ReadFile(builtBefore); err == nil && store.Tag(ctx, string(id), a.Image) == nil {
		return string(id), nil
	}
	dir, err := store.TempDir()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	if err := a.writeContext(ctx, dir); err != nil {
		return "", err
	}
	id, err := store.Build(ctx, image.BuildOptions{
		Context: dir, Tags: []string{a.Image}, Platforms: []string{"linux/" + a.Arch}, Labels: a.Labels, Env: a.Env,
	})
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(a.cache, 0o700); err != nil {
		return "", err
	}
	return id, renameio.WriteFile(builtBefore, []byte(id), 0o644)
}

// writeContext fills the empty folder dir with the build context. It is quickest on the cache's file system.
func (a *Assembly) writeContext(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range a.files {
		if err := place(root, file); err != nil {
			return err
		}
	}
	for _, name := range sortedKeys(a.containers) {
		if err := a.addContainer(ctx, filepath.Join(dir, registry.Folder), a.containers[name]); err != nil {
			return fmt.Errorf("container %s: %w", name, err)
		}
	}
	return nil
}

// place sets every mode itself, because the umask must not reach the image.
func place(root *os.Root, file tree.File) error {
	if err := root.MkdirAll(path.Dir(file.Path), 0o755); err != nil {
		return err
	}
	for dir := path.Dir(file.Path); dir != "."; dir = path.Dir(dir) {
		if err := root.Chmod(dir, 0o755); err != nil {
			return err
		}
	}
	if file.Link != "" {
		return root.Symlink(file.Link, file.Path)
	}
	if file.Source == "" || os.Link(file.Source, filepath.Join(root.Name(), file.Path)) != nil {
		content, err := file.Open()
		if err != nil {
			return err
		}
		defer content.Close()
		if err := create(root, file.Path, file.Mode, content); err != nil {
			return err
		}
	}
	return root.Chmod(file.Path, file.Mode)
}
