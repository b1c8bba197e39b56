package render

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"text/template"
	"text/template/parse"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parsed is a template with its guards in place.
type parsed struct {
	name  string
	text  string
	trees map[string]*parse.Tree
	// funcs holds only what the template calls, which makes each rendering cheap to set up.
	funcs    template.FuncMap
	sites    []site
	mentions mentions
}

// site is a place where a guard watches a value.
type site struct {
	pos parse.Pos
	// subject is what must be set here, or empty if a missing value is accepted.
	subject string
}

// UnsetError is the printing of a variable that is not set.
type UnsetError struct {
	File     string
	Line     int
	Variable string
}

func (e *UnsetError) Error() string {
	if strings.ContainsAny(e.Variable, " .$") {
		return fmt.Sprintf("%s:%d: %s is not set: set its variable with -e or in spec.env, or give it a default in the template", e.File, e.Line, e.Variable)
	}
	return fmt.Sprintf("%s:%d: variable %s is not set: pass -e %[3]s=VALUE or add it to spec.env", e.File, e.Line, e.Variable)
}

func parseTemplate(name string, content []byte, funcs template.FuncMap) (*parsed, error) {
	// Hosts run Linux, where a byte order mark or a carriage return breaks a script or a unit.
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if bytes.Count(content, []byte("{{")) > maxActions {
		return nil, fmt.Errorf("%s has more than %d actions: split it", name, maxActions)
	}
	p := &parsed{
		name: name, text: strings.ReplaceAll(string(content), "\r\n", "\n"),
		trees: map[string]*parse.Tree{}, funcs: template.FuncMap{}, mentions: mentions{names: map[string]bool{}},
	}
	set, err := template.New(name).Funcs(funcs).Parse(p.text)
	if err != nil {
		return nil, plain(err)
	}
	for _, t := range set.Templates() {
		g := guard{parsed: p, available: funcs, origins: map[string]string{}}
		if g.template(t.Root); g.err != nil {
			return nil, g.err
		}
		p.trees[t.Name()] = t.Tree
	}
	return p, nil
}

func (p *parsed) line(pos parse.Pos) int { return 1 + strings.Count(p.text[:pos], "\n") }

func (p *parsed) execute(env map[string]string) ([]byte, error) {
	set := template.New(p.name).Funcs(p.funcs).Funcs(p.guards(env))
	for name, tree := range p.trees {
		if _, err := set.AddParseTree(name, tree); err != nil {
			return nil, err
		}
	}
	// Values of type any, so that a missing one differs from an empty one.
	variables, data := make(map[string]any, len(env)), make(map[string]any, len(env)+2)
	for name, value := range env {
		variables[name], data[name] = value, value
	}
	data["Env"], data["Values"] = variables, map[string]any{}

	var out limitedBuffer
	err := set.Execute(&out, data)
	if unset, ok := errors.AsType[*UnsetError](err); ok {
		return nil, unset
	} else if _, ok := errors.AsType[template.ExecError](err); ok {
		return nil, plain(err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	return out.data, nil
}

// guards returns the functions that belong to one rendering.
func (p *parsed) guards(env map[string]string) template.FuncMap {
	var m meter
	unset := func(at int, variable string) error {
		return &UnsetError{File: p.name, Line: p.line(p.sites[at].pos), Variable: variable}
	}
	return template.FuncMap{
		"env":       func(name string) string { return env[name] },
		"expandenv": func(text string) string { return os.Expand(text, func(name string) string { return env[name] }) },
		guardPrefix + "env": func(at int, name string) (string, error) {
			if _, set := env[name]; !set {
				return "", unset(at, name)
			}
			return env[name], nil
		},
		guardPrefix + "expandenv": func(at int, text string) (expanded string, err error) {
			expanded = os.Expand(text, func(name string) string {
				if _, set := env[name]; !set {
					err = unset(at, name)
				}
				return env[name]
			})
			return expanded, err
		},
		watchFunc: func(at int, value any) (any, error) {
			if subject := p.sites[at].subject; value == nil && subject != "" {
				return nil, unset(at, subject)
			}
			return value, m.weigh(reflect.ValueOf(value), 0)
		},
		costlyFunc: func(_ int, value any) (any, error) { return value, m.charge(costlyWork) },
		roundFunc: func(deeper int) (string, error) {
			if m.depth += deeper; m.depth > maxDepth {
				return "", errTooDeep()
			}
			return "", m.charge(roundWork)
		},
	}
}

// engineNoise matches the parts of text/template's messages that would show the guards.
var engineNoise = regexp.MustCompile(`^template: |executing ".*?" at <.*?>: (error calling ` + guardPrefix + `\w+: )?`)

func plain(err error) error { return errors.New(engineNoise.ReplaceAllString(err.Error(), "")) }
