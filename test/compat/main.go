// Command compat checks a folder of sealos applications against Slipway: it
// builds each, renders its templates, and compares its commands with the contract's.
// It runs no program of theirs and uses no network.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"slipway/pkg/home"
	"slipway/pkg/image"
)

// verdict is the kind of a finding.
type verdict string

const (
	failed     verdict = "FAILED"
	failsThere verdict = "fails under sealos too"
	deliberate verdict = "differs on purpose"
	mayRely    verdict = "may count on a failure being ignored"
	skipped    verdict = "not checked"
)

type finding struct {
	verdict verdict
	detail  string
}

// result is what was learnt of one recipe.
type result struct {
	name                string
	built, generated    bool
	templates, commands int
	findings            []finding
}

func (r *result) add(v verdict, format string, args ...any) {
	r.findings = append(r.findings, finding{v, strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")})
}

func main() {
	image.Reexec()
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./test/compat DIR")
		os.Exit(1)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	results, err := checkCatalogue(ctx, os.Args[1])
	stop()
	if err == nil {
		err = report(os.Stdout, results)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "compat:", err)
		os.Exit(1)
	}
}

func checkCatalogue(ctx context.Context, dir string) (_ []*result, err error) {
	recipes, err := findRecipes(dir)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "compat")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	store, err := image.Open(image.Options{
		Root: filepath.Join(scratch, "store"), RunRoot: filepath.Join(scratch, "run"), Driver: "vfs",
		Home: home.Dir(filepath.Join(scratch, "home")), Progress: io.Discard,
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	results := make([]*result, len(recipes))
	var group errgroup.Group
	group.SetLimit(4)
	for i, recipe := range recipes {
		results[i] = &result{name: recipe}
		group.Go(func() error {
			if ctx.Err() == nil {
				check(ctx, store, filepath.Join(dir, recipe), filepath.Join(scratch, fmt.Sprint(i)), results[i])
			}
			return ctx.Err()
		})
	}
	return results, group.Wait()
}

// findRecipes returns the folders that hold a build file, or an init.sh that may write one.
func findRecipes(dir string) ([]string, error) {
	var recipes []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		files, _ := image.FindKubefiles(filepath.Join(dir, name))
		if _, err := os.Stat(filepath.Join(dir, name, "init.sh")); err != nil && len(files) == 0 {
			return nil
		}
		recipes = append(recipes, name)
		return fs.SkipDir
	})
	if err != nil || len(recipes) == 0 {
		return nil, errors.Join(fmt.Errorf("found no Kubefile under %s", dir), err)
	}
	return recipes, nil
}

func report(out io.Writer, results []*result) error {
	var text strings.Builder
	var built, generated, templates, commands, failures int
	for _, r := range results {
		templates, commands = templates+r.templates, commands+r.commands
		if r.built {
			built++
		}
		if r.built && r.generated {
			generated++
		}
	}
	for _, v := range []verdict{skipped, mayRely, deliberate, failsThere, failed} {
		var lines []string
		for _, r := range results {
			for _, f := range r.findings {
				if f.verdict == v {
					lines = append(lines, fmt.Sprintf("  %s: %s\n", r.name, f.detail))
				}
			}
		}
		fmt.Fprintf(&text, "%s: %d\n%s\n", v, len(lines), strings.Join(lines, ""))
		if v == failed {
			failures = len(lines)
		}
	}
	fmt.Fprintf(&text, "%d recipes, %d built (%d from a build file that init.sh writes), %d templates, %d commands\n",
		len(results), built, generated, templates, commands)
	if _, err := io.WriteString(out, text.String()); err != nil || failures == 0 {
		return err
	}
	return fmt.Errorf("%d checks failed", failures)
}
