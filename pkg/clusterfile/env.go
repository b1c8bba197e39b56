package clusterfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"slipway/pkg/strictyaml"
)

// ParseEnv reads the values of -e. Each is one pair, split at its first =. Only the plain form
// A=1,B=2, with no space and one = to a piece, is several. Later pairs win.
func ParseEnv(flags []string) (map[string]string, error) {
	var env map[string]string
	for _, flag := range flags {
		pairs := strings.Split(flag, ",")
		if slices.ContainsFunc(pairs, func(pair string) bool {
			return strings.Count(pair, "=") != 1 || strings.ContainsFunc(pair, unicode.IsSpace) || checkPair(pair) != nil
		}) {
			pairs = []string{flag}
		}
		for _, pair := range pairs {
			if err := checkPair(pair); err != nil {
				return nil, fmt.Errorf("-e: %w", err)
			}
			name, value, _ := strings.Cut(pair, "=")
			if env == nil {
				env = map[string]string{}
			}
			env[name] = value
		}
	}
	return env, nil
}

// checkPair never repeats the text, which may be a secret.
func checkPair(pair string) error {
	name, value, found := strings.Cut(pair, "=")
	if !found {
		return errors.New("a variable has no =: write NAME=value")
	}
	return checkVariable(name, value)
}

func checkVariable(name, value string) error {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r == '=' || unicode.IsSpace(r) || unicode.IsControl(r) }) {
		return errors.New("a variable's name is empty or holds a space: write NAME=value, with no space before the =")
	}
	if strings.ContainsRune(value, 0) {
		return fmt.Errorf("%.60s holds a zero byte, which no variable can: remove it", name)
	}
	return nil
}

// variables are written as a list of NAME=value, and also read as a map.
type variables map[string]string

func (variables) Shape() *strictyaml.Shape {
	shape := strictyaml.ShapeOf[map[string]string]()
	shape.Or = &strictyaml.Shape{Kind: strictyaml.List, Elem: &strictyaml.Shape{Kind: strictyaml.Text, Check: checkPair}}
	shape.Convert = func(value any) (any, error) {
		env := map[string]any{}
		pairs, _ := value.([]any)
		for _, pair := range pairs {
			if name, value, found := strings.Cut(fmt.Sprint(pair), "="); found {
				env[name] = value
			}
		}
		return env, nil
	}
	return shape
}

func (v variables) MarshalJSON() ([]byte, error) {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(v)) {
		pairs = append(pairs, name+"="+v[name])
	}
	return json.Marshal(pairs)
}

// overlay returns the variables of both, or nil if there are none. It changes neither.
func overlay(below, above map[string]string) map[string]string {
	if len(above) == 0 {
		return below
	}
	merged := map[string]string{}
	maps.Copy(merged, below)
	maps.Copy(merged, above)
	return merged
}
