package plan

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/tree"
)

const (
	imageSettings = "etc/kubeadm.yml"
	auditPolicy   = "statics/audit-policy.yml"

	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	masterRole       = "node-role.kubernetes.io/master"
)

// configure works out kubeadm's settings, and refuses a change that Kubernetes cannot make.
func (p *planner) configure() {
	masters := p.presentMasters()
	if len(masters) == 0 {
		for _, m := range p.masters() {
			if m.Host != nil {
				p.refuse(m.address(), m.Err.Error(), "")
			}
		}
		p.refuse("", "no master can be reached", "start one, or check its address and login")
		return
	}
	first := masters[0]
	content := p.rootfs.Content[first.now.Arch]
	files, err := content.Render(p.rootfsVariables(first.spec, first.now.Arch))
	if err != nil {
		p.refuse("", err.Error(), "")
		return
	}
	p.options = kubeadm.Options{Version: content.KubeVersion(), ClusterName: p.Spec.Name, User: p.Spec.Kubeadm, ExtraSANs: p.Added.Names}
	if p.options.Image, err = documentsIn(files); err != nil {
		p.refuse("", fmt.Sprintf("%s of %s: %v", imageSettings, p.rootfs.Image.Ref, err), "")
		return
	}
	if p.State.Inherited != nil {
		p.options.Image = *p.State.Inherited
	}
	_, p.options.AuditPolicy = files.Find(auditPolicy)
	// Only the families count, and the settings must not change with the masters.
	for _, address := range first.now.NodeAddresses {
		p.options.MasterAddresses = append(p.options.MasterAddresses, netip.PrefixFrom(address, 0).Masked().Addr())
	}
	p.options.ConntrackReadOnly = p.State.Settings[p.State.Published].ConntrackReadOnly ||
		slices.ContainsFunc(p.present(), func(m *member) bool { return !m.Facts.ConntrackWritable })
	p.settings = digestOf(p.options)
	if p.config, err = kubeadm.New(p.options); err != nil {
		p.refuse("", err.Error(), "")
		return
	}
	if p.State.Founded() {
		p.changesSince(p.State.Published)
	}
	if p.State.Spec.Name != "" && len(p.State.Hosts) > 0 && LayoutOf(&p.State.Spec) != p.layout {
		p.refuse("", "the hosts' data folder cannot change", "set dataDir back to what it was")
	}
	p.chooseLeader()
}

func documentsIn(files tree.Tree) (kubeadm.Documents, error) {
	file, ok := files.Find(imageSettings)
	if !ok {
		return kubeadm.Documents{}, nil
	}
	data, err := file.Read()
	if err != nil {
		return kubeadm.Documents{}, err
	}
	return kubeadm.ParseDocuments(data)
}

// changesSince compares the wanted settings with earlier ones.
func (p *planner) changesSince(settings tree.Digest) kubeadm.Changes {
	if settings == p.settings {
		return kubeadm.Changes{}
	}
	var changes kubeadm.Changes
	old, err := kubeadm.New(p.State.Settings[settings])
	if err == nil {
		changes, err = kubeadm.Compare(old, p.config)
	}
	if err != nil {
		p.refuse("", err.Error(), "")
	}
	return changes
}

// marks are the labels and taints that a node should have.
func (p *planner) marks(m *member) kube.Marks {
	marks := kube.Marks{Labels: m.spec.Labels, Taints: slices.Concat(p.config.WorkerTaints(), m.spec.Taints)}
	if !m.master() {
		return marks
	}
	marks.Labels = map[string]string{controlPlaneRole: "", "node.kubernetes.io/exclude-from-external-load-balancers": ""}
	maps.Copy(marks.Labels, m.spec.Labels)
	taints := p.config.MasterTaints()
	// A master that began alone goes on running applications when others come.
	began := m.was.Settings != ""
	if alone := began && !slices.ContainsFunc(m.was.Marks.Taints, isRoleTaint) || !began && len(p.Spec.Hosts) == 1; alone {
		options := p.options
		options.SingleNode = true
		if config, err := kubeadm.New(options); err == nil {
			taints = config.MasterTaints()
		}
	}
	marks.Taints = slices.Concat(taints, m.spec.Taints)
	return marks
}

func isRoleTaint(t kubeadm.Taint) bool { return t.Key == controlPlaneRole || t.Key == masterRole }

func (p *planner) configureFor(m *member, kind ConfigKind, path string) Configure {
	return Configure{Path: path, Kind: kind, Config: p.config, Node: kubeadm.Node{
		Name: m.now.NodeName, Addresses: m.now.NodeAddresses, Taints: m.spec.Taints, Labels: m.spec.Labels,
	}}
}
