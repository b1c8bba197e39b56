package archive

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"go.podman.io/image/v5/signature/signer"
	"go.podman.io/storage"
	layertar "go.podman.io/storage/pkg/archive"
)

// WriteOptions say what goes into a bundle.
type WriteOptions struct {
	Names []Name
	Spec  json.RawMessage
	// Since holds bundles that the site has loaded, whose files are left out.
	Since []*Reader
	// Signer, if there is one, signs the bundle.
	Signer *signer.Signer
}

// Write makes a bundle of images in store. The file appears only when it is complete, and the same input gives the same bytes.
func Write(ctx context.Context, store storage.Store, path string, opts WriteOptions) error {
	contents := Contents{Names: opts.Names, Spec: opts.Spec}
	for _, name := range opts.Names {
		for _, id := range name.IDs {
			if slices.ContainsFunc(contents.Images, func(image Image) bool { return image.ID == id }) {
				continue
			}
			image, err := record(store, id)
			if err != nil {
				return fmt.Errorf("%s: %w", name.Name, err)
			}
			contents.Images = append(contents.Images, image)
		}
	}
	layers, err := contents.layers()
	if err != nil {
		return err
	}

	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	w := &writer{file: file.File, have: map[sum]bool{}, buffer: make([]byte, bufferSize)}
	if w.encoder, err = zstd.NewWriter(nil); err != nil {
		return err
	}
	for _, old := range opts.Since {
		files, err := old.files(old.layers)
		if err != nil {
			return err
		}
		for file := range files {
			w.have[file.Sum] = true
		}
		contents.Since = append(contents.Since, old.layers...)
	}
	if err := w.small(markerName, []byte(marker)); err != nil {
		return err
	}
	for _, layer := range layers {
		if err := w.layer(ctx, store, layer, opts.Since); err != nil {
			return fmt.Errorf("layer %s: %w", layer, err)
		}
	}
	if err := w.finish(ctx, contents, opts.Signer); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func record(store storage.Store, id string) (Image, error) {
	stored, err := store.Image(id)
	if err != nil {
		return Image{}, err
	}
	image := Image{ID: stored.ID, Created: stored.Created.UTC(), Metadata: stored.Metadata, Data: map[string][]byte{}}
	for _, key := range stored.BigDataNames {
		if isSealKey(key) {
			continue
		}
		if image.Data[key], err = store.ImageBigData(id, key); err != nil {
			return Image{}, err
		}
	}
	return image, nil
}

// readLayer hands a layer's tar stream to read, which must reach its end, and checks its digest.
func readLayer(ctx context.Context, store storage.Store, layer digest.Digest, read func(io.Reader) error) error {
	found, err := store.LayersByUncompressedDigest(layer)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return storage.ErrLayerUnknown
	}
	plain := layertar.Uncompressed
	stream, err := store.Diff("", found[0].ID, &storage.DiffOptions{Compression: &plain})
	if err != nil {
		return err
	}
	defer stream.Close()
	verifier := layer.Verifier()
	if err := read(bufio.NewReaderSize(io.TeeReader(cancellable{ctx, stream}, verifier), bufferSize)); err != nil {
		return err
	}
	if !verifier.Verified() {
		return errors.New("it was altered in the store: remove its image, and build or pull that again")
	}
	return nil
}

type writer struct {
	file    *os.File
	end     int64
	have    map[sum]bool
	encoder *zstd.Encoder
	buffer  []byte
}

func (w *writer) append(data []byte) error {
	n, err := w.file.WriteAt(data, w.end)
	w.end += int64(n)
	return err
}

func (w *writer) small(name string, content []byte) error {
	blocks, err := entry(name, content)
	if err != nil {
		return err
	}
	return w.append(blocks)
}

func (w *writer) layer(ctx context.Context, store storage.Store, layer digest.Digest, since []*Reader) error {
	name := layersDir + layer.Encoded()
	var recipe bytes.Buffer
	if at := slices.IndexFunc(since, func(old *Reader) bool { return slices.Contains(old.layers, layer) }); at >= 0 {
		if _, err := recipe.ReadFrom(since[at].section(name)); err != nil {
			return err
		}
		return w.small(name, recipe.Bytes())
	}
	compressed, err := zstd.NewWriter(&recipe)
	if err != nil {
		return err
	}
	err = readLayer(ctx, store, layer, func(stream io.Reader) error { return split(stream, compressed, w.keep) })
	if err := errors.Join(err, compressed.Close()); err != nil {
		return err
	}
	return w.small(name, recipe.Bytes())
}

// keep writes a file past the end before its digest is known, and moves the end only if the content is new.
func (w *writer) keep(content io.Reader, _ int64) (sum, error) {
	out, hash := io.NewOffsetWriter(w.file, w.end+blockSize), sha256.New()
	w.encoder.Reset(out)
	_, err := io.CopyBuffer(io.MultiWriter(hash, w.encoder), content, w.buffer)
	id := sum(hash.Sum(nil))
	if err := errors.Join(err, w.encoder.Close()); err != nil || w.have[id] {
		return id, err
	}
	w.have[id] = true
	size, err := out.Seek(0, io.SeekCurrent)
	if err != nil {
		return id, err
	}
	block, err := header(fileName(id), size)
	if err := errors.Join(err, w.append(block)); err != nil {
		return id, err
	}
	w.end += size
	return id, w.append(padding(size))
}

func fileName(id sum) string { return filesDir + hex.EncodeToString(id[:]) }

func (w *writer) finish(ctx context.Context, contents Contents, by *signer.Signer) (err error) {
	if contents.Body, err = digestOf(ctx, w.file, w.end); err != nil {
		return err
	}
	var s seal
	if s.Contents, err = json.Marshal(contents); err != nil {
		return err
	}
	if len(s.Contents) > maxContentsSize {
		return fmt.Errorf("the images' records and the Clusterfile pass the limit of %d MiB: make several bundles", maxContentsSize>>20)
	}
	if by != nil {
		if err := s.sign(ctx, by); err != nil {
			return fmt.Errorf("signing: %w", err)
		}
	}
	tail, err := s.encode()
	if err := errors.Join(err, w.append(tail)); err != nil {
		return err
	}
	return w.file.Truncate(w.end)
}

func digestOf(ctx context.Context, file io.ReaderAt, size int64) (digest.Digest, error) {
	return digest.FromReader(bufio.NewReaderSize(cancellable{ctx, io.NewSectionReader(file, 0, size)}, bufferSize))
}
