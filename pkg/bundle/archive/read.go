package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

// ErrDamaged is in the error for a bundle that is not as it was written.
var ErrDamaged = errors.New("the bundle is cut short, damaged or altered")

func damaged(detail error) error { return fmt.Errorf("%w (%w): copy it again", ErrDamaged, detail) }

// Reader is an open bundle.
type Reader struct {
	Contents

	file     *os.File
	entries  map[string]extent
	bodySize int64
	seal     seal
	layers   []digest.Digest
}

type extent struct{ offset, size int64 }

// Open reads a bundle's contents, and leaves its files to Check.
func Open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, entries: map[string]extent{}}
	if !Is(path) {
		err = errors.New("it is not a bundle: make one with slipway bundle")
	} else if err = r.index(); err == nil {
		err = r.readSeal()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return r, nil
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }

// Signed reports whether the bundle has a signature, by whatever key.
func (r *Reader) Signed() bool { return r.seal.Signature != nil }

func (r *Reader) index() error {
	entries := tar.NewReader(r.file)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return damaged(err)
		}
		offset, err := r.file.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		r.entries[header.Name] = extent{offset, header.Size}
		var content *[]byte
		switch {
		case header.Name == markerName:
			if version, _ := io.ReadAll(io.LimitReader(entries, blockSize)); string(version) != marker {
				return fmt.Errorf("it is damaged, or its format (%q) is one that needs a newer slipway", bytes.TrimSpace(version))
			}
			continue
		case strings.HasPrefix(header.Name, contentsDir):
			content, r.bodySize = &r.seal.Contents, offset-blockSize
		case strings.HasPrefix(header.Name, signatureDir):
			content = &r.seal.Signature
		default:
			continue
		}
		if *content, err = io.ReadAll(io.LimitReader(entries, maxContentsSize)); err != nil {
			return damaged(err)
		}
	}
}

// readSeal writes the seal again and compares, so that no byte of the file's end goes unchecked.
func (r *Reader) readSeal() error {
	want, err := r.seal.encode()
	if err != nil {
		return err
	}
	tail, err := io.ReadAll(io.NewSectionReader(r.file, r.bodySize, int64(len(want))+1))
	if err != nil {
		return err
	}
	if !bytes.Equal(tail, want) {
		return damaged(errors.New("its end is wrong"))
	}
	if err := json.Unmarshal(r.seal.Contents, &r.Contents); err != nil {
		return damaged(err)
	}
	if r.layers, err = r.Contents.layers(); err != nil {
		return damaged(err)
	}
	for _, name := range r.Names {
		if len(name.IDs) == 0 || slices.ContainsFunc(name.IDs, func(id string) bool {
			return !slices.ContainsFunc(r.Images, func(image Image) bool { return image.ID == id })
		}) {
			return damaged(fmt.Errorf("it lacks the image %s", name.Name))
		}
	}
	return nil
}

// Check reads the whole bundle and compares it with its digest. Given the file of a public key, it also requires that key's signature.
func (r *Reader) Check(ctx context.Context, publicKey string) error {
	if publicKey != "" {
		if err := r.seal.verify(ctx, publicKey); err != nil {
			return fmt.Errorf("%s: %w", r.file.Name(), err)
		}
	}
	body, err := digestOf(ctx, r.file, r.bodySize)
	if err == nil && body != r.Body {
		err = fmt.Errorf("%s: %w", r.file.Name(), damaged(errors.New("its digest is wrong")))
	}
	return err
}

// section returns an entry's bytes, which are none if the bundle lacks it.
func (r *Reader) section(name string) *io.SectionReader {
	return io.NewSectionReader(r.file, r.entries[name].offset, r.entries[name].size)
}

func newDecoder(from io.Reader) (*zstd.Decoder, error) {
	return zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(32<<20))
}

func (r *Reader) follow(layer digest.Digest, out io.Writer, file func(step) error) error {
	recipe, err := newDecoder(r.section(layersDir + layer.Encoded()))
	if err != nil {
		return err
	}
	defer recipe.Close()
	return join(recipe, out, file)
}

// files returns the files that the layers are made of, whether or not this bundle holds them.
func (r *Reader) files(layers []digest.Digest) (map[step]bool, error) {
	files := map[step]bool{}
	for _, layer := range layers {
		if err := r.follow(layer, io.Discard, func(file step) error { files[file] = true; return nil }); err != nil {
			return nil, fmt.Errorf("%s: %w", r.file.Name(), damaged(err))
		}
	}
	return files, nil
}
