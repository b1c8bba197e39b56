package archive

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"go.podman.io/common/libimage/manifests"
	"go.podman.io/image/v5/manifest"
	istorage "go.podman.io/image/v5/storage"
	"go.podman.io/storage"
)

// Load checks the bundle at path, against publicKey if that names a file, puts its images into store, and returns their names.
// From a bundle that is refused it loads nothing.
func Load(ctx context.Context, store storage.Store, path, publicKey string) ([]string, error) {
	r, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return r.Load(ctx, store, store, publicKey)
}

// Load is the function Load for an open bundle. It takes from site the files that the bundle leaves out.
func (r *Reader) Load(ctx context.Context, store, site storage.Store, publicKey string) ([]string, error) {
	if err := r.Check(ctx, publicKey); err != nil {
		return nil, err
	}
	l := &loader{Reader: r, store: store}
	names, err := l.load(ctx, site)
	if err != nil {
		for _, undo := range slices.Backward(l.undo) {
			err = errors.Join(err, undo())
		}
		return nil, fmt.Errorf("%s: %w", r.file.Name(), err)
	}
	return names, nil
}

type loader struct {
	*Reader
	store storage.Store
	undo  []func() error
}

// chainLink is a layer in its place. Its ID is the one that containers/image would choose, so pulls share it.
type chainLink struct {
	id, parent string
	layer      digest.Digest
}

func (l *loader) load(ctx context.Context, site storage.Store) ([]string, error) {
	var missing []chainLink
	var layers []digest.Digest
	tops := map[string]string{}
	for _, image := range l.Images {
		config, err := image.Config()
		if err != nil {
			return nil, err
		}
		if l.store.Exists(image.ID) {
			continue
		}
		var link chainLink
		for _, layer := range config.RootFS.DiffIDs {
			if link = (chainLink{layer.Encoded(), link.id, layer}); link.parent != "" {
				link.id = digest.FromString(link.parent + "+" + link.id).Encoded()
			}
			if !l.store.Exists(link.id) && !slices.Contains(missing, link) {
				missing, layers = append(missing, link), append(layers, layer)
			}
		}
		tops[image.ID] = link.id
	}

	// Beside the store there is room for what a layer holds; /tmp may be memory.
	spool, err := os.CreateTemp(l.store.GraphRoot(), "slipway-spool-")
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return nil, err
	}
	others, err := l.borrow(ctx, site, layers, spool)
	if err != nil {
		return nil, err
	}
	for _, link := range missing {
		if err := l.putLayer(ctx, link, others); err != nil {
			return nil, fmt.Errorf("layer %s: %w", link.layer, err)
		}
	}
	for _, image := range l.Images {
		if top, absent := tops[image.ID]; absent {
			if err := l.putImage(image, top); err != nil {
				return nil, fmt.Errorf("image %.12s: %w", image.ID, err)
			}
		}
	}
	return l.name(ctx)
}

func (l *loader) putLayer(ctx context.Context, link chainLink, others *borrowed) error {
	stream, into := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := l.writeLayer(link.layer, others, into)
		into.CloseWithError(err)
		written <- err
	}()
	options := storage.LayerOptions{OriginalDigest: link.layer, UncompressedDigest: link.layer}
	_, _, err := l.store.PutLayer(link.id, link.parent, nil, "", false, &options, cancellable{ctx, stream})
	if err == nil {
		l.undo = append(l.undo, func() error {
			if !l.store.Exists(link.id) { // it went with its image
				return nil
			}
			return l.store.DeleteLayer(link.id)
		})
		_, err = io.Copy(io.Discard, stream)
	}
	stream.CloseWithError(err)
	<-written
	if errors.Is(err, storage.ErrDuplicateID) { // another process was quicker
		return nil
	}
	return err
}

func (l *loader) writeLayer(layer digest.Digest, others *borrowed, into io.Writer) error {
	decoder, err := newDecoder(nil)
	if err != nil {
		return err
	}
	defer decoder.Close()
	verifier, buffered, buffer := layer.Verifier(), bufio.NewWriterSize(into, bufferSize), make([]byte, bufferSize)
	out := io.MultiWriter(verifier, buffered)
	err = l.follow(layer, out, func(file step) error {
		var content io.Reader = decoder
		if offset, ok := others.offsets[file]; ok {
			content = io.NewSectionReader(others.spool, offset, file.Size)
		} else if err := decoder.Reset(l.section(fileName(file.Sum))); err != nil {
			return err
		}
		_, err := io.CopyBuffer(out, io.LimitReader(content, file.Size), buffer)
		return err
	})
	if err != nil {
		return err
	}
	if !verifier.Verified() {
		return damaged(errors.New("the layer does not match its digest"))
	}
	return buffered.Flush()
}

func (l *loader) putImage(image Image, top string) error {
	options := storage.ImageOptions{}
	for _, key := range slices.Sorted(maps.Keys(image.Data)) {
		item := storage.ImageBigDataOption{Key: key, Data: image.Data[key], Digest: digest.FromBytes(image.Data[key])}
		if strings.HasPrefix(key, storage.ImageDigestManifestBigDataNamePrefix) {
			var err error
			if item.Digest, err = manifest.Digest(item.Data); err != nil {
				return err
			}
		}
		options.BigData = append(options.BigData, item)
	}
	options.CreationDate = image.Created
	_, err := l.store.CreateImage(image.ID, nil, top, image.Metadata, &options)
	if errors.Is(err, storage.ErrDuplicateID) {
		return nil
	}
	if err == nil {
		l.undoImage(image.ID)
	}
	return err
}

func (l *loader) undoImage(id string) {
	l.undo = append(l.undo, func() error {
		_, err := l.store.DeleteImage(id, true)
		return err
	})
}

// name comes last, so that no name moves unless every image is in.
func (l *loader) name(ctx context.Context) ([]string, error) {
	if l.Signed() {
		kept, err := json.Marshal(l.seal)
		if err != nil {
			return nil, err
		}
		for _, image := range l.Images {
			if err := l.store.SetImageBigData(image.ID, sealKey(l.seal), kept, nil); err != nil {
				return nil, err
			}
		}
	}
	targets := make([]string, len(l.Names))
	for i, name := range l.Names {
		// A name with a digest stays on an image, which has the index that leads to the others.
		if targets[i] = name.IDs[0]; len(name.IDs) > 1 && !strings.Contains(name.Name, "@") {
			var err error
			if targets[i], err = l.putList(ctx, name.IDs); err != nil {
				return nil, fmt.Errorf("%s: %w", name.Name, err)
			}
		}
	}
	var names []string
	for i, name := range l.Names {
		if name.Name != "sha256:"+targets[i] {
			if err := l.store.AddNames(targets[i], []string{name.Name}); err != nil {
				return nil, err
			}
		}
		names = append(names, name.Name)
	}
	return names, nil
}

func (l *loader) putList(ctx context.Context, ids []string) (string, error) {
	list := manifests.Create()
	for _, id := range ids {
		ref, err := istorage.Transport.NewStoreReference(l.store, nil, id)
		if err != nil {
			return "", err
		}
		if _, err := list.Add(ctx, nil, ref, false); err != nil {
			return "", err
		}
	}
	raw, err := list.Serialize("")
	if err != nil {
		return "", err
	}
	if same, _ := l.store.ImagesByDigest(digest.FromBytes(raw)); len(same) > 0 {
		return same[0].ID, nil
	}
	id, err := list.SaveToImage(l.store, "", nil, "")
	if err == nil {
		l.undoImage(id)
	}
	return id, err
}
