package plan

import (
	"maps"
	"slices"

	"slipway/pkg/graph"
	"slipway/pkg/node"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// fileSet is a group of files that Slipway keeps on a host, with what puts them into effect.
type fileSet struct {
	name, title string
	files       []node.File
	// unit, if set, must be running. It runs the helper if helper is set.
	unit   string
	helper bool
	then   []Action
}

// keep plans a file set unless it is in effect already. A set with no files takes back those that it had.
func (p *planner) keep(m *member, set fileSet, needs ...graph.ID) graph.ID {
	was := m.was.Files[set.name]
	now := state.FileSet{Digest: digestOf(set.files)}
	intact := was.Digest == now.Digest && m.cleared == ""
	for _, file := range set.files {
		now.Paths = append(now.Paths, file.Path)
		digest, exists := m.Facts.Files[file.Path]
		intact = intact && exists && (file.Link != "" || digest == tree.Sum(file.Data))
	}
	if unit := m.Facts.Units[set.unit]; set.unit != "" {
		intact = intact && unit.Active && unit.Enabled
	}
	if intact || len(set.files)+len(was.Paths) == 0 {
		return ""
	}
	write := Write{Files: set.files, Remove: where(was.Paths, func(path string) bool { return !slices.Contains(now.Paths, path) })}
	if set.helper {
		write.Helper = HelperPath
	}
	return p.add(m.address(), set.name, set.title, append(Sequence{write}, set.then...), needs...).recordsHost(m, func(h *state.Host) {
		h.Files = with(h.Files, set.name, now)
	}).ID
}

// with returns a copy of a map with one entry set. Records share maps, so none is changed in place.
func with[V any](old map[string]V, key string, value V) map[string]V {
	changed := map[string]V{}
	maps.Copy(changed, old)
	changed[key] = value
	return changed
}

func textFile(path, text string) node.File {
	return node.File{Path: path, Data: []byte(text), Mode: 0o644}
}
