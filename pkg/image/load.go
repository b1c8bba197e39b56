package image

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	dockerarchive "go.podman.io/image/v5/docker/archive"
	"go.podman.io/image/v5/manifest"
	"go.podman.io/image/v5/oci/layout"
	"go.podman.io/image/v5/pkg/compression"
	"go.podman.io/image/v5/types"
	"go.podman.io/storage/pkg/fileutils"

	bundle "slipway/pkg/bundle/archive"
)

// archived is one entry of an archive: an image, or the images of a manifest list.
type archived struct {
	name    string
	isList  bool
	sources []types.ImageReference
}

// Load reads a bundle, an oci-archive or a docker-archive, compressed or not, and returns the names
// of its images, or the IDs of those that have none. From a damaged archive it loads nothing.
func (s *Store) Load(ctx context.Context, path string) ([]string, error) {
	if bundle.Is(path) {
		return bundle.Load(ctx, s.store, path, s.options.PublicKey)
	}
	if s.options.PublicKey != "" {
		return nil, fmt.Errorf("%s is not a bundle, and no other archive carries a signature: make a signed one with `slipway bundle`", path)
	}
	names, err := s.load(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", path, err)
	}
	return names, nil
}

func (s *Store) load(ctx context.Context, path string) ([]string, error) {
	dir, err := s.TempDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := unpackLayout(ctx, path, dir); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, v1.ImageIndexFile)); err == nil {
		entries, err := layoutEntries(dir)
		if err != nil {
			return nil, err
		}
		return s.importAll(ctx, entries)
	}

	reader, err := dockerarchive.NewReader(s.System(), path)
	if err != nil {
		return nil, fmt.Errorf("it is neither an oci-archive nor a docker-archive, or it is cut short: %w", err)
	}
	defer reader.Close()
	images, err := reader.List()
	if err != nil {
		return nil, err
	}
	var entries []archived
	for _, refs := range images {
		for _, ref := range refs {
			entry := archived{sources: []types.ImageReference{ref}}
			if named := ref.DockerReference(); named != nil {
				entry.name = named.String()
			}
			entries = append(entries, entry)
		}
	}
	return s.importAll(ctx, entries)
}

// importAll names the images only when all are in, and takes back the new ones if one fails.
func (s *Store) importAll(ctx context.Context, entries []archived) ([]string, error) {
	if len(entries) == 0 {
		return nil, errors.New("it holds no image")
	}
	for i, entry := range entries {
		if entry.name != "" {
			full, err := fullNames([]string{entry.name})
			if err != nil {
				return nil, err
			}
			entries[i].name = full[0]
		}
	}
	var added []string
	ids := make([][]string, len(entries))
	for i, entry := range entries {
		s.reportf("Loading %s", cmp.Or(entry.name, "an image without a name"))
		for _, source := range entry.sources {
			id, err := s.imageID(ctx, source, "")
			if err == nil && !s.store.Exists(id) {
				if _, err = s.Import(ctx, source); err == nil {
					added = append(added, id)
				}
			}
			if err != nil {
				for _, id := range added {
					_, undo := s.store.DeleteImage(id, true)
					err = errors.Join(err, undo)
				}
				return nil, err
			}
			ids[i] = append(ids[i], id)
		}
	}

	var names []string
	for i, entry := range entries {
		id, err := ids[i][0], error(nil)
		if entry.isList {
			id, err = s.SetList(ctx, nil, ids[i])
		}
		if err == nil && entry.name != "" {
			err = s.store.AddNames(id, []string{entry.name})
		}
		if err != nil {
			return names, err
		}
		names = append(names, cmp.Or(entry.name, "sha256:"+id))
	}
	return names, nil
}

// unpackLayout extracts the parts of an OCI layout, and checks each blob against its name.
func unpackLayout(ctx context.Context, archivePath, dir string) error {
	file, err := os.Open(archivePath)
	if err != nil {
		return err
	}
	defer file.Close()
	stream, _, err := compression.AutoDecompress(cancellable{ctx, file})
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := os.MkdirAll(filepath.Join(dir, v1.ImageBlobsDir, "sha256"), 0o700); err != nil {
		return err
	}
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && header.Typeflag == tar.TypeReg {
			err = unpackFile(archive, path.Clean(header.Name), dir)
		}
		if err != nil {
			return fmt.Errorf("it is damaged, cut short or not an archive: %w", err)
		}
	}
}

func unpackFile(content io.Reader, name, dir string) error {
	blob := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(name, "blobs/sha256/"))
	isBlob := blob.Validate() == nil && name == blobPath(blob)
	if !isBlob && name != v1.ImageIndexFile && name != v1.ImageLayoutFile {
		return nil
	}
	file, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	digester := digest.SHA256.Digester()
	_, err = io.CopyBuffer(io.MultiWriter(file, digester.Hash()), content, make([]byte, bufferSize))
	if err == nil && isBlob && digester.Digest() != blob {
		err = fmt.Errorf("%s does not match its digest", name)
	}
	return errors.Join(err, file.Close())
}

// layoutEntries lists a layout's images. containers/image can only address what is in the
// top index, so the members of manifest lists are added to that.
func layoutEntries(dir string) ([]archived, error) {
	var index v1.Index
	if err := readJSON(filepath.Join(dir, v1.ImageIndexFile), &index); err != nil {
		return nil, err
	}
	flat := newIndex()
	var entries []archived
	for _, top := range index.Manifests {
		entry := archived{
			name:   cmp.Or(top.Annotations[containerdName], top.Annotations[v1.AnnotationRefName]),
			isList: manifest.MIMETypeIsMultiImage(top.MediaType),
		}
		members := []v1.Descriptor{top}
		if entry.isList {
			var err error
			if members, err = listMembers(dir, top.Digest); err != nil {
				return nil, err
			}
		}
		for _, member := range members {
			source, err := layout.NewIndexReference(dir, len(flat.Manifests))
			if err != nil {
				return nil, err
			}
			entry.sources, flat.Manifests = append(entry.sources, source), append(flat.Manifests, member)
		}
		entries = append(entries, entry)
	}
	text, err := json.Marshal(flat)
	if err != nil {
		return nil, err
	}
	return entries, os.WriteFile(filepath.Join(dir, v1.ImageIndexFile), text, 0o600)
}

// maxJSON is the limit that containers/image also sets for manifests and configurations.
const maxJSON = 4 << 20

func readJSON[T any](path string, value *T) error {
	if info, err := os.Stat(path); err == nil && info.Size() > maxJSON {
		return fmt.Errorf("%s is larger than 4 MiB", filepath.Base(path))
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

// listMembers leaves out attestations, and platforms that Docker lists but did not save.
func listMembers(dir string, list digest.Digest) ([]v1.Descriptor, error) {
	if err := list.Validate(); err != nil {
		return nil, err
	}
	var index v1.Index
	if err := readJSON(filepath.Join(dir, blobPath(list)), &index); err != nil {
		return nil, err
	}
	members := slices.DeleteFunc(index.Manifests, func(member v1.Descriptor) bool {
		return member.Digest.Validate() != nil || member.Platform != nil && member.Platform.OS == "unknown" ||
			fileutils.Exists(filepath.Join(dir, blobPath(member.Digest))) != nil
	})
	if len(members) == 0 {
		return nil, fmt.Errorf("it holds no image of the manifest list %s", list)
	}
	return members, nil
}
