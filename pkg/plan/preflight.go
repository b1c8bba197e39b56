package plan

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway/pkg/clusterfile"
	"slipway/pkg/etcd"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/state"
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
		Disks:    []string{node.Dir, string(LayoutOf(spec))},
		Programs: []string{"bash", "kubeadm", "kubelet", "containerd"},
		Units:    slices.Concat(runtimeUnits(), timeUnits(), []string{proxyUnit, renewTimer, "firewalld", "ufw"}),
		Files:    append(runtimeFiles(), manifestPath(lvscare), "/var/lib/etcd/member", zoneFile(spec.Site.TimeZone)),
	}
	for _, component := range ControlPlane() {
		query.Files = append(query.Files, manifestPath(component))
	}
	query.Files = append(query.Files, chronyConfigs()...)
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

// preflight finds, on all hosts, everything that would stop the install later.
func (p *planner) preflight() {
	p.checkDistinct()
	p.checkQuorum()
	for _, m := range p.present() {
		p.checkSite(m)
		if claim := m.Facts.Claim; claim != nil && claim.UID != p.State.UID {
			p.refuse(m.address(), "it belongs to another cluster, named "+claim.Cluster,
				fmt.Sprintf("if that cluster is no longer wanted: slipway reset --cluster %s --nodes %s", claim.Cluster, m.address()))
		} else if m.joining() {
			p.checkSystem(m)
			p.checkRoom(m)
			p.checkRanges(m)
			p.planLinks(m)
			if claim == nil {
				p.checkUnused(m)
			}
		}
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
		distinct(m, "node address", m.ip().String(), "set nodeAddress to a subnet or an interface of its own")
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

// checkRoom counts each file twice, for its installed copy, and container images three times, for their unpacked layers.
func (p *planner) checkRoom(m *member) {
	needed := 2 * m.files.Size()
	if m.master() {
		needed += p.registry.Size() + 3*p.registryOf(p.rootfs).Size()
	}
	if m.Facts.Placed[p.layout.Rootfs()] != "" {
		return
	}
	for _, dir := range slices.Sorted(maps.Keys(m.Facts.Disks)) {
		if disk := m.Facts.Disks[dir]; disk.Free < needed {
			p.refuse(m.address(), fmt.Sprintf("%s has %s free, and the install needs %s", dir, units.HumanSize(float64(disk.Free)), units.HumanSize(float64(needed))),
				"free some space, or mount a larger disk there")
			return
		}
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
	ports := []int{kubeletPort, 10248, p.config.APIPort()}
	if p.Spec.Site.PrivateRegistry == nil {
		ports = append(ports, registryPort(m))
	}
	if m.master() {
		if ports = append(ports, 10257, 10259); p.config.ExternalEtcd() == nil {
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
func (p *planner) planLinks(m *member) {
	for _, master := range p.presentMasters() {
		closed := master.joining() && (master.Facts.Units["firewalld"].Active || master.Facts.Units["ufw"].Active)
		if master != m && !closed {
			p.Links = append(p.Links, Link{m.address(), master.address(), p.apiAddress(master)})
		}
	}
}
