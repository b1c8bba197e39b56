package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"go.podman.io/common/libimage"
	"go.podman.io/image/v5/docker/reference"
)

// Summary is one entry of the store.
type Summary struct {
	ID           string    `json:"id"`
	Names        []string  `json:"names"`
	Digest       string    `json:"digest"`
	Created      time.Time `json:"created"`
	Size         int64     `json:"size"`
	ManifestList bool      `json:"manifestList"`
	History      []string  `json:"history"`
}

// List returns the images that pass libimage's filters, such as "reference=NAME", newest first.
func (s *Store) List(ctx context.Context, filters ...string) ([]Summary, error) {
	images, err := s.runtime.ListImages(ctx, &libimage.ListImagesOptions{Filters: filters})
	if err != nil {
		return nil, err
	}
	summaries := []Summary{}
	for _, img := range images {
		size, err := img.Size()
		if err != nil {
			return nil, err
		}
		isList, err := img.IsManifestList(ctx)
		if err != nil {
			return nil, err
		}
		summaries = append(summaries, Summary{
			ID: img.ID(), Names: img.Names(), Digest: img.Digest().String(), Created: img.Created(),
			Size: size, ManifestList: isList, History: img.NamesHistory(),
		})
	}
	slices.SortStableFunc(summaries, func(a, b Summary) int { return b.Created.Compare(a.Created) })
	return summaries, nil
}

// Tag gives an image or a manifest list more names. One without a registry goes under localhost/.
func (s *Store) Tag(ctx context.Context, ref string, names ...string) error {
	img, err := s.lookup(ctx, ref)
	if err != nil {
		return err
	}
	full, err := fullNames(names)
	if err != nil {
		return err
	}
	return s.store.AddNames(img.ID(), full)
}

func fullNames(names []string) ([]string, error) {
	var full []string
	for _, name := range names {
		named, err := libimage.NormalizeName(name)
		if err != nil {
			return nil, fmt.Errorf("%q is not an image name such as myapp:v1: %w", name, err)
		}
		full = append(full, reference.TagNameOnly(named).String())
	}
	return full, nil
}

// Removed is what Remove or Prune did to one image.
type Removed struct {
	ID       string   `json:"id"`
	Untagged []string `json:"untagged,omitempty"`
	Deleted  bool     `json:"deleted"`
	Size     int64    `json:"size"`
}

var errInUse = errors.New("another slipway is using it: try again when that has finished")

// Remove takes a name away, and deletes the image once it has none. force deletes an image that
// is given by ID and has several names, and buildah's containers of it.
func (s *Store) Remove(ctx context.Context, ref string, force bool) ([]Removed, error) {
	img, err := s.lookup(ctx, ref)
	if err != nil {
		return nil, err
	}
	if img.name == "" || len(img.Names()) == 1 {
		inUse, err := s.claim(img.ID())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		defer inUse.Close()
	}
	options := libimage.RemoveImagesOptions{Force: force, LookupManifest: img.isList, WithSize: true, NoPrune: true}
	reports, errs := s.runtime.RemoveImages(ctx, []string{ref}, &options)
	var removed []Removed
	for _, report := range reports {
		removed = append(removed, Removed{ID: report.ID, Untagged: report.Untagged, Deleted: report.Removed, Size: report.Size})
		if !report.Removed {
			continue
		}
		if err := os.Remove(s.treeCache(report.ID)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return removed, errors.Join(errs...)
}

func (s *Store) claim(id string) (*flock.Flock, error) {
	inUse, err := s.useLock(id)
	if err != nil {
		return nil, err
	}
	free, err := inUse.TryLock()
	if err == nil && !free {
		err = errInUse
	}
	return inUse, err
}

// Prune deletes the images that have no name, are in no manifest list and are not in use, except the IDs in keep.
func (s *Store) Prune(ctx context.Context, keep []string) ([]Removed, error) {
	var all []Removed
	for { // deleting a list or a child frees more
		unnamed, err := s.List(ctx, "dangling=true", "containers=false", "readonly=false")
		if err != nil {
			return all, err
		}
		before := len(all)
		for _, img := range unnamed {
			if slices.ContainsFunc(keep, func(id string) bool { return strings.TrimPrefix(id, "sha256:") == img.ID }) {
				continue
			}
			removed, err := s.Remove(ctx, img.ID, false)
			if all = append(all, removed...); err != nil && !errors.Is(err, errInUse) {
				return all, err
			}
		}
		if len(all) == before {
			return all, nil
		}
	}
}
