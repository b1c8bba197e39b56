package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/etcd"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

const (
	// maxSkew is far less than the five minutes by which Kubernetes backdates a certificate.
	maxSkew = 30 * time.Second
	// The least that kubeadm accepts for a master.
	masterCPUs   = 2
	masterMemory = 1700 << 20
	kubeletPort  = 10250
)

// Query is what the planner must be told of a host.
func Query(spec *clusterfile.Cluster, s *state.State) node.Query {
	query := node.Query{
		Disks:    []string{storeDir, string(LayoutOf(spec)), programDir, runtimeDir(spec)},
		Programs: []string{"bash", "kubeadm", "kubelet", "containerd", "ip"},
		Units:    slices.Concat(runtimeUnits(), timeUnits(), []string{proxyUnit, renewTimer, "firewalld", "ufw"}),
		Files:    append(runtimeFiles(), "/var/lib/etcd/member", storeDir, zoneFile(spec.Site.TimeZone)),
	}
	for _, component := range ControlPlane() {
		query.Files = append(query.Files, manifestPath(component))
	}
	query.Files = append(query.Files, chronyConfigs()...)
	query.Files = append(query.Files, cmp.Or(spec.Kubeadm.AuditPolicyFile(), kubeadm.AuditPolicyPath))
	for _, options := range s.Settings {
		if config, err := kubeadm.New(options); err == nil && config.EtcdDataDir() != "" {
			query.Files = append(query.Files, config.EtcdDataDir()+"/member")
		}
	}
	paths := map[string]bool{}
	for _, host := range s.Hosts {
		for _, set := range host.Files {
			for _, path := range set.Paths {
				paths[path] = true
			}
		}
	}
	for _, image := range s.Images {
		for _, tool := range image.Tools {
			paths[tool.Path] = true
		}
	}
	if dir := spec.Env["criData"]; dir != "" {
		paths[dir] = true
	}
	query.Files = append(query.Files, slices.Sorted(maps.Keys(paths))...)
	return query
}

// Link is a connection that a host must be able to open.
type Link struct {
	// From and To are hosts; Address is where To listens.
	From, To string
	Address  netip.AddrPort
}

// examine works out all that steps follow from. It goes on past a problem for as long as it can,
// so that one report has them all.
func (p *planner) examine() {
	if p.findRootfs(); len(p.problems) > 0 {
		return
	}
	p.matchHosts()
	if masters := p.presentMasters(); len(p.problems) == 0 || len(masters) > 0 && len(where(masters, (*member).addressed)) == len(masters) {
		p.configure()
	}
	if p.config != nil {
		p.renderHosts()
	}
	p.preflight()
}

// addressed is false for a host whose node address could not be chosen.
func (m *member) addressed() bool { return len(m.now.NodeAddresses) > 0 }

// preflight finds, on all hosts, everything that would stop the install later. Without kubeadm's
// settings it leaves out only the checks that need them.
func (p *planner) preflight() {
	p.checkDistinct()
	if p.leader != nil {
		p.checkQuorum()
	}
	masters := p.presentMasters()
	for _, m := range p.present() {
		if p.config == nil {
			m.env = p.rootfsVariables(m.spec, m.now.Arch)
		}
		p.checkSite(m)
		p.checkArchitecture(m)
		p.checkAuditPolicy(m)
		if claim := m.Facts.Claim; claim != nil && claim.UID != p.State.UID {
			p.refuse(m.address(), "it belongs to another cluster, named "+claim.Cluster,
				fmt.Sprintf("if that cluster is no longer wanted: slipway reset --cluster %s --nodes %s", claim.Cluster, m.address()))
		} else if m.joining() {
			p.checkSystem(m)
			p.checkRoom(m)
			if claim == nil {
				p.checkUnused(m)
				p.checkPorts(m)
			}
			if p.config != nil && m.addressed() {
				p.checkRanges(m)
				p.planLinks(m, masters)
			}
		}
	}
}

