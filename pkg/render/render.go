// Package render turns an image's files into what a host receives: it applies
// Config documents and renders templates. It writes nothing.
package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/tree"
)

const (
	suffix = ".tmpl"
	// Images rely on shippedMode for their programs. What is made here may hold secrets.
	shippedMode fs.FileMode = 0o755
	madeMode    fs.FileMode = 0o700
)

// Prepared is an image with its Config documents applied and its templates
// parsed. It is safe for concurrent use.
type Prepared struct {
	ref     string
	static  tree.Tree
	outputs []output // sorted by path
	notes   []string
	digest  tree.Digest
}

// output is a file made for each host: a template, then the Config documents aimed at its result.
type output struct {
	path     string
	template *parsed
	configs  []Config
}

// Prepare applies the image's own Config documents, then those of configs that
// match it, and parses its templates.
func Prepare(image *contract.Image, configs []Config) (*Prepared, error) {
	p := &Prepared{ref: image.Ref, static: withShippedModes(image.Files)}
	if err := p.prepare(configs); err != nil {
		return nil, fmt.Errorf("%s: %w", image.Ref, err)
	}
	return p, nil
}

func (p *Prepared) prepare(given []Config) error {
	own, err := ownConfigs(p.static)
	if err != nil {
		return err
	}
	configs := slices.DeleteFunc(slices.Concat(latestByName(own), latestByName(given)), func(c Config) bool { return !c.Matches(p.ref) })
	var listing []byte
	for _, c := range configs {
		if err := c.Validate(); err != nil {
			return err
		}
		listing = fmt.Appendf(listing, "%q %q %q\n", c.file(), c.Strategy, c.Data)
	}
	p.digest = tree.Sum(listing)

	// Documents that supply templates go first, so that one aimed at the result finds them in any order.
	afterRendering := map[string][]Config{}
	for _, suppliesTemplate := range []bool{true, false} {
		for _, c := range configs {
			switch {
			case strings.HasSuffix(c.file(), suffix) != suppliesTemplate:
			case p.isTemplate(c.file()+suffix) && !p.has(c.file()):
				afterRendering[c.file()] = append(afterRendering[c.file()], c)
			default:
				if err := p.edit(c); err != nil {
					return err
				}
			}
		}
	}
	return p.parseTemplates(afterRendering)
}

// edit applies a document to the static files.
func (p *Prepared) edit(c Config) error {
	if err := c.checkPlace(p.static); err != nil {
		return err
	}
	var content []byte
	var err error
	if f, found := p.static.Find(c.file()); found && !c.replaces() {
		if content, err = readLimited(f); err != nil {
			return c.errorf("%w", err)
		}
	}
	if content, err = c.apply(content); err != nil {
		return err
	}
	p.static = slices.DeleteFunc(p.static, func(f tree.File) bool {
		return f.Path == c.file() || f.Mode.IsDir() && strings.HasPrefix(c.file(), f.Path+"/")
	})
	p.static = slices.Insert(p.static, position(p.static, c.file()), tree.Inline(c.file(), madeMode, content))
	return nil
}

func (p *Prepared) parseTemplates(afterRendering map[string][]Config) error {
	var kept tree.Tree
	funcs := Funcs()
	for _, f := range p.static {
		if !p.isTemplate(f.Path) {
			kept = append(kept, f)
			continue
		}
		out := output{path: strings.TrimSuffix(f.Path, suffix)}
		if p.has(out.path) {
			p.notes = append(p.notes, fmt.Sprintf("%s: %s is not rendered, because %s ships beside it", p.ref, f.Path, path.Base(out.path)))
			kept = append(kept, f)
			continue
		}
		out.configs = afterRendering[out.path]
		// A result that is replaced anyway must not fail for a variable that is not set.
		var text []byte
		var err error
		if !slices.ContainsFunc(out.configs, Config.replaces) {
			if text, err = readLimited(p.follow(f)); err != nil {
				return err
			}
		}
		if out.template, err = parseTemplate(f.Path, text, funcs); err != nil {
			return err
		}
		p.outputs = append(p.outputs, out)
	}
	p.static = kept
	slices.SortFunc(p.outputs, func(a, b output) int { return strings.Compare(a.path, b.path) })
	return nil
}

