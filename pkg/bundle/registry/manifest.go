package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"go.podman.io/image/v5/manifest"
	"go.podman.io/image/v5/types"
)

// maxManifestSize is the most that the Distribution registry accepts.
const maxManifestSize = 4 << 20

// document is a manifest or an index, in Docker's format or the OCI's.
type document struct {
	raw       []byte
	digest    digest.Digest
	mediaType string
	blobs     []v1.Descriptor // of a manifest: its configuration, then its layers
	children  []v1.Descriptor // of an index
}

func parseDocument(raw []byte) (document, error) {
	var fields struct {
		SchemaVersion     int
		Config            v1.Descriptor
		Layers, Manifests []v1.Descriptor
	}
	if err := json.Unmarshal(raw, &fields); err != nil {
		return document{}, fmt.Errorf("reading its manifest: %w", err)
	}
	if fields.SchemaVersion != 2 {
		return document{}, errors.New("its manifest is not of schema 2, which containerd needs: push it again with a current tool")
	}
	doc := document{raw: raw, digest: digest.FromBytes(raw), mediaType: manifest.GuessMIMEType(raw), children: fields.Manifests}
	if !doc.isIndex() {
		doc.blobs = append([]v1.Descriptor{fields.Config}, fields.Layers...)
	}
	// Digests become paths.
	for _, part := range slices.Concat(doc.blobs, doc.children) {
		if err := part.Digest.Validate(); err != nil {
			return document{}, fmt.Errorf("its manifest names %q: %w", part.Digest, err)
		}
	}
	return doc, nil
}

func (d document) isIndex() bool { return manifest.MIMETypeIsMultiImage(d.mediaType) }

// child picks from an index the manifest that a host of the platform would pull.
func (d document) child(platform v1.Platform) (digest.Digest, error) {
	list, err := manifest.ListFromBlob(d.raw, d.mediaType)
	if err != nil {
		return "", err
	}
	return list.ChooseInstance(choosing(nil, platform))
}

func choosing(base *types.SystemContext, platform v1.Platform) *types.SystemContext {
	var sys types.SystemContext
	if base != nil {
		sys = *base
	}
	sys.OSChoice, sys.ArchitectureChoice, sys.VariantChoice = platform.OS, platform.Architecture, platform.Variant
	return &sys
}

// parsePlatform reads "arch", "os/arch" or "os/arch/variant". Empty is Linux on this machine's architecture.
func parsePlatform(text string) v1.Platform {
	os, rest, ok := strings.Cut(text, "/")
	if !ok {
		os, rest = "linux", cmp.Or(text, runtime.GOARCH)
	}
	arch, variant, _ := strings.Cut(rest, "/")
	return v1.Platform{OS: os, Architecture: arch, Variant: variant}
}

// runsOn refuses an image whose configuration names another architecture.
func runsOn(config []byte, platform v1.Platform) error {
	var built v1.Platform
	if err := json.Unmarshal(config, &built); err != nil {
		return fmt.Errorf("reading its configuration: %w", err)
	}
	if built.Architecture != "" && built.Architecture != platform.Architecture {
		return fmt.Errorf("it is built for %s, not %s", built.Architecture, platform.Architecture)
	}
	return nil
}
