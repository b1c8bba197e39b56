package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/docker/go-units"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/graph"
	"slipway/pkg/node"
)

const (
	// storeDir is where the helper keeps what it is sent. Placed files on the same disk are links to that.
	storeDir   = node.Dir + "/blobs"
	programDir = "/usr/bin"
)

// runtimeDir is where the container runtime's data goes, unless an image or a host has its own idea.
func runtimeDir(spec *clusterfile.Cluster) string {
	return cmp.Or(spec.Env["criData"], path.Join(cmp.Or(spec.Site.DataDir, "/var/lib"), "containerd"))
}

// moveStore puts a new host's store into the site's data folder, and returns the step after which files may be sent.
func (p *planner) moveStore(m *member) graph.ID {
	if _, exists := m.Facts.Files[storeDir]; exists || p.Spec.Site.DataDir == "" {
		return m.claimed
	}
	dir := string(p.layout) + "/blobs"
	// A folder that is made for a file is noted, and goes with it at a reset.
	return p.add(m.address(), "store", "keep files in "+p.Spec.Site.DataDir, Sequence{
		Write{Files: []node.File{{Path: dir + "/.keep"}}}, run("chmod", "700", dir), Write{Files: []node.File{{Path: storeDir, Link: dir}}},
	}, m.claimed).ID
}

// demand is how much an install writes to a folder.
type demand struct {
	dir  string
	size int64
}

func (p *planner) demands(m *member) []demand {
	var files, images int64
	for _, image := range p.Images {
		all := image.Content[m.now.Arch].Files
		if image.Kind() != contract.Application {
			files += all.Size() - all.Sub("registry").Size()
		}
		images += p.registryOf(image).Size()
	}
	// The runtime keeps Kubernetes's images both packed and unpacked, and a worker runs about a third of them.
	sent, pulled := files, p.registryOf(p.rootfs).Size()
	if m.master() {
		pulled *= 3
		if p.Spec.Site.PrivateRegistry == nil {
			sent += images
		}
	}
	store, layout := storeDir, string(p.layout)
	if p.Spec.Site.DataDir != "" {
		store = layout
	}
	demands := []demand{{store, sent}, {programDir, files}, {runtimeDir(p.Spec), pulled}}
	if len(p.Spec.Hosts) > 1 {
		// A host keeps a compressed copy of what it may pass on to others, until the run ends.
		demands = append(demands, demand{store, sent / 2})
	}
	if m.Facts.Disks[store].Device != m.Facts.Disks[layout].Device {
		demands = append(demands, demand{layout, sent})
	}
	return demands
}

// checkRoom adds up what the install writes to each of a host's disks.
func (p *planner) checkRoom(m *member) {
	if m.Facts.Placed[p.layout.Rootfs()] != "" {
		return
	}
	var totals []demand
	for _, d := range p.demands(m) {
		disk, seen := m.Facts.Disks[d.dir]
		if i := slices.IndexFunc(totals, func(total demand) bool { return m.Facts.Disks[total.dir].Device == disk.Device }); seen && i >= 0 {
			totals[i].size += d.size
		} else if seen {
			totals = append(totals, d)
		}
	}
	for _, total := range totals {
		if free := m.Facts.Disks[total.dir].Free; free < total.size {
			p.refuse(m.address(), fmt.Sprintf("the disk of %s has %s free, and the install needs %s", total.dir, units.HumanSizeWithPrecision(float64(free), 3), units.HumanSizeWithPrecision(float64(total.size), 3)),
				"free some space, or set site.dataDir to a folder on a larger disk")
		}
	}
	if disk := m.Facts.Disks[runtimeDir(p.Spec)]; disk.Free < disk.Total/10 {
		p.note("on some hosts less than a tenth of the disk of %s is free, at which the kubelet by default evicts pods", runtimeDir(p.Spec))
	}
}
