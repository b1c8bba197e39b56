package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Problem is a reason why a plan cannot be made.
type Problem struct {
	// Host is empty for a problem of the cluster as a whole.
	Host  string `json:"host,omitempty"`
	Cause string `json:"cause"`
	Mend  string `json:"mend,omitempty"`
}

// Problems are all the reasons that were found.
type Problems []Problem

// Error is a table with a row for each problem and its mend. Hosts with the same problem share a row.
func (ps Problems) Error() string {
	var order []Problem
	hosts := map[Problem][]string{}
	width := 0
	for _, p := range ps {
		row := Problem{Cause: p.Cause, Mend: p.Mend}
		if hosts[row] == nil {
			order = append(order, row)
		}
		host := cmp.Or(p.Host, "cluster")
		hosts[row], width = append(hosts[row], host), max(width, len(host))
	}
	var table strings.Builder
	table.WriteString("nothing was changed, because:")
	for _, row := range order {
		left, right := slices.Compact(hosts[row]), strings.Split(row.Cause, "\n")
		if row.Mend != "" {
			right = append(right, "mend: "+row.Mend)
		}
		const shown = 5
		if len(left) > shown {
			left = append(left[:shown-1], fmt.Sprintf("+%d", len(left)-shown+1))
		}
		for i := range max(len(left), len(right)) {
			line := fmt.Sprintf("\n  %-*s  %s", width, cell(left, i), cell(right, i))
			table.WriteString(strings.TrimRight(line, " "))
		}
	}
	return table.String()
}

func cell(column []string, i int) string {
	if i < len(column) {
		return column[i]
	}
	return ""
}

func (ps Problems) err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

func (p *planner) refuse(host, cause, mend string) {
	p.problems = append(p.problems, Problem{host, cause, mend})
}
