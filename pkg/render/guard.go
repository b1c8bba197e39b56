package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
)

// The functions that a guard adds. The parser does not know them, so no template can call them.
const (
	guardPrefix = "guard_"
	watchFunc   = guardPrefix + "watch"
	costlyFunc  = guardPrefix + "costly"
	roundFunc   = guardPrefix + "round"
)

// guard rewrites a parse tree so that every value that is printed or handed to
// a function is watched first. text/template's own missingkey option cannot
// tell printing a variable from testing it.
type guard struct {
	*parsed
	available template.FuncMap
	// origins says what each $name was last set from.
	origins map[string]string
	depth   int
	// rebound counts the enclosing with and range actions, in which the dot is no longer the variables.
	rebound int
	err     error
}

// acceptsUnset reports whether a function tests or passes on its arguments without making text of them.
func acceptsUnset(function string) bool {
	return slices.Contains([]string{
		"default", "not", "and", "or", "eq", "ne", "empty", "coalesce", "all", "any", "ternary",
		"kindIs", "kindOf", "typeIs", "typeIsLike", "typeOf", "deepEqual",
	}, function)
}

func isCostly(function string) bool {
	return strings.HasPrefix(function, "gen") || slices.Contains([]string{"bcrypt", "htpasswd", "derivePassword", "getHostByName"}, function)
}

func (g *guard) template(root *parse.ListNode) {
	g.list(root)
	root.Nodes = slices.Concat([]parse.Node{round(root.Pos, 1)}, root.Nodes, []parse.Node{round(root.Pos, -1)})
}

func (g *guard) enter(pos parse.Pos) bool {
	if g.depth++; g.depth > maxDepth && g.err == nil {
		g.err = fmt.Errorf("%s:%d: %w", g.name, g.line(pos), errTooDeep())
	}
	return g.err == nil
}

func (g *guard) list(list *parse.ListNode) {
	if list == nil || !g.enter(list.Pos) {
		return
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.ActionNode:
			g.pipe(n.Pipe, false, len(n.Pipe.Decl) == 0)
		case *parse.IfNode:
			g.pipe(n.Pipe, len(n.Pipe.Decl) == 0, false)
			g.list(n.List)
			g.list(n.ElseList)
		case *parse.WithNode:
			g.rebinding(&n.BranchNode)
		case *parse.RangeNode:
			g.rebinding(&n.BranchNode)
			n.List.Nodes = slices.Insert(n.List.Nodes, 0, round(n.Pos, 0))
		case *parse.TemplateNode:
			if n.Pipe != nil && n.Pipe.String() != "." {
				g.pipe(n.Pipe, false, false)
			}
		}
	}
	g.depth--
}

func (g *guard) rebinding(n *parse.BranchNode) {
	g.pipe(n.Pipe, false, false)
	outer := g.origins["."]
	g.origins["."] = g.subject(n.Pipe.Cmds[0])
	g.rebound++
	g.list(n.List)
	g.rebound--
	g.origins["."] = outer
	g.list(n.ElseList)
}

// pipe guards a pipeline. Nothing in a test is printed, so all in it may be
// unset. If needed is true, the pipeline's own result must be set.
func (g *guard) pipe(pipe *parse.PipeNode, test, needed bool) {
	if !g.enter(pipe.Pos) {
		return
	}
	lastDefault := -1
	for i, cmd := range pipe.Cmds {
		if function(cmd) == "default" {
			lastDefault = i
		}
	}
	var cmds []*parse.CommandNode
	var subject string
	for i, cmd := range pipe.Cmds {
		name := function(cmd)
		if i == 0 || !acceptsUnset(name) || name == "default" {
			subject = g.subject(cmd)
		}
		resultNeeded := needed
		if i+1 < len(pipe.Cmds) {
			resultNeeded = !test && !acceptsUnset(function(pipe.Cmds[i+1]))
		}
		g.command(cmd, test)
		if (name == "env" || name == "expandenv") && resultNeeded && i > lastDefault {
			cmd.Args = append(call(cmd.Pos, guardPrefix+name, g.site(cmd.Pos, "", false)).Args, cmd.Args[1:]...)
		}
		cmds = append(cmds, cmd)
		if isCostly(name) {
			cmds = append(cmds, call(cmd.Pos, costlyFunc, 0))
		}
		cmds = append(cmds, call(cmd.Pos, watchFunc, g.site(cmd.Pos, subject, resultNeeded)))
	}
	pipe.Cmds = cmds
	for _, variable := range pipe.Decl {
		g.origins[variable.Ident[0]] = subject
	}
	g.depth--
}

func (g *guard) command(cmd *parse.CommandNode, test bool) {
	name := function(cmd)
	g.mentions.command(cmd, g.rebound == 0)
	for i, arg := range cmd.Args {
		needed := i > 0 && !test && !acceptsUnset(name)
		switch n := arg.(type) {
		case *parse.IdentifierNode:
			if f, found := g.available[n.Ident]; found {
				g.funcs[n.Ident] = f
			}
		case *parse.PipeNode:
			g.pipe(n, test, needed)
		case *parse.FieldNode, *parse.VariableNode, *parse.DotNode, *parse.ChainNode:
			subject := g.subject(arg)
			if chain, ok := n.(*parse.ChainNode); ok {
				inner, isPipe := chain.Node.(*parse.PipeNode)
				if !isPipe {
					inner = pipeline(&parse.CommandNode{NodeType: parse.NodeCommand, Pos: chain.Pos, Args: []parse.Node{chain.Node}})
				}
				g.pipe(inner, test, false)
				chain.Node = inner
			}
			if i > 0 {
				watch := call(arg.Position(), watchFunc, g.site(arg.Position(), subject, needed))
				watch.Args = append(watch.Args, arg)
				cmd.Args[i] = pipeline(watch)
			}
		}
	}
}

// subject names the value of a node for the user: by its variable, if it has one.
func (g *guard) subject(node parse.Node) string {
	if cmd, ok := node.(*parse.CommandNode); ok {
		if name, found := lookedUp(cmd); found {
			return name
		}
		if len(cmd.Args) == 1 {
			node = cmd.Args[0]
		}
	}
	if name := variableOf(node); name != "" {
		return name
	}
	text := node.String()
	if origin := g.origins[text]; origin != "" {
		return origin
	}
	return text
}

func (g *guard) site(pos parse.Pos, subject string, needed bool) int {
	if !needed {
		subject = ""
	}
	g.sites = append(g.sites, site{pos: pos, subject: subject})
	return len(g.sites) - 1
}

func function(cmd *parse.CommandNode) string {
	if name, ok := cmd.Args[0].(*parse.IdentifierNode); ok {
		return name.Ident
	}
	return ""
}

func call(pos parse.Pos, function string, number int) *parse.CommandNode {
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: pos, Args: []parse.Node{
		parse.NewIdentifier(function).SetPos(pos),
		&parse.NumberNode{NodeType: parse.NodeNumber, Pos: pos, IsInt: true, Int64: int64(number), Text: strconv.Itoa(number)},
	}}
}

func pipeline(cmd *parse.CommandNode) *parse.PipeNode {
	return &parse.PipeNode{NodeType: parse.NodePipe, Pos: cmd.Pos, Cmds: []*parse.CommandNode{cmd}}
}

func round(pos parse.Pos, deeper int) parse.Node {
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: pos, Pipe: pipeline(call(pos, roundFunc, deeper))}
}
