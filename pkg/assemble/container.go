package assemble

import (
	"archive/tar"
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/tree"
)

const containerPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// addContainer writes a container image into the registry folder dir.
func (a *Assembly) addContainer(ctx context.Context, dir string, c Container) error {
	config := v1.Image{
		Platform: v1.Platform{OS: "linux", Architecture: a.Arch},
		Config:   v1.ImageConfig{Entrypoint: c.Entrypoint, Cmd: c.Cmd, User: c.User, Env: append([]string{containerPath}, c.Env...)},
		RootFS:   v1.RootFS{Type: "layers"},
	}
	var layers []registry.Layer
	var all []tree.Tree
	for _, name := range c.Layers {
		files := a.layers[name]
		const blob = "layer.tar.zst"
		folder, content, err := cached(ctx, a.cache, files.Digest(), func(dir string) (digest.Digest, error) {
			return writeLayer(filepath.Join(dir, blob), files)
		})
		if err != nil {
			return fmt.Errorf("layer %s: %w", name, err)
		}
		all = append(all, files)
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, content)
		layers = append(layers, registry.Layer{Path: filepath.Join(folder, blob), MediaType: v1.MediaTypeImageLayerZstd})
	}
	if err := checkLibraries(tree.Overlay(all...)); err != nil {
		return err
	}
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	_, err = registry.Add(dir, c.Image, data, layers)
	return err
}

// writeLayer returns the digest of the uncompressed archive, which depends on the files alone.
func writeLayer(file string, files tree.Tree) (digest.Digest, error) {
	out, err := os.Create(file)
	if err != nil {
		return "", err
	}
	defer out.Close()
	compressed, err := zstd.NewWriter(out)
	if err != nil {
		return "", err
	}
	content := digest.SHA256.Digester()
	archive := tar.NewWriter(io.MultiWriter(compressed, content.Hash()))
	// Every container may need a place for scratch files, whichever user it runs as.
	err = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777})
	folders := map[string]bool{"tmp/": true}
	for _, f := range files {
		for end, char := range f.Path {
			if folder := f.Path[:end+1]; char == '/' && !folders[folder] {
				folders[folder] = true
				err = errors.Join(err, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}))
			}
		}
		if err = errors.Join(err, archiveFile(archive, f)); err != nil {
			break
		}
	}
	err = errors.Join(err, archive.Close(), compressed.Close(), out.Close())
	return content.Digest(), err
}

func archiveFile(archive *tar.Writer, f tree.File) error {
	if f.Link != "" {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: f.Path, Linkname: f.Link, Mode: 0o777})
	}
	if err := archive.WriteHeader(&tar.Header{Name: f.Path, Mode: int64(f.Mode.Perm()), Size: f.Size}); err != nil {
		return err
	}
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(archive, content)
	return err
}

// checkLibraries finds a missing library now, rather than as a pod that cannot start.
func checkLibraries(files tree.Tree) error {
	present := map[string]bool{}
	for _, f := range files {
		present[path.Base(f.Path)] = true
	}
	var missing []string
	for _, f := range files {
		for _, library := range neededLibraries(f) {
			if !present[library] {
				missing = append(missing, f.Path+" needs "+library)
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s: add what is missing to one of its layers", strings.Join(missing, ", "))
	}
	return nil
}

func neededLibraries(f tree.File) []string {
	if f.Link != "" {
		return nil
	}
	binary, err := elf.Open(f.Source)
	if err != nil {
		return nil
	}
	defer binary.Close()
	libraries, _ := binary.ImportedLibraries()
	return libraries
}
