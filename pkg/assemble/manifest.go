// Package assemble turns a manifest of pinned components into the build context of a cluster image.
package assemble

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"slipway/pkg/tree"
)

// format is the version of manifests, lock files and the cache.
const format = 1

// Manifest says what a cluster image is made of. In its values ${NAME} stands for a pin, or for arch.
type Manifest struct {
	Format int `json:"format"`
	// Extends names the manifests that this one is laid over, key by key.
	Extends []string `json:"extends,omitempty"`
	Image   string   `json:"image"`
	// Pins are versions. A source has the version of the pin with its name.
	Pins       map[string]string    `json:"pins,omitempty"`
	Sources    map[string]Source    `json:"sources,omitempty"`
	Layers     map[string]Contents  `json:"layers,omitempty"`
	Containers map[string]Container `json:"containers,omitempty"`
	Labels     map[string]string    `json:"labels,omitempty"`
	Env        map[string]string    `json:"env,omitempty"`
	Contents   `json:",inline"`

	arch string
	// folders holds the content of the sources that are folders.
	folders map[string]tree.Tree
}

// Source is where a component comes from.
type Source struct {
	Download []Download `json:"download,omitempty"`
	// Pull names container images, which are bundled as they are.
	Pull []string `json:"pull,omitempty"`
	// As is the name under which the first of them is bundled, if that is not its own.
	As    string   `json:"as,omitempty"`
	Conda []string `json:"conda,omitempty"`
	// Debian names the pinned package, then the libraries that it needs.
	Debian []string `json:"debian,omitempty"`
	Go     *GoBuild `json:"go,omitempty"`
	// Folder is relative to the manifest. It is not a component, and has no pin.
	Folder string `json:"folder,omitempty"`
}

// Download is a program, or a .tar.gz that is unpacked.
type Download struct {
	URL string `json:"url"`
	// Checksums is the publisher's file of SHA-256 sums, consulted while the lock has none.
	Checksums string `json:"checksums"`
}

// GoBuild compiles programs from Go modules.
type GoBuild struct {
	// Modules are taken at the pinned version.
	Modules []string `json:"modules,omitempty"`
	// With lists further module@version pairs, which raise the versions of dependencies.
	With []string `json:"with,omitempty"`
	// Programs maps a file name to its package. The package "." is Main.
	Programs map[string]string `json:"programs"`
	Main     string            `json:"main,omitempty"`
	Tags     []string          `json:"tags,omitempty"`
	// Stamp sets string variables when linking.
	Stamp map[string]string `json:"stamp,omitempty"`
}

// Contents are the files of the image, or of one layer of a container image.
type Contents struct {
	// Files maps a path, or a folder that ends in a slash, to SOURCE:GLOB patterns.
	Files map[string][]string `json:"files,omitempty"`
	// Write maps a path to its text.
	Write map[string]string `json:"write,omitempty"`
	// Links maps a target to the paths of the symbolic links to it.
	Links map[string][]string `json:"links,omitempty"`
	// Applets is the path of a BusyBox, beside which each of its commands gets a link.
	Applets string `json:"applets,omitempty"`
}

// Container is a container image that is made of layers, and bundled.
type Container struct {
	Image      string   `json:"image"`
	Layers     []string `json:"layers"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Env        []string `json:"env,omitempty"`
	User       string   `json:"user,omitempty"`
}

func (m *Manifest) overlay(top *Manifest) {
	m.Image = cmp.Or(top.Image, m.Image)
	m.Applets = cmp.Or(top.Applets, m.Applets)
	m.Pins = merged(m.Pins, top.Pins)
	m.Sources = merged(m.Sources, top.Sources)
	m.Layers = merged(m.Layers, top.Layers)
	m.Containers = merged(m.Containers, top.Containers)
	m.Labels = merged(m.Labels, top.Labels)
	m.Env = merged(m.Env, top.Env)
	m.Files = merged(m.Files, top.Files)
	m.Write = merged(m.Write, top.Write)
	m.Links = merged(m.Links, top.Links)
	m.folders = merged(m.folders, top.folders)
}

func merged[V any](base, top map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, base)
	maps.Copy(all, top)
	return all
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

var (
	pinReference = regexp.MustCompile(`\$\{([\w-]+)\}`)
	// A pin goes into URLs, arguments and JSON, where none of these characters is special.
	pinValue = regexp.MustCompile(`^[0-9][0-9A-Za-z.+_-]*$`)
)

// expand replaces every ${NAME}, and refuses a pin that would have no effect.
func (m *Manifest) expand() error {
	var errs []error
	for _, name := range sortedKeys(m.Pins) {
		if !pinValue.MatchString(m.Pins[name]) {
			errs = append(errs, fmt.Errorf("pin %s: %q is not an exact version: write it like 1.2.3, without a v", name, m.Pins[name]))
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	values := merged(m.Pins, map[string]string{"arch": m.arch})
	referenced := map[string]bool{}
	text = pinReference.ReplaceAllFunc(text, func(reference []byte) []byte {
		name := string(reference[2 : len(reference)-1])
		referenced[name] = true
		return []byte(values[name])
	})
	for _, name := range sortedKeys(referenced) {
		if values[name] == "" {
			errs = append(errs, fmt.Errorf("${%s} has no value: add it under pins", name))
		}
	}
	for _, name := range sortedKeys(m.Pins) {
		if _, isSource := m.Sources[name]; !isSource && !referenced[name] {
			errs = append(errs, fmt.Errorf("pin %s is used by nothing: the sources are %v", name, sortedKeys(m.Sources)))
		}
	}
	*m = Manifest{arch: m.arch, folders: m.folders}
	return errors.Join(append(errs, json.Unmarshal(text, m))...)
}