// isTemplate reports whether the image has a file of that name that counts as a template.
func (p *Prepared) isTemplate(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	if !strings.HasSuffix(name, suffix) || path.Base(name) == suffix || !slices.Contains([]string{"etc", "scripts", "manifests", "charts"}, top) {
		return false
	}
	if f, found := p.static.Find(name); !found || f.Mode.IsDir() {
		return false
	}
	isValues, _ := path.Match("values*.yaml"+suffix, path.Base(name))
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, isChart := p.static.Find(dir + "/Chart.yaml"); isChart && (!isValues || dir != path.Dir(name)) {
			return false
		}
	}
	return true
}

// has reports whether the image has a file or folder of that name.
func (p *Prepared) has(name string) bool {
	_, found := p.static.Find(name)
	next := position(p.static, name+"/")
	return found || next < len(p.static) && strings.HasPrefix(p.static[next].Path, name+"/")
}

// follow returns the file that a link names, or the last link that it could reach.
func (p *Prepared) follow(f tree.File) tree.File {
	for hops := 0; f.Link != "" && hops < maxDepth; hops++ {
		target, found := p.static.Find(path.Join(path.Dir(f.Path), f.Link))
		if !found {
			break
		}
		f = target
	}
	return f
}

func position(files tree.Tree, name string) int {
	i, _ := slices.BinarySearchFunc(files, name, func(f tree.File, name string) int { return strings.Compare(f.Path, name) })
	return i
}

func readLimited(f tree.File) ([]byte, error) {
	if !f.Mode.IsRegular() {
		return nil, fmt.Errorf("%s does not lead to a file in the image", f.Path)
	}
	if f.Size > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a file that is rendered or edited", f.Path, maxFileSize>>20)
	}
	return f.Read()
}

func withShippedModes(files tree.Tree) tree.Tree {
	files = slices.Clone(files)
	for i, f := range files {
		if f.Link == "" && !strings.HasPrefix(f.Path, ".") {
			files[i].Mode = f.Mode.Type() | shippedMode
		}
	}
	return files
}

// Static returns the files that are the same for every host. Callers must not change it.
func (p *Prepared) Static() tree.Tree { return p.static }

// Rendered returns the files that the templates make from env.
func (p *Prepared) Rendered(env map[string]string) (tree.Tree, error) {
	var files tree.Tree
	var failures []error
	for _, out := range p.outputs {
		content, err := out.render(env)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", p.ref, err))
		}
		files = append(files, tree.Inline(out.path, madeMode, content))
	}
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
	}
	return files, nil
}

func (o output) render(env map[string]string) ([]byte, error) {
	content, err := o.template.execute(env)
	for _, c := range o.configs {
		if err == nil {
			content, err = c.apply(content)
		}
	}
	return content, err
}

// Render returns all that a host with the variables env receives: Static and Rendered together.
func (p *Prepared) Render(env map[string]string) (tree.Tree, error) {
	rendered, err := p.Rendered(env)
	if err != nil {
		return nil, err
	}
	files, rest := make(tree.Tree, 0, len(p.static)+len(rendered)), p.static
	for _, f := range rendered {
		i := position(rest, f.Path)
		files, rest = append(append(files, rest[:i]...), f), rest[i:]
	}
	return append(files, rest...), nil
}

// Notes returns one line for each template that was left alone because its result ships beside it.
func (p *Prepared) Notes() []string { return p.notes }

// ConfigDigest identifies the Config documents that apply to the image.
func (p *Prepared) ConfigDigest() tree.Digest { return p.digest }

// Variables returns the sorted names that the templates mention. If open is
// true, a template also takes the variables as a whole and may read any other.
func (p *Prepared) Variables() (names []string, open bool) {
	all := map[string]bool{}
	for _, out := range p.outputs {
		maps.Copy(all, out.template.mentions.names)
		open = open || out.template.mentions.open
	}
	return slices.Sorted(maps.Keys(all)), open
}
