package guest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// inert matches a value that is text in any place, arithmetic included.
	inert = regexp.MustCompile(`^[\w./@+-]+$`)
	// piece matches the next part of a value: blanks, a quoted run, an escape, or one other character.
	piece          = regexp.MustCompile(`(?s)([ \t\n]+)|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|[^ \t\n'"\\]+|.`)
	escapeInQuotes = regexp.MustCompile("\\\\([\"\\\\$`])")
	activeInText   = regexp.MustCompile("[\\\\$`]")
)

// replacement returns the shell text that stands for the reference.
func (r *reference) replacement() (string, error) {
	if len(r.within) == 0 {
		return r.written, nil
	}
	text, known := r.inPlace()
	if !known {
		if !inert.MatchString(r.value) {
			return "", fmt.Errorf("the shell would evaluate the value of %s in that place: give it one plain word or number", r.name)
		}
		return r.value, nil
	}
	for _, node := range r.within {
		if sub, ok := node.(*syntax.CmdSubst); ok && sub.Backquotes {
			text = escape(text)
		}
	}
	return text, nil
}

// inPlace quotes for the reference's place, if that is one where quoted text stays text.
func (r *reference) inPlace() (text string, known bool) {
	at := len(r.within) - 1
	for _, isWord := r.within[at].(*syntax.Word); !isWord && at > 1; _, isWord = r.within[at].(*syntax.Word) {
		at--
	}
	word, _ := r.within[at].(*syntax.Word)
	separateWords := false
	switch owner := r.within[at-1].(type) {
	case *syntax.CallExpr, *syntax.WordIter:
		separateWords = true
	case *syntax.ArrayElem:
		if separateWords = true; owner.Value != word {
			return "", false
		}
	case *syntax.Assign:
		if owner.Value != word {
			return "", false
		}
	case *syntax.Redirect:
		if owner.Hdoc == word {
			return r.inHereDocument(owner), true
		}
		if owner.Op == syntax.DplOut || owner.Op == syntax.DplIn { // bash expands these twice
			return "", false
		}
	case *syntax.BinaryTest:
		if owner.Op >= syntax.TsEql && owner.Op <= syntax.TsGtr {
			return "", false
		}
	case *syntax.UnaryTest:
		if owner.Op == syntax.TsVarSet {
			return "", false
		}
	case *syntax.CaseClause, *syntax.CaseItem, *syntax.TestClause:
	default:
		return "", false
	}
	if slices.ContainsFunc(r.within, func(node syntax.Node) bool { _, ok := node.(*syntax.ArithmExp); return ok }) {
		return "", false
	}

	switch quotes := r.within[len(r.within)-1].(type) {
	case *syntax.SglQuoted:
		if quotes.Dollar {
			return "'" + r.whole() + "$'", true
		}
		return "'" + r.whole() + "'", true
	case *syntax.Lit:
		return r.written, true // a backslash protects it
	case *syntax.DblQuoted:
		if r.exported {
			return "${" + r.name + "}", true
		}
		return `"` + quote(r.value) + `"`, true
	}
	return r.words(separateWords), true
}

func (r *reference) inHereDocument(doc *syntax.Redirect) string {
	delimiter := doc.Word.Lit()
	switch {
	case delimiter == "" || strings.Contains(delimiter, `\`): // quoted, so the shell expands nothing
		return r.value
	case r.inText:
		return r.written
	case r.exported:
		return "${" + r.name + "}"
	}
	return escape(r.value)
}

// whole is the value as one word.
func (r *reference) whole() string {
	if r.exported {
		return `"${` + r.name + `}"`
	}
	return quote(r.value)
}

// words splits the value at blanks, where quotes and backslashes group as in the
// shell. A quote that is never closed is an ordinary character. Where only one
// word can stand, the blanks stay in it.
func (r *reference) words(separate bool) string {
	switch {
	case r.value == "" && r.exported:
		return "${" + r.name + "}"
	case r.value != "" && !strings.ContainsAny(r.value, " \t\n'\"\\"):
		return r.whole()
	}
	var out, word strings.Builder
	started := false
	finish := func() {
		if started {
			out.WriteString(quote(word.String()))
		}
		word.Reset()
		started = false
	}
	for _, m := range piece.FindAllStringSubmatch(r.value, -1) {
		switch first := m[0][0]; {
		case m[4] == "\n":
			continue
		case m[1] != "" && separate:
			finish()
			out.WriteByte(' ')
			continue
		case len(m[0]) > 1 && (first == '\'' || first == '"' || first == '\\'):
			word.WriteString(m[2] + escapeInQuotes.ReplaceAllString(m[3], "$1") + m[4])
		default:
			word.WriteString(m[0])
		}
		started = true
	}
	finish()
	return out.String()
}

// quote always quotes, unlike syntax.Quote: a bare word could join its neighbours into an assignment or a pattern.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// escape protects text from one pass of a here-document or of backquotes.
func escape(text string) string { return activeInText.ReplaceAllString(text, `\$0`) }