func (p *planner) checkArchitecture(m *member) {
	for _, image := range p.Images {
		switch arch := image.Content[m.now.Arch].Arch; {
		case arch == m.now.Arch:
		case image.Kind() == contract.Rootfs:
			p.refuse(m.address(), fmt.Sprintf("it is %s, and %s is only for %s", m.now.Arch, image.Image.Ref, arch), "use a manifest list that has both")
		case image.Kind() == contract.Patch:
			p.note("%s was built for %s, and also goes to %s hosts", image.Image.Ref, arch, m.now.Arch)
		}
	}
}

// checkAuditPolicy looks for the file without which a master's API server would not start. Only
// under /etc/kubernetes is a path in that pod known to be the same on the host.
func (p *planner) checkAuditPolicy(m *member) {
	if p.config == nil || !m.master() {
		return
	}
	policy := p.config.AuditPolicyFile()
	_, exists := m.Facts.Files[policy]
	// Slipway writes the image's own, and a published image's hooks may install any file that it has.
	shipped := policy == kubeadm.AuditPolicyPath && p.options.AuditPolicy ||
		!p.rootfs.some().Native() && slices.ContainsFunc(m.files, func(f tree.File) bool { return path.Base(f.Path) == path.Base(policy) })
	if !exists && !shipped && (m.joining() || m.was.Settings != m.now.Settings) && strings.HasPrefix(policy, KubernetesDir+"/") {
		p.refuse(m.address(), "it lacks the audit policy "+policy+", without which its API server cannot start",
			"put the file there, or drop audit-policy-file and give the policy as a Config for "+auditPolicy)
	}
}

func (p *planner) checkDistinct() {
	owners := map[string]string{}
	distinct := func(m *member, what, value, mend string) {
		if other, ok := owners[what+value]; ok {
			p.refuse(m.address(), fmt.Sprintf("it has the same %s as %s (%s)", what, other, value), mend)
		}
		owners[what+value] = m.address()
	}
	for _, m := range p.members {
		distinct(m, "machine id", m.now.MachineID, "on a clone, empty /etc/machine-id and run systemd-machine-id-setup")
		distinct(m, "name", m.now.NodeName, "set its host name, or nodeName in the Clusterfile")
		if m.addressed() {
			distinct(m, "node address", m.ip().String(), "set nodeAddress to a subnet or an interface of its own")
		}
	}
	for _, l := range p.leaving {
		if other, ok := owners["name"+l.was.NodeName]; ok && l.Host != nil {
			p.refuse(other, fmt.Sprintf("it has the same name as %s, which is still a node", l.was.Address), "delete that host first")
		}
	}
}

func (p *planner) checkSystem(m *member) {
	facts := m.Facts
	refuse := func(cause, mend string) { p.refuse(m.address(), cause, mend) }
	if !facts.Systemd {
		refuse("it does not run systemd", "use a distribution that does")
	}
	if facts.MachineID == "" {
		refuse("it has no machine id", "run systemd-machine-id-setup")
	}
	if facts.Programs["bash"] == "" {
		refuse("it has no bash, which images' hooks need", "install bash")
	}
	if len(validation.IsDNS1123Subdomain(m.now.NodeName)) > 0 {
		refuse(fmt.Sprintf("%q cannot be a node's name", m.now.NodeName), "set a host name, or nodeName, of lower-case letters, digits, dots and dashes")
	}
	for _, feature := range slices.Sorted(maps.Keys(facts.Features)) {
		if !facts.Features[feature] {
			refuse("its kernel lacks "+feature, "install the running kernel's modules, or reboot into the installed one")
		}
	}
	for _, controller := range []string{"cpu", "cpuset", "memory", "pids"} {
		if !slices.Contains(facts.Controllers, controller) {
			refuse("the cgroup controller "+controller+" is off", "boot with cgroup_enable="+controller)
		}
	}
	if facts.Skew.Abs() > maxSkew {
		refuse(fmt.Sprintf("its clock is %s away from this machine's", facts.Skew.Abs().Round(time.Second)), "set both clocks, or start their time service")
	}
	if m.master() && (facts.CPUs < masterCPUs || facts.Memory < masterMemory) {
		refuse(fmt.Sprintf("it has %d CPUs and %s of memory", facts.CPUs, units.BytesSize(float64(facts.Memory))), "give a master 2 CPUs and 2 GiB")
	}
	if facts.Swap > 0 {
		p.note("swap is in use on some hosts, and the image's hooks turn it off")
	}
	if registryPort(m) == 0 {
		refuse(fmt.Sprintf("registryPort is %q", m.env["registryPort"]), "set it to a port's number")
	}
}

