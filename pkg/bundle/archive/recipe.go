package archive

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// minFileSize is where a file starts to cost less as a reference than inside the recipe.
const minFileSize = 256

type sum = [sha256.Size]byte

// step is a run of a layer's bytes: the file with that Sum or, without one, the bytes that follow in the recipe.
type step struct {
	Size int64
	Sum  sum
}

type literalWriter struct{ recipe io.Writer }

func (w literalWriter) Write(p []byte) (int, error) {
	if err := binary.Write(w.recipe, binary.BigEndian, step{Size: int64(len(p))}); err != nil {
		return 0, err
	}
	return w.recipe.Write(p)
}

// tap copies what is read through it to a writer, which can be changed.
type tap struct {
	from io.Reader
	to   io.Writer
}

func (t *tap) Read(p []byte) (int, error) { return io.TeeReader(t.from, t.to).Read(p) }

// split writes the recipe of a layer's tar stream, and hands each file to keep, which must read all of it.
func split(layer io.Reader, recipe io.Writer, keep func(content io.Reader, size int64) (sum, error)) error {
	literal := bufio.NewWriterSize(literalWriter{recipe}, 32<<10)
	in := &tap{from: layer, to: literal}
	entries := tar.NewReader(in)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err := io.Copy(io.Discard, in)
			return errors.Join(err, literal.Flush())
		}
		if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg || header.Size < minFileSize || isSparse(header) {
			continue
		}
		if err := literal.Flush(); err != nil {
			return err
		}
		in.to = io.Discard
		kept, err := keep(entries, header.Size)
		if err != nil {
			return err
		}
		in.to = literal
		if err := binary.Write(recipe, binary.BigEndian, step{header.Size, kept}); err != nil {
			return err
		}
	}
}

// isSparse tells a file whose content differs from its bytes in the stream.
func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}

// join follows a recipe: it copies the literal bytes to out, and calls file where a file belongs.
func join(recipe io.Reader, out io.Writer, file func(step) error) error {
	for {
		var next step
		err := binary.Read(recipe, binary.BigEndian, &next)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case next.Size < 0:
			err = fmt.Errorf("a recipe has a step of %d bytes", next.Size)
		case next.Sum == sum{}:
			_, err = io.CopyN(out, recipe, next.Size)
		default:
			err = file(next)
		}
		if err != nil {
			return err
		}
	}
}

// cancellable ends a long read with its context.
type cancellable struct {
	ctx  context.Context
	from io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.from.Read(p)
}
