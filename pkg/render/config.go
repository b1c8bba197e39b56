package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"slipway/pkg/contract"
	"slipway/pkg/tree"
)

// Strategy says how a Config's data meets the file that the image ships.
type Strategy string

// The strategies of a Config. The empty one is Override.
const (
	Override Strategy = "override"
	Merge    Strategy = "merge"
	Insert   Strategy = "insert"
	Append   Strategy = "append"
)

func (s Strategy) known() bool {
	return slices.Contains([]Strategy{"", Override, Merge, Insert, Append}, s)
}

// Config is a Config document: a change to one file of an image.
type Config struct {
	// Name is its identity: a later document of the same name replaces it.
	Name string `json:"name,omitempty"`
	// Match names an image. Without a tag it names every tag; empty, every image.
	Match    string   `json:"match,omitempty"`
	Path     string   `json:"path"`
	Strategy Strategy `json:"strategy,omitempty"`
	Data     string   `json:"data,omitempty"`
}

// Validate checks what can be checked without the image. Prepare also refuses
// a path that leads through one of the image's links.
func (c Config) Validate() error {
	switch {
	case c.Path == "":
		return c.errorf("spec.path is missing: name a file in the image, such as etc/values.yaml")
	case !filepath.IsLocal(c.Path):
		return c.errorf("spec.path %q leaves the image's folder: give a path relative to its top, such as etc/values.yaml", c.Path)
	case c.file() == "." || strings.HasSuffix(c.Path, "/") || strings.ContainsRune(c.Path, 0):
		return c.errorf("spec.path %q does not name a file", c.Path)
	case !c.Strategy.known():
		return c.errorf("spec.strategy is %q: use override, merge, insert or append", c.Strategy)
	case len(c.Data) > maxFileSize:
		return c.errorf("spec.data is larger than %d MiB: ship the file in an image", maxFileSize>>20)
	}
	return nil
}

// Matches reports whether the document applies to the image that the user calls ref.
func (c Config) Matches(ref string) bool {
	if c.Match == "" {
		return true
	}
	if contract.Repository(c.Match) != contract.Repository(ref) {
		return false
	}
	wantTag, wantDigest := version(c.Match)
	tag, digest := version(ref)
	if wantDigest != "" && digest != "" {
		return wantDigest == digest
	}
	if digest == "" {
		tag = cmp.Or(tag, "latest")
	}
	return wantTag == tag && tag != "" || wantTag == "" && wantDigest == ""
}

func version(ref string) (tag, digest string) {
	ref, digest, _ = strings.Cut(ref, "@")
	_, tag, _ = strings.Cut(path.Base(ref), ":")
	return tag, digest
}

func (c Config) file() string { return path.Clean(c.Path) }

func (c Config) replaces() bool { return c.Strategy == "" || c.Strategy == Override }

func (c Config) errorf(format string, args ...any) error {
	return fmt.Errorf("Config %q: %w", c.Name, fmt.Errorf(format, args...)) //nolint:staticcheck // Config is the document's kind
}

// checkPlace refuses a path that is a folder, or that leads through a link or a file.
func (c Config) checkPlace(files tree.Tree) error {
	for at := c.file(); at != "."; at = path.Dir(at) {
		switch f, found := files.Find(at); {
		case found && f.Link != "":
			return c.errorf("%s is a link to %s: set spec.path to the file itself", at, f.Link)
		case found && at != c.file() && !f.Mode.IsDir():
			return c.errorf("spec.path %q cannot be made, because %s is a file", c.Path, at)
		}
	}
	if f, _ := files.Find(c.file()); f.Mode.IsDir() || len(files.Sub(c.file())) > 0 {
		return c.errorf("spec.path %q is a folder: name a file in it", c.Path)
	}
	return nil
}

// apply returns content as the document changes it.
func (c Config) apply(content []byte) ([]byte, error) {
	switch c.Strategy {
	case Merge:
		merged, err := mergeYAML(content, []byte(c.Data))
		if err != nil {
			return nil, c.errorf("merging into %s: %w", c.file(), err)
		}
		return merged, nil
	case Insert:
		return slices.Concat([]byte(c.Data), []byte("\n"), content), nil
	case Append:
		return slices.Concat(content, []byte("\n"), []byte(c.Data)), nil
	default:
		return []byte(c.Data), nil
	}
}

// latestByName keeps the last document of each name, in the place of the first.
func latestByName(configs []Config) []Config {
	var kept []Config
	place := map[string]int{}
	for _, c := range configs {
		if i, seen := place[c.Name]; seen && c.Name != "" {
			kept[i] = c
			continue
		}
		place[c.Name] = len(kept)
		kept = append(kept, c)
	}
	return kept
}

// ownConfigs reads the Config documents in the image's config.yml. That name is
// common, so a file that holds something else is left to the application.
func ownConfigs(files tree.Tree) ([]Config, error) {
	f, found := files.Find("config.yml")
	if !found || !f.Mode.IsRegular() || f.Size > maxFileSize {
		return nil, nil
	}
	content, err := f.Read()
	if err != nil || !bytes.Contains(content, []byte("apps.sealos.io/")) {
		return nil, err
	}
	var configs []Config
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var doc struct {
			Kind     string
			Metadata struct{ Name string }
			Spec     Config
		}
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return configs, nil
		} else if err != nil {
			return nil, fmt.Errorf("config.yml: %w", err)
		}
		if doc.Kind == "Config" {
			doc.Spec.Name = doc.Metadata.Name
			if !doc.Spec.Strategy.known() { // as in sealos, since the user cannot mend an image
				doc.Spec.Strategy = Override
			}
			configs = append(configs, doc.Spec)
		}
	}
}
