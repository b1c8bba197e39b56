package render

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strings"
	"text/template"
)

const (
	// maxFileSize bounds a template, its output, and a file that a Config document edits.
	maxFileSize = 16 << 20
	// maxActions bounds the {{ }} of one template, and with them the parser's stack.
	maxActions = 20_000
	// maxDepth bounds the nesting of actions, of templates that call each other, and of values.
	maxDepth = 100
	// maxListLength bounds a list that a function makes.
	maxListLength = 100_000

	// maxWork bounds one rendering, counted in bytes handed to functions.
	maxWork = 256 << 20
	// What else counts as work: an item of a list, a round of a loop, and the making of a key.
	itemWork   = 16
	roundWork  = 1 << 10
	costlyWork = maxWork / 32
)

func errTooLarge() error { return fmt.Errorf("the result is larger than %d MiB", maxFileSize>>20) }

func errTooDeep() error { return fmt.Errorf("nested deeper than %d levels", maxDepth) }

// limitedBuffer refuses to grow past maxFileSize.
type limitedBuffer struct{ data []byte }

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxFileSize {
		return 0, errTooLarge()
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// meter stops a rendering that runs away.
type meter struct{ work, depth int }

func (m *meter) charge(work int) error {
	if m.work += work; m.work > maxWork {
		return errors.New("the template does too much work: look for a runaway loop")
	}
	return nil
}

// weigh charges for a value, and refuses one that contains itself.
func (m *meter) weigh(v reflect.Value, depth int) error {
	if depth > maxDepth {
		return errTooDeep()
	}
	switch v.Kind() {
	case reflect.Interface:
		return m.weigh(v.Elem(), depth)
	case reflect.String:
		return m.charge(itemWork + v.Len())
	case reflect.Slice, reflect.Map:
		for key, item := range v.Seq2() {
			if key.Kind() == reflect.String {
				m.work += key.Len()
			}
			if err := m.weigh(item, depth+1); err != nil {
				return err
			}
		}
	}
	return m.charge(itemWork)
}

// limitGrowth makes the functions whose result can dwarf their arguments refuse before they allocate.
func limitGrowth(funcs template.FuncMap) {
	type args = []reflect.Value
	number := func(v reflect.Value) float64 { return float64(v.Int()) }
	length := func(v reflect.Value) float64 { return float64(v.Len()) }
	count := func(text reflect.Value, part string) float64 { return float64(strings.Count(text.String(), part)) }
	const perItem = maxFileSize / maxListLength
	for names, size := range map[string]func(a args) float64{
		"repeat": func(a args) float64 { return number(a[0]) * length(a[1]) },
		"randAlpha randAlphaNum randAscii randNumeric randBytes": func(a args) float64 { return number(a[0]) * perItem },
		"indent nindent": func(a args) float64 { return number(a[0]) * (count(a[1], "\n") + 1) },
		"replace":        func(a args) float64 { return count(a[2], a[0].String()) * length(a[1]) },
		"wrapWith":       func(a args) float64 { return length(a[2]) / max(number(a[0]), 1) * length(a[1]) },
		"until":          func(a args) float64 { return math.Abs(number(a[0])) * perItem },
		"untilStep":      func(a args) float64 { return span(number(a[0]), number(a[1]), number(a[2])) * perItem },
		"seq": func(a args) float64 {
			switch n := a[0]; n.Len() {
			case 1:
				return span(1, number(n.Index(0)), 1) * perItem
			case 2:
				return span(number(n.Index(0)), number(n.Index(1)), 1) * perItem
			case 3:
				return span(number(n.Index(0)), number(n.Index(2)), number(n.Index(1))) * perItem
			}
			return 0
		},
		"join": func(a args) float64 {
			if list := a[1].Elem(); list.Kind() == reflect.Slice {
				return length(list) * length(a[0])
			}
			return 0
		},
		"regexReplaceAll mustRegexReplaceAll regexReplaceAllLiteral mustRegexReplaceAllLiteral": func(a args) float64 {
			pattern, err := regexp.Compile(a[0].String())
			if err != nil {
				return 0 // the function reports it
			}
			return float64(len(pattern.FindAllStringIndex(a[1].String(), -1)))*length(a[2]) + count(a[2], "$")*length(a[1])
		},
	} {
		for name := range strings.FieldsSeq(names) {
			f := reflect.ValueOf(funcs[name])
			funcs[name] = reflect.MakeFunc(f.Type(), func(a args) args {
				if size(a) > maxFileSize {
					// text/template turns a function's panic into its error.
					panic(fmt.Errorf("the result would pass %d MiB or %d items", maxFileSize>>20, maxListLength))
				}
				if f.Type().IsVariadic() {
					return f.CallSlice(a)
				}
				return f.Call(a)
			}).Interface()
		}
	}
}

// span is how many numbers lie between two ends. Near the largest integer, counting would wrap around and never end.
func span(from, to, step float64) float64 {
	if math.Abs(to)+math.Abs(step) > 1<<53 {
		return math.Inf(1)
	}
	return math.Abs(to-from) / max(math.Abs(step), 1)
}
