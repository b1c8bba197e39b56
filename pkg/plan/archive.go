package plan

import (
	"maps"
	"path"
	"slices"

	"slipway/pkg/graph"
	"slipway/pkg/tree"
)

// archive is an image as masters keep it: its files as built, and its configuration.
func archive(content Content) tree.Tree {
	metadata := *content.Image
	metadata.Files, metadata.Ref = nil, ""
	return tree.Overlay(content.Files, tree.Tree{tree.Inline(MetadataFile, 0o600, encode(metadata))})
}

// keepImages leaves a copy of each image on a master. It shares its content with what is there already.
func (p *planner) keepImages(m *member) graph.ID {
	var sends Sequence
	seen := map[string]bool{}
	for _, image := range p.Images {
		for _, arch := range slices.Sorted(maps.Keys(image.Content)) {
			content := image.Content[arch]
			dir := p.layout.Image(content.ID)
			if !seen[dir] && m.Facts.Placed[dir] == "" || len(m.Drift[dir]) > 0 {
				sends = append(sends, p.send(m, dir, archive(content), restPriority))
			}
			seen[dir] = true
		}
	}
	if sends == nil {
		return ""
	}
	return p.add(m.address(), "archive", "keep a copy of the images", sends, m.claimed, m.cleared, m.placed, m.stocked).after(m.serving).ID
}

// tidy removes from masters the images and applications that are neither current nor previous.
func (p *planner) tidy() {
	kept := map[string]bool{}
	ids := p.State.ImageIDs()
	for _, image := range p.Images {
		kept[p.layout.workdir(image.Repository())] = true
		if was := p.State.Image(image.Repository()); was != nil && was.Previous != nil && !maps.Equal(was.Current.IDs, image.IDs) {
			// The current one is about to become the previous.
			ids = where(ids, func(id string) bool { return !slices.Contains(slices.Collect(maps.Values(was.Previous.IDs)), id) })
			ids = slices.AppendSeq(ids, maps.Values(was.Current.IDs))
		}
		ids = slices.AppendSeq(ids, maps.Values(image.IDs))
	}
	for _, id := range ids {
		kept[p.layout.Image(id)] = true
	}
	changed, stepsOn := len(p.Changes()) > 0, map[string][]graph.ID{}
	for _, step := range p.Steps {
		stepsOn[step.Host] = append(stepsOn[step.Host], step.ID)
	}
	for _, m := range p.present() {
		dirs := where(slices.Sorted(maps.Keys(m.Facts.Placed)), func(dir string) bool {
			return !kept[dir] && (path.Dir(dir) == p.layout.images() || path.Base(dir) == "workdir")
		})
		if len(dirs) > 0 && changed || p.Prune {
			// Content that is still arriving belongs to no folder yet, so this comes after all else.
			p.add(m.address(), "tidy", "remove files that nothing uses", Tidy{Dirs: dirs}, p.installed).after(stepsOn[m.address()]...)
		}
	}
}
