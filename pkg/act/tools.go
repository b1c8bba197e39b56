package act

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"slipway/pkg/node"
	"slipway/pkg/plan"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// programs lists the files in the folders where applications put their tools.
func (d doing) programs(ctx context.Context) (string, error) {
	var list strings.Builder
	err := d.host.Run(ctx, node.Command{Argv: []string{"find", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "-maxdepth", "1", "-type", "f"}}, &list, nil)
	if errors.As(err, new(*node.ExitError)) {
		err = nil // a host need not have all of them
	}
	return list.String(), err
}

// listTools keeps the list of an attempt's first try, since a later one would include what that try installed.
func (d doing) listTools(ctx context.Context, a plan.ListTools) error {
	if old, err := d.host.ReadFile(ctx, a.Path); err == nil && strings.HasPrefix(string(old), a.Key+"\n") {
		return nil
	}
	list, err := d.programs(ctx)
	if err == nil {
		_, err = d.host.WriteFiles(ctx, node.File{Path: a.Path, Data: []byte(a.Key + "\n" + list)})
	}
	return err
}

// newTools adds to known the programs that have appeared since listTools, and those that are now a file of the image.
func (d doing) newTools(ctx context.Context, a plan.Inventory, known []state.Tool) ([]state.Tool, error) {
	listed, err := d.host.ReadFiles(ctx, a.ToolList)
	if err != nil || listed[a.ToolList] == nil {
		return known, err
	}
	now, err := d.programs(ctx)
	if err != nil {
		return nil, err
	}
	before, shipped := map[string]bool{}, map[string]tree.Digest{}
	for _, file := range strings.Split(string(listed[a.ToolList]), "\n") {
		before[file] = true
	}
	for _, file := range a.Files {
		shipped[path.Base(file.Path)] = file.Digest
	}
	ours := func(file string) bool {
		return !before[file] || slices.ContainsFunc(known, func(t state.Tool) bool { return t.Path == file })
	}
	candidates := slices.DeleteFunc(strings.Split(now, "\n"), func(file string) bool {
		return file == "" || file == plan.HelperPath || !ours(file) && shipped[path.Base(file)] == ""
	})
	if len(candidates) == 0 {
		return nil, nil
	}
	facts, err := d.host.Facts(ctx, node.Query{Files: candidates})
	if err != nil {
		return nil, err
	}
	var tools []state.Tool
	for _, file := range slices.Sorted(slices.Values(candidates)) {
		if digest := facts.Files[file]; digest != "" && (ours(file) || digest == shipped[path.Base(file)]) {
			tools = append(tools, state.Tool{Path: file, Digest: digest})
			// Of two applications that bring one program, the later has the say.
			d.Keeper.Update(func(s *state.State) {
				for _, image := range s.Images {
					image.Tools = slices.DeleteFunc(slices.Clone(image.Tools), func(t state.Tool) bool { return t.Path == file })
				}
			})
		}
	}
	return tools, nil
}

func (d doing) copyTools(ctx context.Context, a plan.CopyTools) error {
	for _, tool := range d.image(a.Repository).Tools {
		if has, err := hasTool(ctx, d.host.Reader, tool); err != nil {
			return err
		} else if has {
			continue
		}
		if err := d.host.Preserve(ctx, tool.Path); err != nil {
			return err
		}
		if err := d.copyTool(ctx, tool, a.Files); err != nil {
			return fmt.Errorf("copying %s: %w", tool.Path, err)
		}
	}
	return nil
}

func hasTool(ctx context.Context, host *node.Reader, tool state.Tool) (bool, error) {
	facts, err := host.Facts(ctx, node.Query{Files: []string{tool.Path}})
	return err == nil && facts.Files[tool.Path] == tool.Digest, err
}

// copyTool stages the program and then installs it, since the file that it replaces may be running.
func (d doing) copyTool(ctx context.Context, tool state.Tool, files tree.Tree) error {
	staging := node.Dir + "/cluster/tool-" + string(tool.Digest)
	name := path.Base(tool.Path)
	holds := func(host string) bool {
		has, err := hasTool(ctx, d.Fleet.Reader(host), tool)
		return err == nil && has
	}
	var staged tree.Tree
	if i := slices.IndexFunc(files, func(f tree.File) bool { return f.Digest == tool.Digest }); i >= 0 {
		staged = tree.Tree{files[i]}
		staged[0].Path = name
	}
	if err := d.send(ctx, plan.Send{Dir: staging, Files: staged}); err != nil {
		return err
	}
	if staged == nil {
		i := slices.IndexFunc(d.others(), holds)
		if i < 0 {
			d.Reporter.Note(fmt.Sprintf("no master that is up has %s: run its application again with --force", tool.Path))
			return d.host.RemoveDir(ctx, staging)
		}
		source := d.Fleet.Reader(d.others()[i])
		if err := d.host.CopyIn(ctx, staging+"/", func(w io.Writer) error { return source.CopyOut(ctx, tool.Path, w) }); err != nil {
			return err
		}
	}
	if err := d.command(ctx, "install", "-m", "0755", "--", path.Join(staging, name), tool.Path); err != nil {
		return err
	}
	return d.host.RemoveDir(ctx, staging)
}
