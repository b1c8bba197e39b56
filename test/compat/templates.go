package main

import (
	"bytes"
	"errors"
	"maps"
	"regexp"
	"strings"
	"text/template"

	"slipway/pkg/contract"
	"slipway/pkg/render"
	"slipway/pkg/tree"
)

// renderedBySealos matches the templates of sealos v5, in either of its passes.
var renderedBySealos = regexp.MustCompile(`^((?:etc|scripts|manifests)/.+)\.(?:tmpl|tpl)$`)

// checkTemplates compares what Slipway renders with what Go's unguarded engine does, as sealos uses it.
func checkTemplates(img *contract.Image, r *result) {
	env := map[string]string{}
	maps.Copy(env, img.Env)
	got, err := renderWithValues(img, env, r)
	var failsInSealos bool
	for _, f := range img.Files {
		parts := renderedBySealos.FindStringSubmatch(f.Path)
		if parts == nil || !f.Mode.IsRegular() {
			continue
		}
		r.templates++
		want, referenceErr := referenceRender(f, env)
		again, _ := referenceRender(f, env)
		switch result, found := got.Find(parts[1]); {
		case referenceErr != nil && strings.HasSuffix(f.Path, ".tpl"): // sealos ignores that
		case referenceErr != nil:
			failsInSealos = true
			r.add(failsThere, "%v", referenceErr)
		case err != nil:
		case !found:
			r.add(deliberate, "%s is not rendered", f.Path)
		case bytes.Equal(want, again) && !bytes.Equal(want, result.Data): // else it is random
			r.add(failed, "%s renders to other text", f.Path)
		}
	}
	if err != nil && !failsInSealos {
		r.add(failed, "%v", err)
	}
}

// renderWithValues adds to env each variable that the templates print and the image does not set.
func renderWithValues(img *contract.Image, env map[string]string, r *result) (tree.Tree, error) {
	prepared, err := render.Prepare(img, nil)
	if err != nil {
		return nil, err
	}
	for {
		files, err := prepared.Rendered(env)
		unset, isUnset := errors.AsType[*render.UnsetError](err)
		if !isUnset || env[unset.Variable] != "" {
			return files, err
		}
		r.add(deliberate, "%s:%d needs -e %s, without which sealos prints <no value>", unset.File, unset.Line, unset.Variable)
		env[unset.Variable] = "1"
	}
}

func referenceRender(f tree.File, env map[string]string) ([]byte, error) {
	text, err := f.Read()
	if err != nil {
		return nil, err
	}
	funcs := render.Funcs()
	funcs["env"] = func(name string) string { return env[name] }
	t, err := template.New(f.Path).Funcs(funcs).Parse(string(text))
	if err != nil {
		return nil, err
	}
	data := map[string]any{"Env": env, "Values": map[string]any{}}
	for name, value := range env {
		data[name] = value
	}
	var out bytes.Buffer
	err = t.Execute(&out, data)
	return out.Bytes(), err
}
