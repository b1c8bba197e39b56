package engine

import (
	"context"
	"path"
	"unicode/utf8"

	"github.com/pmezard/go-difflib/difflib"

	"slipway/pkg/fleet"
	"slipway/pkg/mask"
	"slipway/pkg/node"
	"slipway/pkg/plan"
	"slipway/pkg/transfer"
)

// Change is a step of a plan, as it is shown.
type Change struct {
	Host  string `json:"host,omitempty"`
	Title string `json:"title"`
	// Bytes is how much the host lacks of what the step sends, before compression.
	Bytes int64 `json:"bytes,omitempty"`
	// Diff is of the rendered and written files that the host has in another form.
	Diff string `json:"diff,omitempty"`
}

// Preview describes what a plan would change. It holds only readers, so it cannot write.
func (s *Session) Preview(ctx context.Context, p *Prepared) ([]Change, error) {
	steps := p.Changes()
	changes := make([]Change, len(steps))
	indexes := make([]int, len(steps))
	for i, step := range steps {
		changes[i], indexes[i] = Change{Host: step.Host, Title: step.Title}, i
	}
	return changes, fleet.Each(indexes, func(i int) error {
		if steps[i].Host == "" {
			return nil
		}
		return describe(ctx, s.Fleet.Reader(steps[i].Host), steps[i].Action, &changes[i])
	})
}

func describe(ctx context.Context, host *node.Reader, action plan.Action, change *Change) error {
	var files []node.File
	switch a := action.(type) {
	case plan.Sequence:
		for _, next := range a {
			if err := describe(ctx, host, next, change); err != nil {
				return err
			}
		}
	case plan.Send:
		missing, err := transfer.Missing(ctx, host, a.Dir, a.Files)
		if change.Bytes += missing; err != nil {
			return err
		}
		for _, file := range a.Files {
			if file.Data != nil && file.Path != plan.MetadataFile {
				files = append(files, node.File{Path: path.Join(a.Dir, file.Path), Data: file.Data})
			}
		}
	case plan.Write:
		files = a.Files
	}
	return diffFiles(ctx, host, files, change)
}

func diffFiles(ctx context.Context, host *node.Reader, files []node.File, change *Change) error {
	var paths []string
	for _, file := range files {
		if file.Link == "" && file.Path != plan.UndoPath {
			paths = append(paths, file.Path)
		}
	}
	if paths == nil {
		return nil
	}
	old, err := host.ReadFiles(ctx, paths...)
	for _, file := range files {
		if was, ok := old[file.Path]; ok && err == nil && string(was) != string(file.Data) && utf8.Valid(was) && utf8.Valid(file.Data) {
			var diff string
			diff, err = maskedDiff(file.Path, string(was), string(file.Data))
			change.Diff += diff
		}
	}
	return err
}

// maskedDiff is a unified diff of two texts, in which what looks like a secret is masked.
func maskedDiff(name, old, now string) (string, error) {
	diff, err := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{
		A: difflib.SplitLines(mask.Text(old)), B: difflib.SplitLines(mask.Text(now)), FromFile: name, ToFile: name, Context: 2,
	})
	if diff == "" {
		diff = "--- " + name + "\n+++ " + name + "\n (only a secret changes)\n"
	}
	return diff, err
}
