package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/contract"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// variant is the rootfs and patches as all hosts with the same role, architecture and variables get them.
type variant struct {
	env    map[string]string
	files  tree.Tree
	hooks  []hook
	rootfs state.Rootfs
}

// hook is a hook that has something to run.
type hook struct {
	name contract.Hook
	line string
}

// some returns the image for one architecture, for what all have in common.
func (i *Image) some() Content { return i.Content[slices.Min(slices.Collect(maps.Keys(i.Content)))] }

// Kind is the type of the image.
func (i *Image) Kind() contract.Type { return i.some().Type() }

func (p *planner) findRootfs() {
	for _, image := range p.Images {
		if err := image.some().Supported(); err != nil {
			p.refuse("", err.Error(), "")
		}
		if p.namesImage(image.Repository()) {
			for _, note := range image.some().Notes() {
				p.note("%s", note)
			}
		}
		if image.Kind() != contract.Rootfs {
			continue
		}
		if p.rootfs == nil {
			p.rootfs = image
		} else if image.some().KubeVersion() != p.rootfs.some().KubeVersion() {
			p.refuse("", fmt.Sprintf("%s and %s both bring Kubernetes", p.rootfs.Image.Ref, image.Image.Ref), "keep one of them")
		}
	}
	if p.rootfs == nil {
		p.refuse("", "no image brings Kubernetes", "put a rootfs image first, such as slipway/kubernetes:v1.34.3")
		return
	}
	for _, was := range p.State.Images {
		if was.Type == contract.Rootfs && was.Current != nil && !slices.ContainsFunc(p.Images, func(i *Image) bool { return i.Repository() == was.Repository }) {
			p.refuse("", fmt.Sprintf("the hosts were set up by %s, which another repository's image cannot take over", was.Current.Image.Ref),
				"tag the new image as "+was.Repository+" if it has the same hooks, or restore a backup onto reset hosts")
		}
	}
	if p.Spec.Site.PrivateRegistry != nil && !p.rootfs.some().Native() {
		p.refuse("", p.rootfs.Image.Ref+" always pulls through its own registry", "use slipway/kubernetes with privateRegistry")
	}
}

// renderHosts renders the rootfs and the patches for each host.
func (p *planner) renderHosts() {
	p.variants = map[string]*variant{}
	var registries []tree.Tree
	for _, image := range p.Images {
		registries = append(registries, p.registryOf(image))
	}
	p.registry = tree.Overlay(registries...)
	for _, m := range p.present() {
		key := string(encode([]any{m.master(), m.now.Arch, m.spec.Env}))
		if p.variants[key] == nil {
			p.variants[key] = p.renderVariant(m)
		}
		v := p.variants[key]
		m.env, m.files, m.hooks, m.now.Rootfs, m.now.Settings = v.env, v.files, v.hooks, v.rootfs, p.settings
		m.now.Marks = p.marks(m)
	}
}

func (p *planner) renderVariant(m *member) *variant {
	base := p.rootfs.Content[m.now.Arch]
	m.env = p.rootfsVariables(m.spec, m.now.Arch)
	v := &variant{env: m.env, hooks: p.hooksOf(m)}
	var layers []tree.Tree
	var own tree.Tree
	for _, image := range p.Images {
		content := image.Content[m.now.Arch]
		if image.Kind() == contract.Application {
			continue
		}
		env := m.env
		if image != p.rootfs {
			env = patchVariables(image, m)
		}
		files, err := content.Render(env)
		if err != nil {
			p.refuse("", err.Error(), "")
		}
		if layers = append(layers, files); image == p.rootfs {
			own = files
		}
	}
	authority := p.State.Secrets.RegistryAuthority.Cert
	if site := p.Spec.Site.PrivateRegistry; site != nil {
		authority = site.CA
	}
	if base.Native() && authority != "" {
		layers = append(layers, tree.Tree{tree.Inline("etc/registry-ca.crt", 0o644, []byte(authority))})
	} else {
		authority = ""
	}
	v.files = tree.Overlay(layers...).Without("registry")
	if base.Native() {
		own = v.files // its hooks can run again, and install what patches lay over it
	}
	if base.Native() && !m.master() {
		v.files, own = v.files.Without("master"), own.Without("master")
	}
	declared := append(slices.Collect(maps.Keys(base.Env)), "registryPassword")
	v.rootfs = state.Rootfs{
		ID: base.ID, Fixed: pick(m.env, fixedVariables()), Registry: m.master() && p.Spec.Site.PrivateRegistry == nil,
		Inputs: digestOf([]any{installed(own).Digest(), pick(m.env, declared), authority}),
	}
	return v
}

// installed is the part of a rootfs that its hooks act on: not kubeadm's settings, and not what patches bring along.
func installed(files tree.Tree) tree.Tree {
	var trees []tree.Tree
	for _, dir := range []string{"bin", "cni", "cri", "etc", "lib", "master", "scripts"} {
		trees = append(trees, where(files, func(f tree.File) bool { return strings.HasPrefix(f.Path, dir+"/") }))
	}
	return slices.Concat(trees...).Without(imageSettings)
}

func (p *planner) hookLine(name contract.Hook, arch string) string {
	images := make([]*contract.Image, len(p.Images))
	for i, image := range p.Images {
		images[i] = image.Content[arch].Image
	}
	return name.Line(images)
}

func (p *planner) hooksOf(m *member) []hook {
	var hooks []hook
	for _, name := range p.rootfs.some().InstallHooks() {
		line := p.hookLine(name, m.now.Arch)
		if line != "" && (name != contract.InitRegistry || m.master() && p.Spec.Site.PrivateRegistry == nil) {
			hooks = append(hooks, hook{name, line})
		}
	}
	return hooks
}

// kubeadmPath is the image's own kubeadm, which is there before any hook has run.
func (p *planner) kubeadmPath(m *member) string {
	if _, ok := m.files.Find("bin/kubeadm"); ok {
		return p.layout.Rootfs() + "/bin/kubeadm"
	}
	return cmp.Or(m.Facts.Programs["kubeadm"], "kubeadm")
}

// registryOf is an image's container images, for all its architectures.
func (p *planner) registryOf(image *Image) tree.Tree {
	if files, ok := p.registries[image]; ok {
		return files
	}
	var folders []tree.Tree
	for _, arch := range slices.Sorted(maps.Keys(image.Content)) {
		folders = append(folders, image.Content[arch].Static().Sub("registry"))
	}
	files, err := registry.Merge(folders...)
	if err != nil {
		p.refuse("", image.Image.Ref+": "+err.Error(), "build the image again")
	}
	p.registries[image] = files
	return files
}
