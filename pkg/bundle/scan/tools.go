package scan

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/interp"
)

var (
	shebang  = regexp.MustCompile(`^#!.*\b(ba)?sh\b`)
	variable = regexp.MustCompile(`\$\{\w+\}|\$[A-Za-z_]\w*`)
)

func substitute(text string, value func(name string) string) string {
	return variable.ReplaceAllStringFunc(text, func(use string) string { return value(strings.Trim(use, "${}")) })
}

// tool imitates a program with which scripts find their files, or write a values file. It returns the program's output.
type tool func(hc interp.HandlerContext, args []string) (string, error)

func (s *shell) tool(program string) tool {
	ofPath := func(change func(hc interp.HandlerContext, name string) string) tool {
		return func(hc interp.HandlerContext, args []string) (string, error) {
			if args = operands(args); len(args) == 0 {
				return "", errors.New("missing operand")
			}
			return change(hc, args[0]) + "\n", nil
		}
	}
	switch program {
	case "dirname":
		return ofPath(func(_ interp.HandlerContext, name string) string { return path.Dir(strings.TrimRight(name, "/")) })
	case "basename":
		return func(hc interp.HandlerContext, args []string) (string, error) {
			return ofPath(func(_ interp.HandlerContext, name string) string {
				return strings.TrimSuffix(path.Base(name), strings.Join(operands(args)[1:], ""))
			})(hc, args)
		}
	case "readlink", "realpath":
		return ofPath(absolute)
	case "mktemp":
		return func(interp.HandlerContext, []string) (string, error) {
			return fmt.Sprintf("/tmp/%d\n", s.commands.Load()), nil
		}
	case "cat":
		return s.cat
	case "envsubst":
		return func(hc interp.HandlerContext, _ []string) (string, error) {
			text, err := s.cat(hc, nil)
			return substitute(text, func(name string) string { return hc.Env.Get(name).String() }), err
		}
	case "tee":
		return func(hc interp.HandlerContext, args []string) (string, error) {
			text, err := s.cat(hc, nil)
			for _, name := range operands(args) {
				var old []byte
				if slices.Contains(args, "-a") {
					old, _ = s.read(hc, name) // a missing file is an empty one
				}
				s.write(absolute(hc, name), slices.Concat(old, []byte(text)))
			}
			return text, err
		}
	case "sed", "yq":
		return func(_ interp.HandlerContext, args []string) (string, error) {
			if slices.ContainsFunc(args, isManifest) {
				s.record(func(seen *rehearsal) {
					seen.problems = append(seen.problems, fmt.Sprintf("what %s changes in %s is not followed", program, args[slices.IndexFunc(args, isManifest)]))
				})
			}
			return "", nil
		}
	}
	return nil
}

func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return len(arg) > 1 && arg[0] == '-' })
}

func (s *shell) cat(hc interp.HandlerContext, args []string) (string, error) {
	if args = operands(args); len(args) == 0 {
		args = []string{"-"}
	}
	var text []byte
	for _, name := range args {
		part, err := s.read(hc, name)
		if err != nil {
			return "", err
		}
		text = append(text, part...)
	}
	return string(text), nil
}

func (s *shell) record(change func(*rehearsal)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.seen)
}

// lenientFlags skips an unknown flag and the value after it, so those that take none must be named.
func lenientFlags(switches string) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.BoolP("help", "h", false, "")
	for name := range strings.FieldsSeq(switches) {
		name, short, _ := strings.Cut(name, ",")
		flags.StringP(name, short, "", "")
		flags.Lookup(name).NoOptDefVal = "true"
	}
	return flags
}

func (s *shell) kubectl(hc interp.HandlerContext, args []string) error {
	flags := lenientFlags("recursive,R server-side force force-conflicts wait rm stdin,i tty,t dry-run")
	files := flags.StringSliceP("filename", "f", nil, "")
	images := flags.StringSlice("image", nil, "")
	if flags.Parse(args) != nil || !slices.Contains([]string{"apply", "create", "replace", "run"}, flags.Arg(0)) {
		if flags.Arg(0) == "get" {
			return s.answer
		}
		return nil
	}
	var applied, piped []string
	for _, name := range *files {
		f, ok := s.find(absolute(hc, name))
		switch {
		case ok && f.Mode.IsDir():
			for _, inner := range s.files.walk(f.Path) {
				if isManifest(inner.Path) && (flags.Changed("recursive") || path.Dir(inner.Path) == ".") {
					applied = append(applied, path.Join(f.Path, inner.Path))
				}
			}
		case ok && !path.IsAbs(f.Path):
			applied = append(applied, f.Path)
		default:
			if text, err := s.read(hc, name); err == nil {
				piped = append(piped, string(text))
			}
		}
	}
	s.record(func(seen *rehearsal) {
		seen.applied, seen.piped, seen.run = append(seen.applied, applied...), append(seen.piped, piped...), append(seen.run, *images...)
	})
	return nil
}
