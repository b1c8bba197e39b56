package clusterfile

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"

	"slipway/pkg/render"
	"slipway/pkg/strictyaml"
)

const (
	maxActions       = 20_000
	maxActionBytes   = 256 << 10
	maxTemplateDepth = 100
	// maxWork bounds a rendering, in bytes that functions return. Each step and each value counts too.
	maxWork = 64 << 20
	// maxArguments bounds what one call is given, since parsing or splitting it takes many times that.
	maxArguments = 512 << 10
	stepWork     = 64
	keyWork      = maxWork / 16
	literally    = `; write {{"{{"}} for braces that are not Slipway's`
)

// rendering runs a Clusterfile as a template. It is the template's writer: marks that were put
// into the parse tree come through it, and say which line is running and how deep.
type rendering struct {
	source, output strictyaml.Source
	lineEnds       []int
	marks          map[*byte]mark
	at             mark
	work, depth    int
}

type mark struct {
	node   parse.Node
	deeper int
}

// execute renders a source, and notes from which of its lines each line of the result came.
func execute(source strictyaml.Source, values map[string]any) (strictyaml.Source, error) {
	if !bytes.Contains(source.Text, []byte("{{")) {
		return source, nil
	}
	r := &rendering{source: source, output: strictyaml.Source{Name: source.Name}, marks: map[*byte]mark{}}
	if err := r.run(values); err != nil {
		return source, strictyaml.Problems{r.problem(err)}
	}
	return r.output, nil
}

var action = regexp.MustCompile(`(?s)\{\{(?:"(?:\\.|[^"\\\n])*"|\x60[^\x60]*\x60|.)*?(?:\}\}|$)`)

func (r *rendering) run(values map[string]any) error {
	actions, size := action.FindAllIndex(r.source.Text, maxActions+1), 0
	for _, bounds := range actions {
		size += bounds[1] - bounds[0]
	}
	if len(actions) > maxActions || size > maxActionBytes {
		return fmt.Errorf("more than the limit of %d template actions, or %d KiB in them: use a loop, and close each with }}", maxActions, maxActionBytes>>10)
	}
	if bytes.Count(r.source.Text, []byte("\n")) > strictyaml.MaxItems {
		return fmt.Errorf("more than the limit of %d lines: ship large files in an image", strictyaml.MaxItems)
	}
	set, err := template.New("").Funcs(r.meteredFuncs()).Parse(string(r.source.Text))
	if err != nil {
		return fmt.Errorf("%w%s", err, literally)
	}
	end := 0
	for line := range bytes.Lines(r.source.Text) {
		end += len(line)
		r.lineEnds = append(r.lineEnds, end)
	}
	for _, t := range set.Templates() {
		r.markList(t.Root, 1)
	}
	return set.Execute(r, map[string]any{"Values": values})
}

var engineError = regexp.MustCompile(`(?s)^template: :(\d+)(?::\d+)?: (?:executing ".*?" at <(.*?)>: )?(.*)`)

func (r *rendering) problem(err error) strictyaml.Problem {
	problem := strictyaml.Problem{File: r.source.Name, Message: err.Error()}
	if parts := engineError.FindStringSubmatch(err.Error()); parts != nil {
		problem.Line, _ = strconv.Atoi(parts[1])
		problem.Message = "in the template: " + parts[3]
		if strings.HasPrefix(parts[2], ".") {
			problem.Key = parts[2]
		}
	} else if r.at.node != nil {
		problem.Line = r.line(int(r.at.node.Position()))
	}
	return problem
}

func (r *rendering) line(offset int) int {
	index, _ := slices.BinarySearch(r.lineEnds, offset+1)
	return index + 1
}

// markList puts a mark before each node. A call goes as deep as the blocks around it.
func (r *rendering) markList(list *parse.ListNode, depth int) {
	if list == nil {
		return
	}
	newMark := func(m mark) parse.Node {
		text := make([]byte, 1)
		r.marks[&text[0]] = m
		return &parse.TextNode{NodeType: parse.NodeText, Text: text}
	}
	nodes := []parse.Node{newMark(mark{list, 0})}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		r.markList(branch.List, depth+1)
		r.markList(branch.ElseList, depth+1)
		if node.Type() == parse.NodeTemplate {
			nodes = append(nodes, newMark(mark{node, depth}), node, newMark(mark{node, -depth}))
		} else {
			nodes = append(nodes, newMark(mark{node, 0}), node)
		}
	}
	list.Nodes = nodes
}

