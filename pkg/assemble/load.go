package assemble

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"slipway"
	"slipway/pkg/strictyaml"
	"slipway/pkg/tree"
)

// Set is a family of built-in manifests.
type Set string

// The sets.
const (
	// Official takes release downloads and published container images.
	Official Set = "official"
	// Packages takes conda-forge and Debian packages, and compiles Go modules.
	Packages Set = "packages"
)

// maxManifests bounds how many files one manifest draws in, which also ends a cycle.
const maxManifests = 32

// DefaultSet is Packages where micromamba is installed, and otherwise Official.
func DefaultSet() Set {
	if _, err := exec.LookPath("micromamba"); err == nil {
		return Packages
	}
	return Official
}

// Names lists the set's images, like kubernetes:v1.34.3.
func (s Set) Names() []string {
	files, _ := fs.Glob(slipway.Builtin(), path.Join("images", string(s), "*-v[0-9]*.yaml"))
	for i, file := range files {
		files[i] = strings.Replace(strings.TrimSuffix(path.Base(file), ".yaml"), "-v", ":v", 1)
	}
	return files
}

// Load returns the built-in manifest of an image, for hosts of the given architecture.
func (s Set) Load(name, arch string) (*Manifest, error) {
	at, err := s.locate(name)
	if err != nil {
		return nil, err
	}
	return load(at, arch)
}

// LoadFile returns the manifest in a file, for hosts of the given architecture.
func LoadFile(file, arch string) (*Manifest, error) {
	abs, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	return load(location{files: os.DirFS("/"), path: abs[1:], prefix: "/"}, arch)
}

// location is a manifest or a folder, on disk or built in.
type location struct {
	files        fs.FS
	path, prefix string
}

func (l location) String() string { return l.prefix + l.path }

func (l location) beside(name string) location {
	if path.IsAbs(name) {
		return location{files: os.DirFS("/"), path: path.Clean(name)[1:], prefix: "/"}
	}
	l.path = path.Join(path.Dir(l.path), name)
	return l
}

func (s Set) locate(name string) (location, error) {
	if s != Official && s != Packages {
		return location{}, fmt.Errorf("there is no set %q: choose %s or %s", s, Official, Packages)
	}
	name = strings.TrimPrefix(name, "slipway/")
	if !slices.Contains(s.Names(), name) {
		return location{}, fmt.Errorf("there is no built-in manifest for %q: choose one of %s, or write a manifest",
			name, strings.Join(s.Names(), ", "))
	}
	file := path.Join("images", string(s), strings.Replace(name, ":", "-", 1)+".yaml")
	return location{files: slipway.Builtin(), path: file, prefix: "built-in "}, nil
}

func load(at location, arch string) (*Manifest, error) {
	if arch != "amd64" && arch != "arm64" {
		return nil, fmt.Errorf("cannot assemble for %q: choose amd64 or arm64", arch)
	}
	l := loader{manifest: &Manifest{Format: format, arch: arch}}
	if err := l.add(at); err != nil {
		return nil, err
	}
	err := l.manifest.expand()
	if err == nil {
		err = l.manifest.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	return l.manifest, nil
}

// loader lays manifests over each other.
type loader struct {
	manifest *Manifest
	count    int
}

func (l *loader) add(at location) error {
	if l.count++; l.count > maxManifests {
		return fmt.Errorf("%s: extends draws in more than %d manifests: does one extend itself?", at, maxManifests)
	}
	top, err := read(at)
	if err != nil {
		return err
	}
	for _, name := range top.Extends {
		base := at.beside(name)
		if set, image, _ := strings.Cut(name, "/"); strings.Contains(image, ":") {
			if base, err = Set(set).locate(image); err != nil {
				return fmt.Errorf("%s: extends: %w", at, err)
			}
		}
		if err := l.add(base); err != nil {
			return err
		}
	}
	l.manifest.overlay(top)
	return nil
}

func read(at location) (*Manifest, error) {
	m := &Manifest{folders: map[string]tree.Tree{}}
	file, err := at.files.Open(at.path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at, errors.Unwrap(err))
	}
	defer file.Close()
	text, err := strictyaml.ReadSource(at.String(), file)
	if err != nil {
		return nil, err
	}
	documents, err := strictyaml.Parse(text)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 || documents[0].Header("format") != strconv.Itoa(format) {
		return nil, fmt.Errorf("%s: this Slipway reads a manifest that is one document, with \"format: %d\"", at, format)
	}
	if err := documents[0].Decode(strictyaml.ShapeOf[Manifest](), m).Err(); err != nil {
		return nil, err
	}
	for name, source := range m.Sources {
		if source.Folder == "" {
			continue
		}
		files, err := readFolder(at.beside(source.Folder))
		if err != nil {
			return nil, fmt.Errorf("%s: source %s: %w", at, name, err)
		}
		m.folders[name] = files
	}
	return m, nil
}

func readFolder(at location) (tree.Tree, error) {
	var files tree.Tree
	err := fs.WalkDir(at.files, at.path, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(at.files, name)
		files = append(files, inline(strings.TrimPrefix(name, at.path+"/"), data))
		return err
	})
	return tree.Overlay(files), err
}

// inline tells programs by their content, because built-in files have no mode.
func inline(name string, data []byte) tree.File {
	if bytes.HasPrefix(data, []byte("#!")) || bytes.HasPrefix(data, []byte("\x7fELF")) {
		return tree.Inline(name, 0o755, data)
	}
	return tree.Inline(name, 0o644, data)
}

// validate finds what can be found before anything is fetched.
func (m *Manifest) validate() error {
	var errs []error
	if m.Image == "" {
		errs = append(errs, errors.New("image is not set: name the image to make"))
	}
	for _, name := range sortedKeys(m.Containers) {
		for _, layer := range m.Containers[name].Layers {
			if _, ok := m.Layers[layer]; !ok {
				errs = append(errs, fmt.Errorf("container %s: there is no layer %q among %v", name, layer, sortedKeys(m.Layers)))
			}
		}
	}
	for _, contents := range m.usedContents() {
		errs = append(errs, contents.validate())
	}
	for _, name := range m.usedSources() {
		source, ok := m.Sources[name]
		switch {
		case !ok:
			errs = append(errs, fmt.Errorf("there is no source %q among %v", name, sortedKeys(m.Sources)))
		case source.Folder == "" && m.Pins[name] == "":
			errs = append(errs, fmt.Errorf("source %s has no version: add it under pins", name))
		}
	}
	return errors.Join(errs...)
}

func (m *Manifest) usedContents() []Contents {
	used := []Contents{m.Contents}
	for _, name := range m.usedLayers() {
		used = append(used, m.Layers[name])
	}
	return used
}

func (m *Manifest) usedLayers() []string {
	var names []string
	for _, container := range m.Containers {
		names = append(names, container.Layers...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// usedSources lets manifests share sources without fetching or reporting those that they do not ship.
func (m *Manifest) usedSources() []string {
	used := map[string]bool{}
	for _, contents := range m.usedContents() {
		for _, patterns := range contents.Files {
			for _, pattern := range patterns {
				source, _, _ := strings.Cut(pattern, ":")
				used[source] = true
			}
		}
	}
	for name, source := range m.Sources {
		if len(source.Pull) > 0 {
			used[name] = true
		}
	}
	return sortedKeys(used)
}
