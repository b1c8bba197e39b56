package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/klauspost/pgzip"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/storage/pkg/ioutils"
	"golang.org/x/sys/unix"
)

const tarBlock = 512

// blobArchive writes a tar file whose entries' names and sizes are only known once they are
// written. It leaves room for each header and fills that in afterwards, so needs no temporary copy.
type blobArchive struct {
	file  *os.File
	end   int64
	blobs map[digest.Digest]bool
}

func createArchive(path string) (*renameio.PendingFile, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: name the archive to write", path)
	}
	return renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644))
}

func newBlobArchive(file *os.File) *blobArchive {
	return &blobArchive{file: file, blobs: map[digest.Digest]bool{}}
}

func blobPath(d digest.Digest) string {
	return path.Join(v1.ImageBlobsDir, d.Algorithm().String(), d.Encoded())
}

// content is where the next entry's content goes.
func (a *blobArchive) content() io.Writer {
	return &eagerWriter{file: a.file, offset: a.end + tarBlock}
}

// eagerWriter has the disk work while the rest is compressed, so that the final sync is short.
type eagerWriter struct {
	file   *os.File
	offset int64
}

func (w *eagerWriter) Write(content []byte) (int, error) {
	n, err := w.file.WriteAt(content, w.offset)
	if n >= bufferSize {
		_ = unix.SyncFileRange(int(w.file.Fd()), w.offset, int64(n), unix.SYNC_FILE_RANGE_WRITE) // only a hint
	}
	w.offset += int64(n)
	return n, err
}

// commit makes an entry of what was written to content.
func (a *blobArchive) commit(name string, size int64) error {
	var header bytes.Buffer
	// The GNU format fits any size into one block.
	if err := tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, Format: tar.FormatGNU}); err != nil {
		return err
	}
	if _, err := a.file.WriteAt(header.Bytes(), a.end); err != nil {
		return err
	}
	a.end += tarBlock + size
	padding, err := a.file.WriteAt(make([]byte, -a.end&(tarBlock-1)), a.end)
	a.end += int64(padding)
	return err
}

func (a *blobArchive) commitBlob(blob v1.Descriptor) error {
	if a.blobs[blob.Digest] {
		return nil
	}
	a.blobs[blob.Digest] = true
	return a.commit(blobPath(blob.Digest), blob.Size)
}

func (a *blobArchive) putBlob(mediaType string, content []byte) (v1.Descriptor, error) {
	blob := describeBlob(mediaType, content)
	if _, err := a.content().Write(content); err != nil {
		return blob, err
	}
	return blob, a.commitBlob(blob)
}

func putJSONBlob[T any](a *blobArchive, mediaType string, value T) (v1.Descriptor, error) {
	content, err := json.Marshal(value)
	if err != nil {
		return v1.Descriptor{}, err
	}
	return a.putBlob(mediaType, content)
}

func putJSON[T any](a *blobArchive, name string, value T) error {
	counter := ioutils.NewWriteCounter(a.content())
	if err := json.NewEncoder(counter).Encode(value); err != nil {
		return err
	}
	return a.commit(name, counter.Count)
}

func (a *blobArchive) putLayer(layer io.Reader, compression Compression) (blob v1.Descriptor, err error) {
	digester := digest.Canonical.Digester()
	counter := ioutils.NewWriteCounter(io.MultiWriter(digester.Hash(), a.content()))
	buffered := bufio.NewWriterSize(counter, bufferSize)
	compressor := ioutils.NopWriteCloser(buffered)
	blob.MediaType = v1.MediaTypeImageLayer
	switch compression {
	case Zstd:
		blob.MediaType = v1.MediaTypeImageLayerZstd
		compressor, err = zstd.NewWriter(buffered, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithConcurrentBlocks(true), zstd.WithEncoderConcurrency(4), zstd.WithWindowSize(1<<20)) // these bound the memory
	case Gzip:
		blob.MediaType, compressor = v1.MediaTypeImageLayerGzip, pgzip.NewWriter(buffered)
	}
	if err != nil {
		return blob, err
	}
	_, err = io.Copy(compressor, layer)
	if err := cmp.Or(err, compressor.Close(), buffered.Flush()); err != nil {
		return blob, err
	}
	blob.Digest, blob.Size = digester.Digest(), counter.Count
	return blob, a.commitBlob(blob)
}

// finish ends the archive with two empty blocks.
func (a *blobArchive) finish() error {
	return cmp.Or(a.file.Truncate(a.end), a.file.Truncate(a.end+2*tarBlock))
}
