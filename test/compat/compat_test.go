package main

import (
	"io"
	"os"
	"slices"
	"testing"

	"slipway/pkg/image"
)

func TestMain(m *testing.M) {
	image.Reexec()
	m.Run()
}

func TestVerdicts(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("for another user, opening a store runs the whole test program again")
	}
	catalogue := t.TempDir()
	for name, content := range map[string]string{
		"same/Kubefile":           "FROM scratch\nCOPY charts charts\nCOPY etc etc\nENV N=app\nCMD [\"helm upgrade -i $(N) charts/$N $(HELM_OPTS)\"]\n",
		"same/etc/a.tmpl":         "{{ .N | upper }}",
		"generated/init.sh":       "curl -O https://example.invalid/x\ncat <<E >Kubefile\nFROM scratch\nCOPY opt/x.tgz .\nCMD [\"tar xf x.tgz $3\"]\nE\n",
		"home/Kubefile":           "FROM scratch\nCOPY . .\nCMD [\"cp a $HOME\"]\n",
		"relies/Kubefile":         "FROM scratch\nCOPY . .\nCMD [\"kubectl create ns a\", \"true\"]\n",
		"broken/Kubefile":         "FROM scratch\nCOPY . .\n",
		"broken/etc/a.tmpl":       "{{ end }}",
		"shares-a-shell/Kubefile": "FROM scratch\nCOPY . .\nCMD [\"A=1\", \"echo $$A\"]\n",
	} {
		if err := writeFile(catalogue, name, content); err != nil {
			t.Fatal(err)
		}
	}
	results, err := checkCatalogue(t.Context(), catalogue)
	if err != nil || len(results) != 6 {
		t.Fatalf("%d results, %v", len(results), err)
	}
	want := map[string][]verdict{"home": {deliberate}, "relies": {mayRely}, "broken": {failsThere}, "shares-a-shell": {failed}}
	for _, r := range results {
		if !r.built || !slices.EqualFunc(r.findings, want[r.name], func(f finding, v verdict) bool { return f.verdict == v }) {
			t.Errorf("%+v; want %q", r, want[r.name])
		}
	}
	if report(io.Discard, results) == nil {
		t.Error("a failure did not fail the report")
	}
}
