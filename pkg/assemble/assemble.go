package assemble

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"go.podman.io/image/v5/types"
	"golang.org/x/sync/errgroup"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/image"
	"slipway/pkg/tree"
)

// Assembler fetches what manifests name.
type Assembler struct {
	// Cache is a folder, usually home.Dir.Cache(CacheKind).
	Cache    string
	Lock     *Lock
	Progress io.Writer
	// HTTP and System are for downloads and registries. Nil means the user's own settings.
	HTTP   *http.Client
	System *types.SystemContext

	compiling, printing sync.Mutex
}

// Assembly is an image whose parts are all in the cache.
type Assembly struct {
	Image, Arch string
	Components  []image.Component
	// Labels and Env are to be set on top of those of the Kubefile.
	Labels, Env map[string]string

	cache      string
	files      tree.Tree
	layers     map[string]tree.Tree
	containers map[string]Container
}

func (a *Assembler) say(format string, args ...any) {
	a.printing.Lock()
	defer a.printing.Unlock()
	_, _ = fmt.Fprintf(cmp.Or(a.Progress, io.Discard), format+"\n", args...)
}

// Fetch brings a manifest's components into the cache, checks them against the lock, and adds new ones to it.
func (a *Assembler) Fetch(ctx context.Context, m *Manifest) (*Assembly, error) {
	names := m.usedSources()
	parts := make([]part, len(names))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, name := range names {
		if m.Sources[name].Folder != "" {
			parts[i].Files = m.folders[name]
			continue
		}
		group.Go(func() (err error) {
			if parts[i], err = a.fetch(groupCtx, request{name, m.Pins[name], m.arch, m.Sources[name]}); err != nil {
				return fmt.Errorf("%s %s: %w", name, m.Pins[name], err)
			}
			return nil
		})
	}
	if err := errors.Join(group.Wait(), a.Lock.save()); err != nil {
		return nil, err
	}

	assembly := &Assembly{Image: m.Image, Arch: m.arch, Env: m.Env, cache: a.Cache, containers: m.Containers}
	sources := map[string]tree.Tree{}
	var pulled []string
	for i, name := range names {
		sources[name] = parts[i].Files
		assembly.Components = append(assembly.Components, parts[i].Components...)
		if len(m.Sources[name].Pull) > 0 {
			pulled = append(pulled, name+":"+registry.Folder+"/*")
		}
	}
	slices.SortStableFunc(assembly.Components, func(a, b image.Component) int { return cmp.Compare(a.Name, b.Name) })
	assembly.Components = slices.Compact(assembly.Components)

	top := m.Contents
	top.Files = merged(top.Files, map[string][]string{registry.Folder + "/": slices.Concat(top.Files[registry.Folder+"/"], pulled)})
	var err error
	if assembly.files, err = top.gather(ctx, sources); err != nil {
		return nil, err
	}
	assembly.layers = map[string]tree.Tree{}
	for _, name := range m.usedLayers() {
		if assembly.layers[name], err = m.Layers[name].gather(ctx, sources); err != nil {
			return nil, fmt.Errorf("layer %s: %w", name, err)
		}
	}
	components, err := json.Marshal(assembly.Components)
	assembly.Labels = merged(m.Labels, map[string]string{image.ComponentsLabel: string(components)})
	return assembly, err
}
