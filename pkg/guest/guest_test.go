package guest

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slipway/pkg/contract"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// runInBash expands line and returns what it passes to show. A value that ran `>ran` would leave that file in dir.
func runInBash(t rapid.TB, dir, line string, env map[string]string) []string {
	t.Helper()
	lines, err := Commands(&contract.Image{Cmd: []string{line}}, nil, env)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	bash := exec.Command("bash", "-c", `show() { for a; do printf '%s\0' "$a"; done; }; `+lines[0])
	bash.Dir = dir
	for name, value := range env {
		bash.Env = append(bash.Env, name+"="+value)
	}
	output, err := bash.Output()
	if files, _ := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Fatalf("%s\nfailed with %v, and made %v", lines[0], err, files)
	}
	args := strings.Split(string(output), "\x00")
	return args[:len(args)-1]
}

func TestOrder(t *testing.T) {
	image := &contract.Image{Entrypoint: []string{"first"}, Cmd: []string{"/bin/sh", "-c", "second && third", " "}}
	for want, override := range map[string][]string{"first|second && third": nil, "first|a|b": {"a", "b"}} {
		if got, err := Commands(image, override, nil); err != nil || strings.Join(got, "|") != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestExpansion(t *testing.T) {
	env := map[string]string{
		"OPTS": ` --set 'a=b c'  --set d="e \"f\"" g\\.h ''`, "EMPTY": "", "pwd": "not the command", "N": "2",
		"ODD": "it's /*;>ran", "UID": "mine", "a.b": "c d",
	}
	for line, want := range map[string][]string{
		`show x$(OPTS)`:                                   {"x", "--set", "a=b c", "--set", `d=e "f"`, `g\.h`, ""},
		`show $(EMPTY) "$(EMPTY)" a$(EMPTY)b`:             {"", "ab"},
		`show $(ODD)`:                                     {"it's", "/*;>ran"},
		`show "$(pwd)" $(echo sub) $(UNSET)`:              {"not the command", "sub"},
		`show $N ${N} ${UNSET:-d} '$2a$10$N'`:             {"2", "2", "d", "$2a$10$N"},
		`show $$N '$$(N)' '$$$(N)' "\$(N)" # $(N)`:        {"2", "$(N)", "$2", "$(N)"},
		`show $(UID) "$(a.b)"`:                            {"mine", "c d"},
		`N=9; show $(N) $N`:                               {"2", "9"},
		`show $(($(N) + 1)) ${UNSET:-$(N)}`:               {"3", "2"},
		`v=$(a.b); for w in $(a.b); do show "$v$w"; done`: {"c dc", "c dd"},
		`[[ $(a.b) == 'c d' ]] && show same`:              {"same"},
		"show \"$(cat <<'E'\n$(ODD)\nE\n)\"":              {"it's /*;>ran"},
	} {
		if got := runInBash(t, t.TempDir(), line, env); !slices.Equal(got, want) {
			t.Errorf("%s\ngave %q, want %q", line, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	env := map[string]string{"X": "a[$(>ran)]", "END": "E\n>ran", "BIG": strings.Repeat("a ", maxLine/2)}
	for line, want := range map[string]string{
		`echo $(($(X)))`:           "would evaluate",
		`[[ $(X) -eq 1 ]]`:         "would evaluate",
		`a[$(X)]=1`:                "would evaluate",
		`let "$(X)"`:               "would evaluate",
		"cat <<'E'\n$(END)\nE\n":   "would change",
		`echo "$(X)`:               "not valid shell",
		`echo $(BIG)`:              "longer than",
		strings.Repeat("a", 1<<20): "longer than",
	} {
		if _, err := Commands(&contract.Image{Cmd: []string{line}}, nil, env); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), ">ran") {
			t.Errorf("%.40s gave %v; want %q, without the value", line, err, want)
		}
	}
}

func TestSecretsStayOutOfTheLine(t *testing.T) {
	lines, err := Commands(&contract.Image{Cmd: []string{`echo $(P) "$(P)" '$(P)' | login`}}, nil, map[string]string{"P": "s3cret"})
	if err != nil || strings.Contains(lines[0], "s3cret") {
		t.Errorf("got %q, %v", lines, err)
	}
}

func awkwardText() *rapid.Generator[string] {
	pieces := rapid.SampledFrom([]string{
		"a", "é", "\xff", " ", "\t", "\n", "'", `"`, `\`, "$", "`", ";", "&", "|", "#", "~", "/*", "{a,b}", "!", "(", ")", "=",
		"$(>ran)", "`>ran`", ";>ran;", "$X", "$(X)", "$$",
	})
	return rapid.Map(rapid.SliceOfN(pieces, 0, 6), func(parts []string) string { return strings.Join(parts, "") })
}

func TestValuesArriveUnchangedAndNeverRun(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		// bash cannot expand the name a.b, so that value is written into the line.
		name := rapid.SampledFrom([]string{"X", "a.b"}).Draw(t, "name")
		value := awkwardText().Draw(t, "value")
		line := "show \"<$(@)>\" '<$(@)>' $'<$(@)>' \"$(echo \"<$(@)>\")\"; v=`echo \"<$(@)>\"`; show \"$v\"; : $(@) x$(@)y; v=$(@)\n" +
			"IFS= read -rd '' v <<E\n<$(@)>\nE\nshow \"${v%?}\""
		if name == "X" {
			line = strings.ReplaceAll(line, "read", `\read`) // so that X counts as unchanged
		}
		got := runInBash(t, dir, strings.ReplaceAll(line, "@", name), map[string]string{name: value})
		if want := slices.Repeat([]string{"<" + value + ">"}, 6); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestQuotesInAValueGroupItsWords(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(awkwardText(), 0, 4).Draw(t, "words")
		var value string
		for _, word := range words {
			if rapid.Bool().Draw(t, "single") {
				value += quote(word) + " "
			} else {
				value += `"` + strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(word) + `" `
			}
		}
		if got := runInBash(t, dir, "show $(X)", map[string]string{"X": value}); !slices.Equal(got, words) {
			t.Fatalf("%s gave %q, want %q", value, got, words)
		}
	})
}
