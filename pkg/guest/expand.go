package guest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// escapeOrReference matches $(NAME), with a $$ before it if there is one, or $$ alone.
	escapeOrReference = regexp.MustCompile(`(\$\$)?\$\(([^()$\s]+)\)|\$\$`)
	marker            = regexp.MustCompile(`\$\(slipway-reference-(\d+)\)`)
)

// reference is one $(NAME) in a line.
type reference struct {
	written, name, value string
	// exported says that ${name} is sure to give value, which keeps the value out of the line.
	exported bool
	// within lists the syntax around it, outermost first. It is empty in a comment.
	within []syntax.Node
	// inText says that the shell would not expand it: it is escaped, or in single quotes.
	inText bool
}

func expand(element string, env map[string]string) (string, error) {
	if len(element) > maxLine || strings.ContainsRune(element, 0) || marker.MatchString(element) {
		return "", errNotPassable()
	}
	skeleton, references := mark(element, env)
	if len(references) == 0 {
		return skeleton, nil
	}
	file, err := parse(skeleton)
	if err != nil {
		return "", err
	}
	locate(file, references)

	size := len(skeleton)
	line := marker.ReplaceAllStringFunc(skeleton, func(found string) (text string) {
		if err == nil {
			text, err = references[markerIndex(found)].replacement()
		}
		if size += len(text) - len(found); size > maxLine || strings.ContainsRune(text, 0) {
			err = errNotPassable()
		}
		return text
	})
	if err != nil {
		return "", err
	}
	// Quoting cannot help where a value ends a here-document, but that shows as new commands.
	if result, err := parse(strings.ToValidUTF8(line, "?")); err != nil || countCommands(result) != countCommands(file) {
		return "", errors.New(`a variable's value would change what this line runs: write "$NAME" in place of $(NAME)`)
	}
	return line, nil
}

func errNotPassable() error {
	return fmt.Errorf("with its variables it is longer than %d KiB, or is not text: put it in a script", (maxLine+1)>>10)
}

// mark puts a numbered marker in place of each reference. To the parser a
// marker is a command substitution, so it is accepted wherever $(NAME) is.
func mark(element string, env map[string]string) (string, []*reference) {
	var references []*reference
	skeleton := escapeOrReference.ReplaceAllStringFunc(element, func(found string) string {
		parts := escapeOrReference.FindStringSubmatch(found)
		dollar, name := strings.TrimPrefix(parts[1], "$"), parts[2]
		value, set := env[name]
		if name == "" || !set {
			return strings.Replace(found, "$$", "$", 1)
		}
		references = append(references, &reference{written: found, name: name, value: dollar + value, exported: dollar == "" && survivesExport(name)})
		return fmt.Sprintf("$(slipway-reference-%d)", len(references)-1)
	})
	return skeleton, references
}

func markerIndex(found string) int {
	i, _ := strconv.Atoi(marker.FindStringSubmatch(found)[1])
	return i
}

func parse(line string) (*syntax.File, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if parseError, ok := errors.AsType[syntax.ParseError](err); ok {
		err = errors.New(parseError.Text) // its position counts the markers
	}
	if err != nil {
		return nil, fmt.Errorf("it is not valid shell: %w", err)
	}
	return file, nil
}

// asMarker returns the marker that a node is, or "".
func asMarker(node syntax.Node) string {
	if sub, ok := node.(*syntax.CmdSubst); ok && len(sub.Stmts) == 1 {
		if call, ok := sub.Stmts[0].Cmd.(*syntax.CallExpr); ok && len(call.Args) == 1 {
			return marker.FindString("$(" + call.Args[0].Lit() + ")")
		}
	}
	return ""
}

// locate tells each reference where it stands, and whether the line may change its variable first.
func locate(file *syntax.File, references []*reference) {
	var stack []syntax.Node
	assigned, assignsAny := map[string]bool{}, false
	place := func(text string, inText bool) {
		for _, found := range marker.FindAllString(text, -1) {
			r := references[markerIndex(found)]
			r.within, r.inText = slices.Clone(stack), inText
		}
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			stack = stack[:len(stack)-1]
			return true
		}
		if found := asMarker(node); found != "" {
			place(found, false)
			return false
		}
		stack = append(stack, node)
		switch n := node.(type) {
		case *syntax.Lit:
			place(n.Value, true)
		case *syntax.SglQuoted:
			place(n.Value, true)
		case *syntax.Assign:
			if n.Name != nil {
				assigned[n.Name.Value] = true
			}
		case *syntax.WordIter:
			assigned[n.Name.Value] = true
		case *syntax.CallExpr:
			if len(n.Args) > 0 && slices.Contains([]string{".", "source", "eval", "read", "unset"}, n.Args[0].Lit()) {
				assignsAny = true
			}
		}
		return true
	})
	for _, r := range references {
		r.exported = r.exported && !assignsAny && !assigned[r.name]
	}
}

func countCommands(file *syntax.File) (count int) {
	syntax.Walk(file, func(node syntax.Node) bool {
		if _, ok := node.(*syntax.Stmt); ok {
			count++
		}
		return asMarker(node) == ""
	})
	return count
}

// survivesExport reports whether bash leaves a variable of this name as it was given.
func survivesExport(name string) bool {
	return syntax.ValidName(name) && !strings.HasPrefix(name, "BASH") && !slices.Contains(strings.Fields(
		`_ COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD IFS LINENO OLDPWD OPTERR OPTIND
		PIPESTATUS PPID PS1 PS2 PS4 PWD RANDOM SECONDS SHELLOPTS SHLVL SRANDOM UID`), name)
}
