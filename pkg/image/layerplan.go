package image

import (
	"archive/tar"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"go.podman.io/storage/pkg/archive"
	"go.podman.io/storage/pkg/fileutils"
)

// errNotPlain is for a COPY whose meaning takes more than laying files over each other.
var errNotPlain = errors.New("not a plain COPY")

// layerPlan lists the files that COPY lines put into a layer.
type layerPlan struct {
	// folders are the context, and then what is laid over it.
	folders  []string
	excludes *fileutils.PatternMatcher
	modTime  time.Time
	entries  map[string]layerEntry
}

type layerEntry struct {
	header *tar.Header
	source string
}

func newLayerPlan(folders, excludes []string, modTime time.Time) (*layerPlan, error) {
	matcher, err := fileutils.NewPatternMatcher(excludes)
	if err != nil || matcher.Exclusions() {
		return nil, errNotPlain
	}
	return &layerPlan{folders: folders, excludes: matcher, modTime: modTime, entries: map[string]layerEntry{}}, nil
}

func (p *layerPlan) size() (size int64) {
	for _, entry := range p.entries {
		size += entry.header.Size
	}
	return size
}

// copy adds what one COPY line names.
func (p *layerPlan) copy(sources []string, destination string) error {
	if all := strings.Join(sources, " ") + " " + destination; strings.ContainsAny(all, `$*?[\"'<:`) || strings.Contains(all, "..") {
		return errNotPlain
	}
	target := path.Clean("./" + destination)
	existing, exists := p.entries[target]
	intoFolder := len(sources) > 1 || target == "." || strings.HasSuffix(destination, "/") || strings.HasSuffix(destination, "/.") ||
		exists && existing.header.Typeflag == tar.TypeDir
	for _, source := range sources {
		source = path.Clean("./" + source)
		if excluded, err := p.excluded(source); err != nil || excluded {
			return errNotPlain
		}
		copied := false
		for _, folder := range p.folders {
			top := filepath.Join(folder, source)
			resolved, err := filepath.EvalSymlinks(top)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil || resolved != top {
				return errNotPlain
			}
			if err := p.copyTree(folder, source, target, intoFolder); err != nil {
				return err
			}
			copied = true
		}
		if !copied {
			return errNotPlain
		}
	}
	return nil
}

func (p *layerPlan) excluded(name string) (bool, error) {
	if name == "." {
		return false, nil
	}
	return p.excludes.IsMatch(name)
}

func (p *layerPlan) copyTree(folder, source, target string, intoFolder bool) error {
	top := filepath.Join(folder, source)
	return filepath.WalkDir(top, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		below := strings.TrimPrefix(file, top)
		excluded, err := p.excluded(path.Join(source, below))
		switch {
		case err != nil:
			return err
		case excluded && entry.IsDir():
			return fs.SkipDir
		case excluded:
			return nil
		case file == top && entry.IsDir():
			return p.ensureFolder(target)
		case file == top && intoFolder:
			below = entry.Name()
		}
		return p.add(path.Join(target, below), file, entry)
	})
}

func (p *layerPlan) add(name, file string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	if info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 {
		return errNotPlain
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm())}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(file); err != nil {
			return err
		}
	default:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	}
	return p.put(header, file)
}

func (p *layerPlan) ensureFolder(name string) error {
	if existing, ok := p.entries[name]; name == "." || ok && existing.header.Typeflag == tar.TypeDir {
		return nil
	}
	return p.put(&tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o755}, "")
}

func (p *layerPlan) put(header *tar.Header, source string) error {
	existing, exists := p.entries[header.Name]
	if exists && existing.header.Typeflag != header.Typeflag || strings.HasPrefix(path.Base(header.Name), archive.WhiteoutPrefix) {
		return errNotPlain
	}
	header.ModTime = p.modTime
	p.entries[header.Name] = layerEntry{header: header, source: source}
	return p.ensureFolder(path.Dir(header.Name))
}
