package kubeadm

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

const (
	oldestMinor    = 15 // the first to read v1beta2
	defaultAPIPort = 6443
)

// Config is a cluster's whole configuration: defaults, the image's documents, the user's, and
// what must be so, later ones winning. It holds nothing that differs from node to node.
type Config struct {
	version    *version.Version
	documents  Documents
	singleNode bool
}

// New works out a cluster's configuration.
func New(o Options) (*Config, error) {
	parsed, err := parseVersion(o.Version)
	if err != nil {
		return nil, err
	}
	c := &Config{version: parsed, singleNode: o.SingleNode}
	base := defaults(o)
	for _, kind := range Kinds() {
		*c.documents.of(kind) = merge(*base.of(kind), *o.Image.of(kind), *o.User.of(kind))
	}
	c.chooseEtcd(o.User.Cluster)
	c.chooseSubnets(o)
	c.forceEndpoint(o.ExtraSANs)
	c.dropOverridden()
	c.settleAddons()
	c.settleFeatureGates()
	c.sortArguments()
	if o.ConntrackReadOnly {
		set(c.documents.KubeProxy, "conntrack.maxPerCore", 0.0)
	}
	problems := c.checkNodeRanges()
	for _, kind := range Kinds() {
		for _, p := range slices.Concat(check(kind, *c.documents.of(kind)), c.checkVersion(*c.documents.of(kind))) {
			problems.Addf(string(kind)+"."+p.Key, "%s", p.Message)
		}
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

func parseVersion(text string) (*version.Version, error) {
	parsed, err := version.ParseSemantic(text)
	if err != nil || parsed.Major() != 1 || parsed.Minor() < oldestMinor {
		return nil, fmt.Errorf("cannot install Kubernetes %q: the image's label `version` must name v1.%d.0 or later, as v1.34.3 does", text, oldestMinor)
	}
	return parsed, nil
}

// since reports whether Kubernetes is at least 1.minor.
func (c *Config) since(minor uint) bool { return c.version.Minor() >= minor }

// chooseEtcd lets an external etcd displace the local one, unless only the image asks for it and the user configures the local one.
func (c *Config) chooseEtcd(user Object) {
	cluster := c.documents.Cluster
	if has(user, "etcd.local") && !has(user, "etcd.external") {
		take(cluster, "etcd.external")
	}
	if has(cluster, "etcd.external") {
		take(cluster, "etcd.local")
	}
}

func (c *Config) chooseSubnets(o Options) {
	families := c.documents.Families()
	if families == nil {
		families = familiesOf(o.MasterAddresses)
	}
	if families == nil {
		families = []Family{IPv4}
	}
	for _, key := range []string{PodSubnetKey, ServiceSubnetKey} {
		setDefault(c.documents.Cluster, key, defaultSubnets(key, families))
		subnets := c.documents.Subnets(key)
		for i := range subnets {
			subnets[i] = subnets[i].Masked()
		}
		set(c.documents.Cluster, key, joinText(subnets))
	}
}

func (c *Config) forceEndpoint(extraSANs []string) {
	d := &c.documents
	port := cmp.Or(get[float64](d.Init, "localAPIEndpoint.bindPort"), get[float64](d.Join, "controlPlane.localAPIEndpoint.bindPort"), defaultAPIPort)
	d.Init["localAPIEndpoint"] = Object{"bindPort": port}
	host, endpointPort, _ := SplitAddress(cmp.Or(get[string](d.Cluster, "controlPlaneEndpoint"), APIName))
	if host == APIName || endpointPort == 0 {
		endpointPort = uint16(port)
	}
	d.Cluster["controlPlaneEndpoint"] = net.JoinHostPort(host, strconv.Itoa(int(endpointPort)))
	names := slices.Concat([]string{"127.0.0.1", "::1", "localhost", APIName, host}, extraSANs, texts(d.Cluster, "apiServer.certSANs"))
	for i := range names {
		names[i] = strings.ToLower(names[i])
	}
	slices.Sort(names)
	set(d.Cluster, "apiServer.certSANs", listOf(slices.Compact(names)...))
}

// dropOverridden removes what is settled when a node's file is written, so that it never counts as a change.
func (c *Config) dropOverridden() {
	d := &c.documents
	take(d.Cluster, "kubernetesVersion")
	take(d.Cluster, "certificatesDir")
	take(d.Kubelet, "cgroupDriver")
	// Spelling out one of these defaults is not the change that Compare refuses.
	maps.DeleteFunc(d.Cluster, isAmong(Object{"encryptionAlgorithm": "RSA-2048"}))
	maps.DeleteFunc(d.Kubelet, isAmong(Object{"cpuManagerPolicy": "none", "memoryManagerPolicy": "None", "cgroupsPerQOS": true}))
	setDefault(d.Init, "timeouts.controlPlaneComponentHealthCheck", take(d.Cluster, "apiServer.timeoutForControlPlane"))
	setDefault(d.Join, "timeouts.discovery", take(d.Join, "discovery.timeout"))
	for _, document := range []Object{d.Init, d.Join} {
		for _, key := range []string{"discovery", "controlPlane", "caCertPath", "dryRun", "nodeRegistration.name", "nodeRegistration.imagePullPolicy"} {
			take(document, key)
		}
	}
}

func isAmong(scalars Object) func(string, any) bool {
	return func(key string, value any) bool { return scalars[key] == value }
}

// settleAddons turns both ways of leaving out an addon into skipPhases, which every version can be given.
func (c *Config) settleAddons() {
	phases := texts(c.documents.Init, "skipPhases")
	for phase, key := range addonSwitches() {
		if take(c.documents.Cluster, key) == true || slices.Contains(phases, "addon") {
			phases = append(phases, phase)
		}
	}
	phases = slices.DeleteFunc(phases, func(phase string) bool { return phase == "addon" })
	slices.Sort(phases)
	if take(c.documents.Init, "skipPhases"); len(phases) > 0 {
		c.documents.Init["skipPhases"] = listOf(slices.Compact(phases)...)
	}
}

func addonSwitches() map[string]string {
	return map[string]string{phaseKubeProxy: "proxy.disabled", phaseCoreDNS: "dns.disabled"}
}

// sortArguments makes the order in which flags were written no change. Repeats of one flag keep theirs.
func (c *Config) sortArguments() {
	for _, document := range []Object{c.documents.Init, c.documents.Cluster, c.documents.Join} {
		for _, key := range argumentKeys() {
			slices.SortStableFunc(get[[]any](document, key), func(a, b any) int { return cmp.Compare(nameOf(a), nameOf(b)) })
		}
	}
}

// Version is Kubernetes's version, with its v.
func (c *Config) Version() string { return "v" + c.version.String() }

// PodSubnets are the pods' ranges: one, or two for dual stack.
func (c *Config) PodSubnets() []netip.Prefix { return c.documents.Subnets(PodSubnetKey) }

// ServiceSubnets are the Services' ranges, the primary first.
func (c *Config) ServiceSubnets() []netip.Prefix { return c.documents.Subnets(ServiceSubnetKey) }

// Families are the families that every node needs an address of, the primary first.
func (c *Config) Families() []Family { return c.documents.Families() }

// DNSDomain is the domain of Services' names.
func (c *Config) DNSDomain() string { return get[string](c.documents.Cluster, "networking.dnsDomain") }

// APIPort is the port on which each master's API server listens.
func (c *Config) APIPort() int {
	return int(get[float64](c.documents.Init, "localAPIEndpoint.bindPort"))
}

// Endpoint is the host:port by which nodes reach the API.
func (c *Config) Endpoint() string { return get[string](c.documents.Cluster, "controlPlaneEndpoint") }

// CertSANs are the names in every API server's certificate, besides the node's own and the Service's.
func (c *Config) CertSANs() []string { return texts(c.documents.Cluster, "apiServer.certSANs") }

// AuditPolicyFile is the file that API servers will not start without, or "" if they keep no audit log.
func (c *Config) AuditPolicyFile() string { return c.documents.AuditPolicyFile() }

// AuditPolicyFile is the audit policy that the documents name, or "".
func (d Documents) AuditPolicyFile() string {
	return argument(d.Cluster, "apiServer.extraArgs", "audit-policy-file")
}

// ExternalEtcd is nil if the masters run etcd.
func (c *Config) ExternalEtcd() *ExternalEtcd { return c.documents.ExternalEtcd() }

// ExternalEtcd is the external etcd that the documents name, or nil.
func (d Documents) ExternalEtcd() *ExternalEtcd {
	external := get[Object](d.Cluster, "etcd.external")
	if external == nil {
		return nil
	}
	return &ExternalEtcd{
		Endpoints: texts(external, "endpoints"),
		CAFile:    get[string](external, "caFile"),
		CertFile:  get[string](external, "certFile"),
		KeyFile:   get[string](external, "keyFile"),
	}
}

// EtcdDataDir is where masters keep etcd's data, or "" with an external etcd.
func (c *Config) EtcdDataDir() string { return get[string](c.documents.Cluster, "etcd.local.dataDir") }

// Skips reports whether a phase of kubeadm init, such as addon/kube-proxy, or its parent is to be left out.
func (c *Config) Skips(phase string) bool {
	skipped := texts(c.documents.Init, "skipPhases")
	if phase == "addon" {
		return c.Skips(phaseKubeProxy) && c.Skips(phaseCoreDNS)
	}
	parent, _, _ := strings.Cut(phase, "/")
	return slices.Contains(skipped, phase) || slices.Contains(skipped, parent)
}

// Marshal writes the whole configuration, without what differs from node to node, as a Clusterfile's documents.
func (c *Config) Marshal() ([]byte, error) { return c.documents.Marshal() }
