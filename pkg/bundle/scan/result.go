package scan

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Result is what an image's files call for.
type Result struct {
	// Images are sorted by name.
	Images []Image `json:"images"`
	// Hints look like images, but sit in a variable or an argument. They are not packed unless images/shim/ lists them.
	Hints  []Image `json:"hints,omitempty"`
	Charts []Chart `json:"charts,omitempty"`
	// Warnings name what could not be read, and so may hide an image.
	Warnings []string `json:"warnings,omitempty"`
}

// Image is a container image that a cluster image needs.
type Image struct {
	// Name is in full, like docker.io/library/nginx:latest.
	Name string `json:"name"`
	// From is set for an image that does not come from its registry, and starts with a transport.
	From string `json:"from,omitempty"`
	// Found says where: a file, and the object in it.
	Found []string `json:"found"`
}

// Chart is a Helm chart that the image ships.
type Chart struct {
	Path       string `json:"path"`
	Name       string `json:"name"`
	Version    string `json:"version"`
	AppVersion string `json:"appVersion,omitempty"`
}

// Print writes each image with where it was found, then the hints and warnings.
func (r *Result) Print(w io.Writer) error {
	var text strings.Builder
	for _, image := range r.Images {
		fmt.Fprintf(&text, "%s\n    %s\n", image.Name, strings.Join(image.Found, "\n    "))
	}
	for _, hint := range r.Hints {
		fmt.Fprintf(&text, "hint: %s looks like an image (%s): if it is one, list it in images/shim/\n", hint.Name, hint.Found[0])
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&text, "warning: %s\n", warning)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// findings gathers a Result.
type findings struct {
	images, hints map[string]*Image
	ignored       map[string]bool
	shipped       []Chart
	warnings      []string
}

func newFindings() *findings {
	return &findings{images: map[string]*Image{}, hints: map[string]*Image{}, ignored: map[string]bool{}}
}

func (f *findings) warn(format string, args ...any) {
	f.warnings = append(f.warnings, fmt.Sprintf(format, args...))
}

func fullName(name string) (string, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return "", fmt.Errorf("%q is not the name of an image: %w", name, err)
	}
	return reference.TagNameOnly(named).String(), nil
}

func note(into map[string]*Image, name, where string) (*Image, error) {
	full, err := fullName(name)
	if err != nil {
		return nil, err
	}
	if into[full] == nil {
		into[full] = &Image{Name: full}
	}
	into[full].Found = append(into[full].Found, where)
	return into[full], nil
}

func (f *findings) result() *Result {
	for name := range f.images {
		delete(f.hints, name)
	}
	return &Result{
		Images: f.sorted(f.images), Hints: f.sorted(f.hints), Charts: f.shipped,
		Warnings: slices.Compact(slices.Sorted(slices.Values(f.warnings))),
	}
}

func (f *findings) sorted(byName map[string]*Image) []Image {
	images := []Image{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if unpinned, _, _ := strings.Cut(name, "@"); !f.ignored[name] && !f.ignored[unpinned] {
			image := *byName[name]
			image.Found = slices.Compact(slices.Sorted(slices.Values(image.Found)))
			images = append(images, image)
		}
	}
	return images
}
