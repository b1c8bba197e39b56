package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"slipway/pkg/cli"
)

func TestThePageIsCurrent(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	if err != nil || !bytes.Equal(page, markdown(cli.Root())) {
		t.Errorf("docs/commands.md is out of date: run make docs (%v)", err)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range descendants(cli.Root()) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s needs a summary, and an example that runs it", cmd.CommandPath())
		}
	}
}

func TestHelpFitsATerminal(t *testing.T) {
	root := cli.Root()
	var help strings.Builder
	root.SetOut(&help)
	for _, cmd := range append(descendants(root), root) {
		help.Reset()
		cmd.InitDefaultHelpFlag()
		if err := cmd.Help(); err != nil || !strings.Contains(help.String(), "Usage:") {
			t.Fatalf("%s has no help: %v", cmd.CommandPath(), err)
		}
		for line := range strings.SplitSeq(help.String(), "\n") {
			if utf8.RuneCountInString(line) > width {
				t.Errorf("%s --help is wider than %d columns:\n%s", cmd.CommandPath(), width, line)
			}
		}
	}
}

func TestShareHoldsPagesAndCompletions(t *testing.T) {
	dir := t.TempDir()
	if err := writeShare(cli.Root(), dir); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"man/man1/slipway-lab-up.1":              "slipway lab up",
		"bash-completion/completions/slipway":    "__start_slipway",
		"zsh/site-functions/_slipway":            "#compdef slipway",
		"fish/vendor_completions.d/slipway.fish": "complete -c slipway",
	} {
		if text, err := os.ReadFile(filepath.Join(dir, file)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q (%v)", file, want, err)
		}
	}
}
