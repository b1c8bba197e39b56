package main

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/guest"
)

var (
	// substitution is the one pass that sealos makes over an element, blind to quotes.
	substitution = regexp.MustCompile(`\$\$|\$\(([^)]*)\)|\$\{([^}]*)\}|\$(\w+)`)
	// oftenFails matches commands that fail when their work is already done, or has nothing to act on.
	oftenFails = regexp.MustCompile(`^(kubectl( -n \S+)? (create|delete|taint|label|annotate|get)|helm (install|uninstall|delete)|(mkdir|rm|mv) [^-]|ln -s |useradd|systemctl (stop|disable))`)
	tolerant   = regexp.MustCompile(`\|\||--dry-run|--overwrite|--ignore-not-found`)
)

// referenceScript is what sealos runs for an image. Up to v4.3.3 it left $X and ${X} to the shell.
func referenceScript(img *contract.Image, env map[string]string, leaveToShell bool) string {
	var lines []string
	for _, element := range slices.Concat(img.Entrypoint, img.Cmd) {
		if element == "/bin/sh" || element == "-c" {
			continue
		}
		lines = append(lines, substitution.ReplaceAllStringFunc(element, func(found string) string {
			name := strings.Join(substitution.FindStringSubmatch(found)[1:], "")
			switch value, defined := env[name]; {
			case found == "$$":
				return "$"
			case leaveToShell && found[1] != '(':
				return found
			case defined:
				return value
			}
			return "$(" + name + ")"
		}))
	}
	return strings.Join(lines, "; ")
}

// observe runs each line in a shell of its own, and lists the calls and the files written.
func observe(ctx context.Context, env map[string]string, lines ...string) ([]string, error) {
	var calls []string
	written := map[string]string{}
	for _, line := range lines {
		seen, err := record(ctx, line, env)
		if err != nil {
			return nil, err
		}
		for _, args := range seen.calls {
			calls = append(calls, fmt.Sprintf("%q", args))
		}
		for name, content := range seen.written {
			written[name] += content
		}
	}
	if strings.Contains(strings.Join(lines, ""), "|") { // the parts of a pipeline start in any order
		slices.Sort(calls)
	}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		calls = append(calls, fmt.Sprintf("%q > %s", written[name], name))
	}
	return calls, nil
}

func checkCommands(ctx context.Context, img *contract.Image, r *result) {
	elements := guest.Elements(img, nil)
	r.commands = len(elements)
	for i, element := range elements {
		if i < len(elements)-1 && oftenFails.MatchString(element) && !tolerant.MatchString(element) {
			r.add(mayRely, "command %d of %d: %.100s", i+1, len(elements), element)
		}
	}
	if compareCommands(ctx, img, img.Env, r) {
		compareCommands(ctx, img, withUserValues(img.Env, elements), r)
	}
}

// withUserValues gives each $(NAME) that has no default a value such as users pass with -e.
func withUserValues(defaults map[string]string, elements []string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, defaults)
	for _, found := range substitution.FindAllStringSubmatch(strings.Join(elements, "\n"), -1) {
		if name := found[1]; name != "" && !strings.Contains(name, " ") && env[name] == "" {
			env[name] = "value"
			if strings.HasSuffix(strings.ToUpper(name), "OPTS") {
				env[name] = `--set a.b=1,c=2  --set 'd=e f' --set-json g="[1, 2]" --set h\\.i=j`
			}
		}
	}
	return env
}

// compareCommands reports whether Slipway's commands do just what those of sealos v5 do.
func compareCommands(ctx context.Context, img *contract.Image, env map[string]string, r *result) bool {
	want, referenceErr := observe(ctx, env, referenceScript(img, env, false))
	lines, err := guest.Commands(img, nil, env)
	var got []string
	if err == nil {
		got, err = observe(ctx, env, lines...)
	}
	wantOfOlder, olderErr := observe(ctx, env, referenceScript(img, env, true))
	switch {
	case err != nil && referenceErr != nil:
		r.add(failsThere, "commands: %v", referenceErr)
	case err != nil:
		r.add(failed, "commands: %v", err)
	case referenceErr == nil && slices.Equal(got, want):
		return true
	case olderErr == nil && slices.Equal(got, wantOfOlder):
		r.add(deliberate, "$X is left to the shell, as up to sealos v4.3.3: %.300s", difference(got, want))
	default:
		r.add(failed, "commands: %s", difference(got, want))
	}
	return false
}

func difference(got, want []string) string {
	for len(got) > 0 && len(want) > 0 && got[0] == want[0] {
		got, want = got[1:], want[1:]
	}
	return fmt.Sprintf("Slipway runs %s where sealos runs %s", got, want)
}