func (r *rendering) Write(text []byte) (int, error) {
	if len(text) == 0 {
		return 0, nil
	}
	if m, isMark := r.marks[&text[0]]; isMark {
		if r.at, r.depth = m, r.depth+m.deeper; r.depth > maxTemplateDepth {
			return 0, fmt.Errorf("templates call each other deeper than the limit of %d levels: end the recursion", maxTemplateDepth)
		}
		return len(text), r.charge(stepWork)
	}
	literal := r.at.node.Type() == parse.NodeText
	if !literal && string(text) == "<no value>" {
		return 0, fmt.Errorf("%.100s is not set: pass it with --set or --values, or give it a default%s", r.at.node, literally)
	}
	if len(r.output.Text)+len(text) > strictyaml.MaxSize || len(r.output.Origins)+bytes.Count(text, []byte("\n")) > strictyaml.MaxItems {
		return 0, fmt.Errorf("the template's output passes the limit of %d MiB or %d lines: look for a runaway loop", strictyaml.MaxSize>>20, strictyaml.MaxItems)
	}
	offset := int(r.at.node.Position())
	for line := range bytes.Lines(text) {
		if len(r.output.Text) == 0 || r.output.Text[len(r.output.Text)-1] == '\n' {
			r.output.Origins = append(r.output.Origins, r.line(offset))
		}
		r.output.Text = append(r.output.Text, line...)
		if literal {
			offset += len(line)
		}
	}
	return len(text), nil
}

func (r *rendering) charge(work int) error {
	if r.work += work; r.work > maxWork {
		return errors.New("the template passes its limit of work: look for a runaway loop")
	}
	return nil
}

// meteredFuncs charges for what each function returns, so that no value can grow without end.
func (r *rendering) meteredFuncs() template.FuncMap {
	funcs := render.Funcs()
	funcs["print"], funcs["println"], funcs["printf"] = fmt.Sprint, fmt.Sprintln, fmt.Sprintf
	funcs["html"], funcs["js"], funcs["urlquery"] = template.HTMLEscaper, template.JSEscaper, template.URLQueryEscaper
	for name, f := range funcs {
		call, cost := reflect.ValueOf(f).Call, stepWork
		if reflect.TypeOf(f).IsVariadic() {
			call = reflect.ValueOf(f).CallSlice
		}
		if strings.HasPrefix(name, "gen") || name == "bcrypt" || name == "htpasswd" || name == "derivePassword" {
			cost = keyWork
		}
		funcs[name] = reflect.MakeFunc(reflect.TypeOf(f), func(args []reflect.Value) []reflect.Value {
			before := r.work
			for _, arg := range args {
				r.weigh(arg, 0)
			}
			given := r.work - before
			if name == "printf" {
				given = printfSize(args[0].String(), given)
			}
			if given > maxArguments {
				panic(fmt.Sprintf("its arguments pass the limit of %d KiB: work on smaller pieces", maxArguments>>10))
			}
			r.work += cost
			results := call(args)
			r.weigh(results[0], 0)
			return results
		}).Interface()
	}
	return funcs
}

var printfWidth = regexp.MustCompile(`%[^a-zA-Z%]*?(\d{4}|\*)`)

// printfSize is what a format could make of arguments of some size, by repeating or padding them.
func printfSize(format string, arguments int) int {
	const mostPadding = 1e6 // fmt's own limit, for each of width and precision
	padding := strings.Count(format, "%")*1000 + len(printfWidth.FindAllStringIndex(format, 2))*mostPadding
	return arguments*(1+strings.Count(format, "[")) + padding
}

// weigh panics past a limit, which text/template turns into the function's error.
func (r *rendering) weigh(value reflect.Value, depth int) {
	work := 8
	switch value.Kind() {
	case reflect.String:
		work += value.Len()
	case reflect.Interface:
		r.weigh(value.Elem(), depth)
	case reflect.Slice, reflect.Map:
		if depth > maxTemplateDepth {
			panic("a value contains itself")
		}
		for _, item := range value.Seq2() {
			r.weigh(item, depth+1)
		}
	}
	if err := r.charge(work); err != nil {
		panic(err)
	}
}
