// Package archive is the file format of a bundle. It works on a bare store, so that the image store can load bundles too.
//
// A bundle is a tar file with these entries, in this order:
//
//	slipway-bundle      the format's version
//	files/<sha256>      a file of some layer, compressed with zstd; each content once
//	layers/<sha256>     the recipe that makes a layer's tar stream from files, compressed with zstd
//	contents/<sha256>   Contents as JSON, with the digest of every byte before it
//	signature/<sha256>  optional: a sigstore signature of the contents
package archive

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	markerName   = "slipway-bundle"
	marker       = "version 1\n"
	filesDir     = "files/"
	layersDir    = "layers/"
	contentsDir  = "contents/"
	signatureDir = "signature/"

	blockSize       = 512
	bufferSize      = 256 << 10
	maxContentsSize = 32 << 20
)

// Contents says what a bundle holds.
type Contents struct {
	// Body is the digest of all that precedes the contents in the file.
	Body   digest.Digest `json:"body"`
	Names  []Name        `json:"names"`
	Images []Image       `json:"images"`
	// Since lists the layers of an earlier bundle, whose files this one leaves out.
	Since []digest.Digest `json:"since,omitempty"`
	// Spec is what the bundle's maker says about installing it.
	Spec json.RawMessage `json:"spec,omitempty"`
}

// Name is a name in the store, with one image for each architecture.
type Name struct {
	Name string   `json:"name"`
	IDs  []string `json:"ids"`
}

// Image is an image's record in the store, which keeps its ID, its manifests' digests and its signatures.
type Image struct {
	ID       string            `json:"id"`
	Created  time.Time         `json:"created"`
	Metadata string            `json:"metadata,omitempty"`
	Data     map[string][]byte `json:"data"`
}

// Config returns the image's configuration, which its ID vouches for.
func (i Image) Config() (config v1.Image, err error) {
	key := "sha256:" + i.ID
	if digest.FromBytes(i.Data[key]).String() != key {
		return config, fmt.Errorf("the configuration of image %.12s does not match its ID", i.ID)
	}
	if err := json.Unmarshal(i.Data[key], &config); err != nil {
		return config, fmt.Errorf("the configuration of image %.12s: %w", i.ID, err)
	}
	for _, layer := range config.RootFS.DiffIDs {
		if layer.Validate() != nil || layer.Algorithm() != digest.SHA256 {
			return config, fmt.Errorf("image %.12s has a layer %q, which is no SHA-256 digest", i.ID, layer)
		}
	}
	return config, nil
}

// layers returns the layers of all images, each once.
func (c Contents) layers() ([]digest.Digest, error) {
	var layers []digest.Digest
	for _, image := range c.Images {
		config, err := image.Config()
		if err != nil {
			return nil, err
		}
		layers = append(layers, config.RootFS.DiffIDs...)
	}
	slices.Sort(layers)
	return slices.Compact(layers), nil
}

// Is reports whether the file at path starts as a bundle does.
func Is(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false // reading would use up a pipe
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(markerName)+1)
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == markerName+"\x00"
}

// header is one block whatever the size, so it can be written after the content.
func header(name string, size int64) ([]byte, error) {
	var block bytes.Buffer
	err := tar.NewWriter(&block).WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0), Format: tar.FormatGNU})
	return block.Bytes(), err
}

func padding(size int64) []byte { return make([]byte, -size&(blockSize-1)) }

func entry(name string, content []byte) ([]byte, error) {
	block, err := header(name, int64(len(content)))
	return slices.Concat(block, content, padding(int64(len(content)))), err
}

// seal is the end of a bundle, which vouches for the rest.
type seal struct {
	Contents  []byte `json:"contents"`
	Signature []byte `json:"signature,omitempty"`
}

func (s seal) encode() ([]byte, error) {
	tail, err := entry(contentsDir+digest.FromBytes(s.Contents).Encoded(), s.Contents)
	if s.Signature != nil {
		signature, failed := entry(signatureDir+digest.FromBytes(s.Signature).Encoded(), s.Signature)
		tail, err = append(tail, signature...), errors.Join(err, failed)
	}
	return append(tail, make([]byte, 2*blockSize)...), err
}
