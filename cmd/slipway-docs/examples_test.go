package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"slipway/pkg/cli"
)

// Every use of slipway in the manual's shell examples names a command, flags and arguments that it takes.
func TestExamplesAreCommandsThatExist(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
			script, err := syntax.NewParser().Parse(strings.NewReader(string(block[1])), page)
			if err != nil {
				t.Error(err)
				continue
			}
			for node := range syntax.Preorder(script) {
				if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 1 && call.Args[0].Lit() == "slipway" {
					if checked++; accepts(call.Args[1:]) != nil {
						t.Errorf("%s: line %d of an example: %v\n%s", page, call.Pos().Line(), accepts(call.Args[1:]), block[1])
					}
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no example was found")
	}
}

func accepts(words []*syntax.Word) error {
	args, err := expand.Fields(nil, words...)
	if err != nil {
		return err
	}
	cmd, rest, err := cli.Root().Find(args)
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}
