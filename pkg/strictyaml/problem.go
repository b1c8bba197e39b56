package strictyaml

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const maxProblemsShown = 50

// Problem is one mistake: where it is, its cause and its mend.
type Problem struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Key is the path to the value, such as spec.hosts[0].ips.
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
}

// Problemf describes a mistake at a key.
func Problemf(key, format string, args ...any) Problem {
	return Problem{Key: key, Message: fmt.Sprintf(format, args...)}
}

func (p Problem) String() string {
	line := ""
	if p.Line > 0 {
		line = fmt.Sprintf("line %d", p.Line)
	}
	parts := slices.DeleteFunc([]string{p.File, line, p.Key, p.Message}, func(part string) bool { return part == "" })
	return strings.Join(parts, ": ")
}

// Problems is every mistake in an input.
type Problems []Problem

// Addf adds a mistake at a key.
func (ps *Problems) Addf(key, format string, args ...any) {
	*ps = append(*ps, Problemf(key, format, args...))
}

// Check adds err, if there is one, as a mistake at a key.
func (ps *Problems) Check(key string, err error) {
	if err != nil {
		ps.Addf(key, "%v", err)
	}
}

// Err returns the mistakes in the order of their lines, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return slices.Compact(ps)
}

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxProblemsShown)] {
		lines = append(lines, p.String())
	}
	if more := len(ps) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// Nearest returns the known word that word is most likely a slip for, or "" if none is close.
func Nearest(word string, known []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/3+2, 6)
	for _, candidate := range known {
		if len(word) > len(candidate)+least {
			continue
		}
		if d := editDistance(word, strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// Suggest words the mend for a word that is not among the known ones.
func Suggest(word string, known []string) string {
	if nearest := Nearest(word, known); nearest != "" {
		return fmt.Sprintf("did you mean `%s`?", nearest)
	}
	if len(known) > 15 {
		return "remove it, or check its spelling and indentation"
	}
	return "use one of " + strings.Join(known, ", ")
}
