package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"slipway/pkg/tree"
)

// Layer is a finished layer of an image, in a file.
type Layer struct {
	// Path is hard-linked where possible, so the file must not change afterwards.
	Path string
	// MediaType is that of an OCI layer: a plain tar, or one compressed with gzip or zstd.
	MediaType string
}

// Add writes an OCI image into the registry folder dir under name, and returns its manifest's digest.
// The JSON in config lists the digests of the layers' uncompressed content.
func Add(dir, name string, config []byte, layers []Layer) (digest.Digest, error) {
	ref, err := ParseRef(name)
	if err != nil {
		return "", err
	}
	out := folder(dir)
	image := v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: v1.MediaTypeImageManifest,
		Config:    v1.Descriptor{MediaType: v1.MediaTypeImageConfig, Digest: digest.FromBytes(config), Size: int64(len(config))},
		Layers:    []v1.Descriptor{},
	}
	for _, layer := range layers {
		blob, err := out.addLayer(layer)
		if err != nil {
			return "", err
		}
		image.Layers = append(image.Layers, blob)
	}
	raw, err := json.Marshal(image)
	if err != nil {
		return "", err
	}
	doc, err := parseDocument(raw)
	if err != nil {
		return "", err
	}
	if ref.Digest != "" && ref.Digest != doc.digest {
		return "", fmt.Errorf("%s: the image that was made has the digest %s", name, doc.digest)
	}
	files := append(manifestFiles(ref.Repository, doc), tree.Inline(blobPath(image.Config.Digest), fileMode, config))
	return doc.digest, out.write(append(files, tagFiles(ref, doc.digest)...))
}

const fileMode = 0o644

func link(path string, d digest.Digest) tree.File { return tree.Inline(path, fileMode, []byte(d)) }

// manifestFiles are the files that put a manifest, and the blobs that it names, into a repository.
func manifestFiles(repository string, doc document) []tree.File {
	files := []tree.File{tree.Inline(blobPath(doc.digest), fileMode, doc.raw), link(revisionPath(repository, doc.digest), doc.digest)}
	for _, blob := range doc.blobs {
		files = append(files, link(layerPath(repository, blob.Digest), blob.Digest))
	}
	return files
}

func tagFiles(ref Ref, d digest.Digest) []tree.File {
	if ref.Tag == "" {
		return nil
	}
	return []tree.File{link(tagHistoryPath(ref.Repository, ref.Tag, d), d), link(tagPath(ref.Repository, ref.Tag), d)}
}

// folder is a registry folder on disk. Its modes ignore the umask, because they end up in an image's digest.
type folder string

func (f folder) addLayer(layer Layer) (v1.Descriptor, error) {
	info, err := os.Stat(layer.Path)
	if err != nil {
		return v1.Descriptor{}, err
	}
	sum, err := tree.SumFile(layer.Path)
	if err != nil {
		return v1.Descriptor{}, err
	}
	blob := v1.Descriptor{MediaType: layer.MediaType, Size: info.Size(), Digest: digest.NewDigestFromEncoded(digest.SHA256, string(sum))}
	return blob, f.write([]tree.File{{Path: blobPath(blob.Digest), Source: layer.Path}})
}

func (f folder) write(files []tree.File) error {
	for _, file := range files {
		target := filepath.Join(string(f), file.Path)
		if err := makeDirs(filepath.Dir(target)); err != nil {
			return err
		}
		// What is there may be a hard link into the cache, so it is never written through.
		if err := os.Remove(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := place(file, target); err != nil {
			return err
		}
		if err := os.Chmod(target, fileMode); err != nil {
			return err
		}
	}
	return nil
}

func place(file tree.File, target string) error {
	if file.Source == "" {
		return os.WriteFile(target, file.Data, fileMode)
	}
	if os.Link(file.Source, target) == nil {
		return nil
	}
	in, err := file.Open()
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := renameio.TempFile(filepath.Dir(target), target)
	if err != nil {
		return err
	}
	defer func() { _ = out.Cleanup() }()
	if _, err := io.Copy(out, in); err != nil {
		return err
	}
	return out.CloseAtomicallyReplace()
}

func makeDirs(dir string) error {
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeDirs(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, 0o755)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}
