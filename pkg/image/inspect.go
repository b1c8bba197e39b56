package image

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/bundle/scan"
	"slipway/pkg/contract"
)

// ComponentsLabel holds an image's Components as JSON.
const ComponentsLabel = "slipway.io/components"

// Component is a program that an image installs.
type Component struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Source  string `json:"source"`
}

// Report describes an image. Name, FromImageID, FromImageDigest and OCIv1 are spelled as sealos prints them.
type Report struct {
	Name            string
	FromImageID     string
	FromImageDigest string
	Type            contract.Type
	OCIv1           v1.Image
	Components      []Component
	Charts          []scan.Chart
	ContainerImages []registry.Ref
	// Warnings name what could not be read.
	Warnings []string `json:",omitempty"`
}

// Inspect describes the image that Mount would return, and what it ships.
func (s *Store) Inspect(ctx context.Context, ref, arch string) (*Report, error) {
	img, err := s.trusted(ctx, ref, arch)
	if err != nil {
		return nil, err
	}
	image, err := s.describe(ref, img.ID())
	if err != nil {
		return nil, err
	}
	report := &Report{Name: img.name, FromImageID: img.ID(), FromImageDigest: img.Digest().String(), Type: image.Type()}
	if report.OCIv1, err = s.config(img.ID()); err != nil {
		return nil, err
	}
	if label := image.Labels[ComponentsLabel]; label != "" {
		if err := json.Unmarshal([]byte(label), &report.Components); err != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("label %s: %v", ComponentsLabel, err))
		}
	}
	dir, err := s.mount(img)
	if err != nil || dir == "" {
		return report, err
	}
	if image.Files, err = s.scan(img.ID(), dir); err == nil {
		report.ContainerImages, err = registry.List(image.Files.Sub(registry.Folder))
	}
	if err == nil {
		var found *scan.Result
		if found, err = scan.Images(ctx, image, scan.Options{}); err == nil {
			report.Charts = found.Charts
		}
	}
	if err != nil { // the settings of a broken image are still worth seeing
		report.Warnings = append(report.Warnings, err.Error())
	}
	return report, nil
}