func (p *planner) checkRanges(m *member) {
	for _, subnet := range slices.Concat(p.config.PodSubnets(), p.config.ServiceSubnets()) {
		for _, address := range m.now.NodeAddresses {
			if subnet.Contains(address) {
				p.refuse(m.address(), fmt.Sprintf("its address %s lies in the cluster's own range %s", address, subnet),
					"set networking.podSubnet and serviceSubnet in a ClusterConfiguration to unused ranges")
			}
		}
	}
	if len(p.unrouted(m)) > 0 && m.Facts.Programs["ip"] == "" {
		p.refuse(m.address(), "it has no default route, and no ip with which to add one for Services", "install iproute2, or add a default route")
	}
	if len(m.now.NodeAddresses) != len(p.config.Families()) {
		p.refuse(m.address(), fmt.Sprintf("it has the node addresses %v, and the cluster uses %v", m.now.NodeAddresses, p.config.Families()), "set nodeAddress")
	}
}

// checkUnused refuses a host that already runs what the install would replace.
func (p *planner) checkUnused(m *member) {
	if signs := m.Facts.ClusterSigns; len(signs) > 0 {
		p.refuse(m.address(), "it is, or was, a Kubernetes node: it has "+strings.Join(signs, ", "), "take a sealos cluster over with slipway adopt; otherwise clear it with the tool that set it up")
	}
	if signs := m.Facts.RuntimeSigns; len(signs) > 0 {
		p.refuse(m.address(), "it already has a container runtime: "+strings.Join(signs, ", "), "remove that runtime and its data, or use another host")
	}
	if _, exists := m.Facts.Files[m.env["criData"]]; exists && !p.rootfs.some().Native() {
		p.refuse(m.address(), "the image's clean hook would delete all of "+m.env["criData"], "set criData to a folder that does not exist yet")
	}
}

func (p *planner) checkPorts(m *member) {
	ports := []int{kubeletPort, 10248}
	if p.Spec.Site.PrivateRegistry == nil {
		ports = append(ports, registryPort(m))
	}
	if m.master() {
		ports = append(ports, 10257, 10259)
	}
	if p.config != nil {
		if ports = append(ports, p.config.APIPort()); m.master() && p.config.ExternalEtcd() == nil {
			ports = append(ports, etcd.ClientPort, etcd.PeerPort)
		}
	}
	for _, port := range ports {
		if slices.Contains(m.Facts.ListeningPorts, port) {
			p.refuse(m.address(), fmt.Sprintf("port %d is in use", port), fmt.Sprintf("stop what ss -ltnp 'sport = :%d' shows", port))
		}
	}
}

// planLinks asks that a new host reach each master, unless the hooks have yet to open that master's firewall.
func (p *planner) planLinks(m *member, masters []*member) {
	for _, master := range masters {
		closed := master.joining() && (master.Facts.Units["firewalld"].Active || master.Facts.Units["ufw"].Active)
		if master != m && !closed {
			p.Links = append(p.Links, Link{m.address(), master.address(), p.apiAddress(master)})
		}
	}
}
