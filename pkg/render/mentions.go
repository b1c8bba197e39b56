package render

import (
	"os"
	"slices"
	"text/template/parse"
)

// mentions collects the variables that a template names.
type mentions struct {
	names map[string]bool
	// open is set once a template reads variables whose names it does not spell out.
	open bool
}

func (m *mentions) command(cmd *parse.CommandNode, dotIsData bool) {
	if name, found := lookedUp(cmd); found {
		m.names[name] = true
		return
	}
	if text, literal := cmd.Args[len(cmd.Args)-1].(*parse.StringNode); literal && function(cmd) == "expandenv" {
		os.Expand(text.Text, func(name string) string { m.names[name] = true; return "" })
	} else if function(cmd) == "env" || function(cmd) == "expandenv" {
		m.open = true
	}
	for _, arg := range cmd.Args {
		if name := variableOf(arg); name != "" {
			m.names[name] = true
		} else if isAllVariables(arg) && (dotIsData || arg.Type() != parse.NodeDot) {
			m.open = true
		}
	}
}

// variableOf returns NAME for .NAME, .Env.NAME, $.NAME and $.Env.NAME.
func variableOf(node parse.Node) string {
	var fields []string
	switch n := node.(type) {
	case *parse.FieldNode:
		fields = n.Ident
	case *parse.VariableNode:
		if n.Ident[0] == "$" {
			fields = n.Ident[1:]
		}
	}
	if len(fields) > 0 && fields[0] == "Env" {
		fields = fields[1:]
	} else if len(fields) > 0 && fields[0] == "Values" {
		return ""
	}
	if len(fields) != 1 {
		return ""
	}
	return fields[0]
}

func isAllVariables(node parse.Node) bool {
	return node.Type() != parse.NodePipe && slices.Contains([]string{".", "$", ".Env", "$.Env"}, node.String())
}

// lookedUp returns NAME for env "NAME", index .Env "NAME" and the like.
func lookedUp(cmd *parse.CommandNode) (string, bool) {
	key, literal := cmd.Args[len(cmd.Args)-1].(*parse.StringNode)
	if !literal {
		return "", false
	}
	if len(cmd.Args) == 3 && slices.Contains([]string{"index", "get", "hasKey"}, function(cmd)) {
		return key.Text, isAllVariables(cmd.Args[1])
	}
	return key.Text, function(cmd) == "env"
}
