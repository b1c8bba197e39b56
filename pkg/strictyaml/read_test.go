package strictyaml

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type sample struct {
	Name  string            `json:"name"`
	Port  uint16            `json:"port"`
	Live  bool              `json:"live"`
	Hosts []string          `json:"hosts"`
	Tags  map[string]string `json:"tags"`
	Extra any               `json:"extra"`
}

// read returns the first document as JSON, or its mistakes.
func read(text string) string {
	source, err := ReadSource("f", strings.NewReader(text))
	if err != nil {
		return err.Error()
	}
	documents, err := Parse(source)
	if err != nil || len(documents) == 0 {
		return fmt.Sprint(err)
	}
	value, problems := documents[0].Read(ShapeOf[sample]())
	if len(problems) > 0 {
		return problems.Err().Error()
	}
	result, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(result)
}

func TestRead(t *testing.T) {
	bomb := "extra:\n  - &a0 [x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("  - &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"NAME: 012345\nPort: '022'\nlive: yes":           `{"live":true,"name":"012345","port":22}`,
		"\xff\xfen\x00a\x00m\x00e\x00:\x00 \x00a\x00":    `{"name":"a"}`,
		"extra: &t {A: 1, B: 2}\ntags: {<<: *t, B: 1e3}": `"tags":{"A":"1","B":"1e3"}`,
		"name: ''\ntags: {}\nhosts: []\nport: null":      `{"hosts":[]}`,
		"nmae: a\nport: 70000":                           "line 1: nmae: no such key, did you mean `name`?\nf: line 2: port: \"70000\" is not a whole number from 0 to 65535",
		"name: ''\nname: b":                              `{"name":"b"}`,
		strings.Repeat("a\n---\n", 1001):                 "limit of 1000 documents",
		"name: a\nName: b":                               "line 2: name: this key is also on line 1",
		"tags:\n  a: b\n  c: d\n\te: f":                  "line 4: YAML cannot be indented with tabs",
		"port: 1\nname: 'open\nlive: true\n":             "line 2: not valid YAML",
		"hosts:\n  - a\n  - [fd00::1]\n":                 `line 3: hosts[1]: an address in brackets must be quoted; write: - "[fd00::1]"`,
		"port: 1\nhosts: [a, [fd00::1]:22]":              `line 2: hosts[1]: an address in brackets must be quoted; write: hosts: [a, "[fd00::1]:22"]`,
		"port: 1\nname: *secret":                         "line 2: a value that starts with *",
		"name:\u00a0a\nport: 1\n":                        "line 1: this line has a no-break space",
		"```yaml\nport: 1\n```":                          "line 1: this is a Markdown fence",
		"name: !secret":                                  "must be quoted",
		"name: &secret":                                  "must be quoted",
		"port: 1\nname: caf\xe9 x\n":                     "line 2: this is not UTF-8",
		"extra: &a [*a]":                                 "deeper than the limit",
		"extra: " + strings.Repeat("[", 20_000):          "deeper than the limit",
		"extra: [" + strings.Repeat("a,", 300_000) + "]": "more than the limit",
		strings.Repeat("#", MaxSize+1):                   "larger than the limit of 4 MiB",
		bomb:                                             "aliases expanded",
	} {
		if got := read(text); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%.60q: got %.300s, want %s", text, got, want)
		}
	}
}

func TestAnyTextGivesValuesOrALine(t *testing.T) {
	pieces := []string{"name", "hosts", "tags", "extra", "<<", ": ", "- ", "\n", "\r", "  ", "[", "]", "{", "}", ",", "&a ", "*a", "'", "|", "? ", "---\n", "1", "~"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 30).Draw(t, "pieces"), "")
		if got := read(text); got != "<nil>" && !json.Valid([]byte(got)) && !strings.HasPrefix(got, "f: line ") {
			t.Fatalf("%q: %s", text, got)
		}
	})
}
