// Package strictyaml reads YAML as people write it against a known shape. Keys match in any letter
// case, text stays as it was typed, and every mistake is reported with its line.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of one input. Together they keep reading it within 200 MB.
const (
	// MaxSize bounds the text, also with its aliases expanded.
	MaxSize = 4 << 20
	// MaxItems bounds lines, keys and values. Counting punctuation refuses too many before the parser's tree is built.
	MaxItems     = 200_000
	maxDocuments = 1000
	maxDepth     = 64
)

// Source is a text to read.
type Source struct {
	Name string
	Text []byte
	// Origins holds, for each line of a text that a template produced, the template's line.
	Origins []int
}

// ReadSource reads UTF-8, or what a byte order mark announces, up to MaxSize.
func ReadSource(name string, r io.Reader) (Source, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	if err != nil {
		return Source{}, err
	}
	if len(text) > MaxSize {
		return Source{}, Problems{{File: name, Message: fmt.Sprintf("larger than the limit of %d MiB: ship large files in an image", MaxSize>>20)}}
	}
	return Source{Name: name, Text: text}, nil
}

// file is what the documents of one source share.
type file struct {
	Source
	lines [][]byte
	// values and size count what has been read, aliases expanded.
	values, size int
	overLimit    bool
}

func (f *file) problem(line int, key, message string) Problem {
	if line > 0 && len(f.Origins) > 0 {
		line = f.Origins[min(line, len(f.Origins))-1]
	}
	return Problem{File: f.Name, Line: line, Key: key, Message: message}
}

// Parse splits a source into its documents, leaving out empty ones. Its error is Problems.
func Parse(source Source) ([]*Document, error) {
	f := &file{Source: source}
	marks := 0
	for _, mark := range []string{",", "[", "{", "?", ": ", ":\t", "- ", "-\t", "\n", "\r"} {
		marks += bytes.Count(source.Text, []byte(mark))
	}
	if marks-bytes.Count(source.Text, []byte("\r\n")) > MaxItems {
		return nil, Problems{f.problem(0, "", fmt.Sprintf("more than the limit of %d lines, keys and list items: write hosts as ranges, and ship large files in an image", MaxItems))}
	}
	f.lines = bytes.SplitAfter(source.Text, []byte("\n"))
	roots, err := parseRoots(source.Text)
	if err != nil {
		return nil, Problems{f.syntaxProblem(err)}
	}
	if len(roots) > maxDocuments {
		return nil, Problems{f.problem(roots[maxDocuments].Line, "", fmt.Sprintf("more than the limit of %d documents: ship the files in an image", maxDocuments))}
	}
	documents := make([]*Document, len(roots))
	for i, root := range roots {
		documents[i] = &Document{file: f, root: root, lines: map[string]int{}}
	}
	return documents, nil
}

func parseRoots(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
}

var (
	parserPrefix   = regexp.MustCompile(`^yaml: (line \d+: )?`)
	bareAddress    = regexp.MustCompile(`(^|[\s,\[])(\[[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*\](?::\d+)?)`)
	noBreakSpace   = regexp.MustCompile(`^[ -]*([\w.]+:)?\x{a0}`)
	tabIndentation = regexp.MustCompile(`^ *\t`)
)

// syntaxProblem finds the first line after which the text fails as the whole does. The parser
// itself names the line where the enclosing block began, or none.
func (f *file) syntaxProblem(err error) Problem {
	ends := make([]int, len(f.lines))
	for i, end := 0, 0; i < len(ends); i++ {
		end += len(f.lines[i])
		ends[i] = end
	}
	index := sort.Search(len(ends)-1, func(i int) bool {
		_, partial := parseRoots(f.Text[:ends[i]])
		return partial != nil && partial.Error() == err.Error()
	})
	cause := parserPrefix.ReplaceAllString(err.Error(), "")
	pasted := slices.IndexFunc(f.lines[:index+1], noBreakSpace.Match)
	message := f.quotingMend(index + 1)
	switch {
	case message != "":
	case tabIndentation.Match(f.lines[index]):
		message = "YAML cannot be indented with tabs: use spaces"
	case bytes.HasPrefix(f.lines[index], []byte("```")):
		message = "this is a Markdown fence: remove it, and the one that closes it"
	case pasted >= 0:
		index, message = pasted, "this line has a no-break space, as text from web pages does: type a plain space instead"
	case strings.HasPrefix(cause, "unknown anchor"): // the name may be a password
		message = "a value that starts with * names an anchor, and there is no such anchor: put the value in quotes"
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "control characters"):
		message = "this is not UTF-8 text: save the file as UTF-8, without control characters"
	case strings.Contains(cause, "max depth"):
		message = tooDeep()
	default:
		message = "not valid YAML (" + cause + "): check the indentation, close quotes and brackets, and quote a value that holds punctuation"
	}
	return f.problem(index+1, "", message)
}

func tooDeep() string {
	return fmt.Sprintf("nested deeper than the limit of %d levels: flatten it, and let no anchor contain itself", maxDepth)
}

// quotingMend shows a line with its bracketed addresses quoted, or is empty if it has none.
func (f *file) quotingMend(line int) string {
	if line > len(f.lines) || !bareAddress.Match(f.lines[line-1]) {
		return ""
	}
	mended := bareAddress.ReplaceAll(bytes.TrimSpace(f.lines[line-1]), []byte(`$1"$2"`))
	return fmt.Sprintf("an address in brackets must be quoted; write: %.200s", mended)
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
