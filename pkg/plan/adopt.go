package plan

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/kube"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// AdoptedSpec is the spec of a cluster that sealos made. Its images are those that were installed
// last: sealos's own list also has those that an upgrade has replaced.
func AdoptedSpec(saved *clusterfile.Saved) *clusterfile.Cluster {
	spec := *saved.Cluster
	spec.Images = nil
	for _, mount := range saved.Mounts {
		image := clusterfile.Image{Ref: mount.ImageName}
		if i := slices.IndexFunc(spec.Images, func(i clusterfile.Image) bool { return contract.Repository(i.Ref) == contract.Repository(image.Ref) }); i >= 0 {
			spec.Images[i] = image
		} else if contract.Type(mount.Type) == contract.Rootfs {
			spec.Images = slices.Insert(spec.Images, 0, image)
		} else {
			spec.Images = append(spec.Images, image)
		}
	}
	return &spec
}

// Adopt returns the state that Slipway would have left, had it done what sealos did, so that a plan
// made from it has only what sealos leaves undone. In has the AdoptedSpec, whose images are given
// back their variables, and a state with the cluster's secrets and inherited settings.
func Adopt(in Input, mounts []clusterfile.Mount) (*state.State, error) {
	adopted, err := in.State.Clone()
	if err != nil {
		return nil, err
	}
	in.Options = Options{Whole: true}
	p := &planner{Input: in, layout: LayoutOf(in.Spec), registries: map[*Image]tree.Tree{}}
	for _, decide := range []func(){func() { p.matchMounts(mounts) }, p.findRootfs, p.matchHosts, p.configure, p.renderHosts, p.checkAdoptable} {
		if decide(); len(p.problems) > 0 {
			return nil, p.problems
		}
	}
	p.accept()
	for _, m := range p.masters() {
		p.keepShared(m)
	}
	p.runImages()
	for _, step := range p.Steps {
		if step.Record != nil {
			step.Record(adopted)
		}
	}
	adopted.Published, adopted.Founders = p.settings, ""
	for _, m := range p.members {
		host := adopted.Host(m.now.MachineID)
		host.Adopting, host.Joined, host.Founder, host.Stale = true, true, false, false
		host.Rootfs, host.Settings = m.now.Rootfs, p.settings
		host.Rootfs.Registry = servesRegistry(m)
		// A master that runs applications goes on doing so.
		m.was.Settings, m.was.Marks = p.settings, p.Cluster.Nodes[m.now.NodeName].Marks
		host.Marks = p.marks(m)
		p.adoptTools(adopted, m)
	}
	return adopted, p.problems.err()
}

// matchMounts refuses a rootfs whose tag has moved to other hooks, and finds what -e gave each image.
func (p *planner) matchMounts(mounts []clusterfile.Mount) {
	for i, image := range p.Images {
		var mount clusterfile.Mount
		for _, candidate := range mounts {
			if candidate.ImageName == image.Image.Ref {
				mount = candidate
			}
		}
		content := image.some()
		for _, label := range []contract.Hook{contract.Init, contract.Clean, contract.InitRegistry, contract.CleanRegistry} {
			if was, now := mount.Labels[string(label)], content.Labels[string(label)]; was != now {
				p.refuse("", fmt.Sprintf("the cluster was made by a %s whose hook %s is %q, and this one's is %q", image.Image.Ref, label, was, now),
					"load the image that sealos used, or name its store with --root")
			}
		}
		given := maps.Clone(mount.Env)
		maps.DeleteFunc(given, func(name, value string) bool {
			own, has := content.Env[name]
			_, overruled := p.Spec.Env[name] // under sealos spec.env wins over -e
			return has && own == value || overruled || name == "PATH" || strings.HasPrefix(name, "SEALOS_SYS_")
		})
		if len(given) > 0 {
			image.Image.Env, p.Spec.Images[i].Env = given, given
		}
	}
}

func servesRegistry(m *member) bool { return slices.Contains(m.Facts.ListeningPorts, registryPort(m)) }

func (p *planner) checkAdoptable() {
	p.checkDistinct()
	strangers := maps.Clone(p.Cluster.Nodes)
	for _, m := range p.members {
		refuse := func(cause, mend string) { p.refuse(m.address(), cause, mend) }
		node, joined := p.Cluster.Nodes[m.now.NodeName]
		delete(strangers, m.now.NodeName)
		switch claim := m.Facts.Claim; {
		case claim != nil && claim.UID != p.State.UID:
			refuse("it belongs to Slipway's cluster "+claim.Cluster, "take it out of sealos's Clusterfile")
		case !joined || len(m.Facts.ClusterSigns) == 0:
			refuse("it is not the cluster's node "+m.now.NodeName, "take it out of sealos's Clusterfile, or give it a nodeName there")
		case !sameRelease(node, p.options.Version):
			refuse(fmt.Sprintf("it runs Kubernetes %s, and %s brings %s", node.Version, p.rootfs.Image.Ref, p.options.Version), "finish the upgrade with sealos first")
		case !m.master() && claim == nil && servesRegistry(m):
			refuse(fmt.Sprintf("port %d is in use, where Slipway's proxy would lead to the masters' registries", registryPort(m)), "stop what listens there")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(strangers)) {
		p.refuse("", "the node "+name+" is not in sealos's Clusterfile, and would be left with a stale list of masters", "add its address there, or delete the node")
	}
}

func sameRelease(node kube.Node, release string) bool {
	running, err := version.ParseGeneric(node.Version)
	return err == nil && running.EqualTo(version.MustParseGeneric(release)) // configure has parsed it
}

// ToolPaths are where an application's commands may have copied its files as programs.
func ToolPaths(images []*Image) []string {
	var paths []string
	for _, image := range images {
		paths = slices.AppendSeq(paths, maps.Keys(shippedTools(image.some())))
	}
	return paths
}

func shippedTools(content Content) map[string]tree.Digest {
	tools := map[string]tree.Digest{}
	for _, file := range content.Files.Without("registry").Without("charts").Without("manifests") {
		if content.Type() == contract.Application && file.Mode.IsRegular() {
			tools[path.Join("/usr/bin", path.Base(file.Path))] = file.Digest
			tools[path.Join("/usr/local/bin", path.Base(file.Path))] = file.Digest
		}
	}
	return tools
}

// adoptTools records the programs on a master that are files of an application, for all masters to get.
func (p *planner) adoptTools(adopted *state.State, m *member) {
	for _, image := range p.Images {
		record, shipped := adopted.Image(image.Repository()), shippedTools(image.Content[m.now.Arch])
		for _, file := range slices.Sorted(maps.Keys(shipped)) {
			known := slices.ContainsFunc(record.Tools, func(t state.Tool) bool { return t.Path == file })
			if m.master() && !known && m.Facts.Files[file] == shipped[file] {
				record.Tools = append(record.Tools, state.Tool{Path: file, Digest: shipped[file]})
			}
		}
	}
}
