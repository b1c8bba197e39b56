package render

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"
	"text/template"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func renderText(text string, env map[string]string) (string, error) {
	p, err := Prepare(imageOf(map[string]string{"etc/a.tmpl": text}), nil)
	if err != nil {
		return "", err
	}
	files, err := p.Rendered(env)
	if err != nil {
		return "", err
	}
	return string(files[0].Data), nil
}

func TestTemplates(t *testing.T) {
	t.Setenv("OPERATOR", "secret")
	env := map[string]string{"A": `{"k":"<v>"}`, "B": "b", "EMPTY": "", "my-name": "x"}
	for text, want := range map[string]string{
		``: ``,
		`{{ .A }} {{ .Env.B }} {{ $.B }} [{{ .EMPTY }}] {{ index . "my-name" }}`:                             `{"k":"<v>"} b b [] x`,
		`{{ .X | default "a" | quote }} {{ default "a" .Env.X }} {{ .Values.a.b | default 1 }}`:              `"a" a 1`,
		`{{ if .X }}{{ .X }}{{ else if not .Y }}no{{ end }}{{ with .X }}{{ . }}{{ end }}`:                    `no`,
		`{{ if and .X (contains "a" .X) }}y{{ end }}{{ eq .X "a" }} {{ or .X .B }}`:                          `false b`,
		`{{ $x := .X }}{{ $x | default "d" }} {{ coalesce .X .B }} {{ empty .X }}`:                           `d b true`,
		`{{ env "B" }} {{ env "OPERATOR" | lower | default "none" }} {{ expandenv "$B/${B}" }}`:              `b none b/b`,
		`{{ if eq (env "X") "" }}unset{{ end }} {{ "B" | env }}`:                                             `unset b`,
		`{{ (fromJson .A).k }} {{ fromJson .A | toYaml }} {{ dict "a" 1 | toToml }}`:                         "<v> k: <v> a = 1\n",
		`{{ fromYamlArray "[1, a]" | toJson }} {{ (fromYaml "a: 1").a }} {{ fromJsonArray "[2]" }}`:          `[1,"a"] 1 [2]`,
		`{{ ipNet "10.96.0.7/22" }} {{ ipAt "10.96.0.7/22" 266 }} {{ ipAt "fd00::/64" 10 }}`:                 `10.96.0.0/22 10.96.1.10 fd00::a`,
		`{{ define "d" }}<{{ .B }}>{{ end }}{{ range until 2 }}{{ template "d" $ }}{{ end }}`:                `<b><b>`,
		`{{ seq 3 }} {{ "a" | repeat 2 | indent 1 }} {{ list 1 2 | join "," }} {{ (semver "1.2.3").Minor }}`: `1 2 3  aa 1,2 2`,
		"\ufeff#!/bin/sh\r\n{{ if .B -}}\r\necho\r\n{{ end }}":                                               "#!/bin/sh\necho\n",
		"\xff\xfe{\x00{\x00.\x00B\x00}\x00}\x00":                                                             "b",
		"caf\xe9":                                                                                            "caf\xe9",
	} {
		if got, err := renderText(text, env); err != nil || got != want {
			t.Errorf("%s\ngave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestPrintingAnUnsetVariableNamesIt(t *testing.T) {
	for _, text := range []string{
		`{{ .X }}`, `{{ .Env.X }}`, `{{ $.X }}`, `{{ .X | quote }}`, `{{ quote .X }}`, `{{ printf "%s" .X }}`,
		`{{ .X | upper }}`, `{{ print "a" (.X) }}`, `{{ toYaml .X }}`, `{{ dict "a" .X | toJson }}`, `{{ .X | toString | default "a" }}`,
		`{{ $v := .X }}{{ $v }}`, `{{ index .Env "X" }}`, `{{ env "X" }}`, `{{ env "X" | quote }}`, `{{ expandenv "a$X" }}`,
		`{{ if not .X }}{{ .X }}{{ end }}`, `{{ with printf "%s" .X }}{{ . }}{{ end }}`, `{{ range list 1 }}{{ $.X }}{{ end }}`,
		`{{ define "d" }}{{ .X }}{{ end }}{{ template "d" . }}`,
	} {
		_, err := renderText("one\ntwo\n"+text, nil)
		if unset, ok := errors.AsType[*UnsetError](err); !ok || *unset != (UnsetError{"etc/a.tmpl", 3, "X"}) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestBrokenAndRunawayTemplates(t *testing.T) {
	for text, want := range map[string]string{
		"\n{{ nosuch }}":                                                        `etc/a.tmpl:2: function "nosuch" not defined`,
		`{{ fail "no luck" }}`:                                                  "etc/a.tmpl:1:3: error calling fail: no luck",
		`{{ .Values.a }}`:                                                       ".Values.a is not set",
		`{{ ipAt "10.0.0.0/30" 4 }}`:                                            "no address number 4",
		`{{ range 99999999999 }}{{ end }}`:                                      "too much work",
		`{{ until 99999999999 }}`:                                               "100000 items",
		`{{ seq 1 99999999999 }}`:                                               "100000 items",
		`{{ repeat 99999999999 "a" }}`:                                          "16 MiB",
		`{{ $s := repeat 99999 "a" }}{{ replace "a" $s $s }}`:                   "16 MiB",
		`{{ range 20 }}{{ repeat 1000000 "a" }}{{ end }}`:                       "larger than 16 MiB",
		`{{ $s := "a" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}`:          "too much work",
		`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ toJson $d }}`:              "nested deeper",
		`{{ define "d" }}{{ template "d" }}{{ end }}{{ template "d" }}`:         "nested deeper",
		`{{ range 1000 }}{{ genPrivateKey "ed25519" }}{{ end }}`:                "too much work",
		strings.Repeat("{{ if 1 }}", 200) + strings.Repeat("{{ end }}", 200):    "nested deeper",
		"{{" + strings.Repeat("(", 200) + "1" + strings.Repeat(")", 200) + "}}": "nested deeper",
		strings.Repeat("{{ if 1 }}", maxActions+1):                              "actions",
		strings.Repeat("a", maxFileSize+1):                                      "larger than 16 MiB",
	} {
		if _, err := renderText(text, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), guardPrefix) {
			t.Errorf("%.70s gave %v; want %q", text, err, want)
		}
	}
}

func TestVariables(t *testing.T) {
	for text, wantOpen := range map[string]bool{
		`{{ .A }}{{ with .Env.B }}{{ . }}{{ end }}{{ env "C" }}{{ index .Env "D" }}{{ .Values.e }}`: false,
		`{{ range .Env }}{{ $.A }}{{ end }}{{ quote .B }}{{ expandenv "$C$D" }}`:                    true,
	} {
		p, err := Prepare(imageOf(map[string]string{"etc/a.tmpl": text}), nil)
		if err != nil {
			t.Fatal(err)
		}
		if names, open := p.Variables(); !slices.Equal(names, []string{"A", "B", "C", "D"}) || open != wantOpen {
			t.Errorf("%s mentions %v, %v", text, names, open)
		}
	}
}

func TestGuardsChangeNoResult(t *testing.T) {
	pieces := rapid.SampledFrom(strings.Split(`text|{{.A}}|{{- .B -}}|{{if .A}}|{{if eq .A .B}}|{{else}}|{{end}}|{{end}}|{{with $.A}}|{{range $i := until 2}}|`+
		`{{break}}|{{$v := upper $.B}}|{{$v}}|{{printf "%s-%d" (default "d" $.A) 3}}|{{and $.A $.B}}|{{(dict "k" $.B).k}}|{{len $.A}}`, "|"))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "pieces"), " ")
		env := map[string]string{"A": rapid.String().Draw(t, "A"), "B": rapid.String().Draw(t, "B")}
		var want strings.Builder
		unguarded, wantErr := template.New("").Funcs(Funcs()).Parse(text)
		if wantErr == nil {
			wantErr = unguarded.Execute(&want, env)
		}
		if got, err := renderText(text, env); (err != nil) != (wantErr != nil) || err == nil && got != want.String() {
			t.Fatalf("%s gave %q, %v; want %q, %v", text, got, err, &want, wantErr)
		}
	})
}
