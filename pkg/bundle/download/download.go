// Package download fetches the upstream charts and manifests that a build context names instead of holding.
package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"slipway/pkg/tree"
)

// ListFile names what to download. It is at the top of a build context.
const ListFile = "Kubefile.downloads"

// CacheKind is the kind of home.Dir.Cache that holds downloads.
const CacheKind = "downloads"

const (
	maxSize = 2 << 30
	timeout = 30 * time.Minute
)

// List is the content of ListFile.
type List struct {
	Version int    `json:"version"`
	Files   []File `json:"files"`
}

// File is one download.
type File struct {
	// Path is where the build sees it, relative to the context.
	Path string `json:"path"`
	URL  string `json:"url"`
	// SHA256 is checked if it is given, and lets later builds work from the cache.
	SHA256 tree.Digest `json:"sha256,omitempty"`
}

// Read returns the list of the build context dir, which is empty if it has none.
func Read(dir string) (List, error) {
	var list List
	text, err := os.ReadFile(filepath.Join(dir, ListFile))
	if errors.Is(err, fs.ErrNotExist) {
		return list, nil
	}
	if err != nil {
		return list, err
	}
	if err := yaml.UnmarshalStrict(text, &list); err != nil {
		return list, fmt.Errorf("%s: %w", ListFile, err)
	}
	if list.Version != 1 {
		return list, fmt.Errorf("%s must say \"version: 1\"", ListFile)
	}
	for _, f := range list.Files {
		if !fs.ValidPath(f.Path) || f.Path == "." {
			return list, fmt.Errorf("%s: the path %q must stay inside the build context, like charts/app.tgz", ListFile, f.Path)
		}
		if f.SHA256 != "" && digest.SHA256.Validate(string(f.SHA256)) != nil {
			return list, fmt.Errorf("%s: the sha256 of %s must be 64 hex digits in lower case", ListFile, f.Path)
		}
	}
	return list, nil
}

// Fetch downloads into cacheDir what the build context dir names, and returns the files that the build must lay
// over the context before it scans and copies. A file that the context holds itself is not downloaded.
func Fetch(ctx context.Context, dir, cacheDir string, progress io.Writer) (tree.Tree, error) {
	list, err := Read(dir)
	if err != nil {
		return nil, err
	}
	wanted := slices.DeleteFunc(list.Files, func(f File) bool {
		_, err := os.Stat(filepath.Join(dir, f.Path))
		return err == nil
	})
	files := make(tree.Tree, len(wanted))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, f := range wanted {
		group.Go(func() (err error) {
			if files[i], err = f.fetch(ctx, cacheDir); err != nil {
				return fmt.Errorf("%s: %s: %w; without a connection, put the file there yourself", ListFile, f.Path, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, f := range wanted {
		if f.SHA256 == "" && progress != nil {
			_, _ = fmt.Fprintf(progress, "downloaded %s; to pin it, add \"sha256: %s\" to %s\n", f.Path, files[i].Digest, ListFile)
		}
	}
	return tree.Overlay(files), nil
}

func (f File) fetch(ctx context.Context, cacheDir string) (tree.File, error) {
	file := tree.File{Path: f.Path, Mode: 0o644, Source: filepath.Join(cacheDir, string(tree.Sum([]byte(f.URL))))}
	sum, err := tree.SumFile(file.Source)
	if err != nil || sum != f.SHA256 {
		if err := save(ctx, f.URL, file.Source); err != nil {
			return file, err
		}
		if sum, err = tree.SumFile(file.Source); err != nil {
			return file, err
		}
	}
	if f.SHA256 != "" && sum != f.SHA256 {
		return file, fmt.Errorf("its sha256 is %s, not the pinned %s", sum, f.SHA256)
	}
	info, err := os.Stat(file.Source)
	if err != nil {
		return file, err
	}
	file.Digest, file.Size = sum, info.Size()
	return file, nil
}

func save(ctx context.Context, url, target string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: timeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	out, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithStaticPermissions(0o644))
	if err != nil {
		return err
	}
	defer func() { _ = out.Cleanup() }()
	if _, err := io.Copy(out, http.MaxBytesReader(nil, response.Body, maxSize)); err != nil {
		return fmt.Errorf("reading at most %d bytes of %s: %w", maxSize, request.URL.Redacted(), err)
	}
	return out.CloseAtomicallyReplace()
}
