package kubeadm

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"slipway/pkg/strictyaml"
)

const (
	phaseKubeProxy = "addon/kube-proxy"
	phaseCoreDNS   = "addon/coredns"

	kubeletArgsKey = "nodeRegistration.kubeletExtraArgs"
	taintsKey      = "nodeRegistration.taints"
	certificates   = "/etc/kubernetes/pki"
)

// argumentKeys are the paths of all lists of flags.
func argumentKeys() []string {
	return []string{"apiServer.extraArgs", "controllerManager.extraArgs", "scheduler.extraArgs", "etcd.local.extraArgs", kubeletArgsKey}
}

// check finds the mistakes in a document's values that its shape lets through.
func check(kind Kind, document Object) strictyaml.Problems {
	var problems strictyaml.Problems
	for _, key := range argumentKeys() {
		for i, entry := range objects(document, key) {
			if entry != nil {
				problems.Check(fmt.Sprintf("%s[%d]", key, i), checkArgument(get[string](entry, "name"), get[string](entry, "value")))
			}
		}
	}
	switch kind {
	case InitKind, JoinKind:
		problems = append(problems, checkNode(kind, document)...)
	case ClusterKind:
		problems = slices.Concat(problems, checkNetworking(document), checkControlPlane(document))
	case KubeProxyKind:
		modes := []string{"iptables", "ipvs", "nftables"}
		if mode := get[string](document, "mode"); mode != "" && !slices.Contains(modes, mode) {
			problems.Addf("mode", "no such mode, %s", strictyaml.Suggest(mode, modes))
		}
	case KubeletKind:
	}
	return problems
}

func checkArgument(name, value string) error {
	switch {
	case name == "" || strings.HasPrefix(name, "-") || strings.ContainsAny(name, "= \t\n"):
		return fmt.Errorf("%.60q is not a flag's name: write it without the leading dashes, apart from its value", name)
	case name == "node-ip":
		if _, err := parseAddresses(value); err != nil {
			return fmt.Errorf("`node-ip` %w", err)
		}
	case name == "feature-gates":
		_, err := parseGates(value)
		return err
	}
	return nil
}

func checkNode(kind Kind, document Object) strictyaml.Problems {
	var problems strictyaml.Problems
	if get[bool](document, "dryRun") {
		problems.Addf("dryRun", "kubeadm would install nothing: remove it, and use slipway plan")
	}
	if kind == JoinKind && has(document, "nodeRegistration.name") {
		problems.Addf("nodeRegistration.name", "every node would get this name: set nodeName on a host under spec.hosts")
	}
	taints, _ := namedTaints(document)
	for i, taint := range taints {
		problems.Check(fmt.Sprintf("%s[%d]", taintsKey, i), taint.Validate())
	}
	phases := []string{"preflight", "control-plane-prepare", "check-etcd", "kubelet-start", "etcd-join", "kubelet-wait-bootstrap", "control-plane-join", "wait-control-plane"}
	if kind == InitKind {
		phases = []string{
			"addon", phaseKubeProxy, phaseCoreDNS, "preflight", "certs", "kubeconfig", "etcd", "control-plane", "kubelet-start", "wait-control-plane",
			"upload-config", "upload-certs", "mark-control-plane", "bootstrap-token", "kubelet-finalize", "show-join-command",
		}
	}
	for i, phase := range texts(document, "skipPhases") {
		parent, _, _ := strings.Cut(phase, "/")
		if !slices.Contains(phases, phase) && (parent == "addon" || !slices.Contains(phases, parent)) {
			problems.Addf(fmt.Sprintf("skipPhases[%d]", i), "kubeadm has no phase %.60q, %s", phase, strictyaml.Suggest(phase, phases))
		}
	}
	return problems
}

func checkNetworking(cluster Object) strictyaml.Problems {
	var problems strictyaml.Problems
	pods, err := parseSubnets(get[string](cluster, PodSubnetKey))
	problems.Check(PodSubnetKey, err)
	services, err := parseSubnets(get[string](cluster, ServiceSubnetKey))
	problems.Check(ServiceSubnetKey, err)
	for _, service := range services {
		if hostBits := service.Addr().BitLen() - service.Bits(); hostBits < 4 || hostBits > 20 {
			problems.Addf(ServiceSubnetKey, "kubeadm refuses a service range the size of %s: use a prefix from /%d to /%d", service, service.Addr().BitLen()-20, service.Addr().BitLen()-4)
		}
		if i := slices.IndexFunc(pods, service.Overlaps); i >= 0 {
			problems.Addf(ServiceSubnetKey, "the service range %s overlaps the pod range %s: move one of them", service, pods[i])
		}
		if len(pods) > 0 && !slices.ContainsFunc(pods, func(pod netip.Prefix) bool { return pod.Addr().Is4() == service.Addr().Is4() }) {
			problems.Addf(ServiceSubnetKey, "Services have an %s range and pods have none: add one to %s", FamilyOf(service.Addr()), PodSubnetKey)
		}
	}
	if domain := get[string](cluster, "networking.dnsDomain"); domain != "" && len(validation.IsDNS1123Subdomain(domain)) > 0 {
		problems.Addf("networking.dnsDomain", "%.80q is not a domain: write it in lower case, as cluster.local is written", domain)
	}
	return problems
}

// checkNodeRanges refuses a pod range that cannot be cut into one range for each node.
func (c *Config) checkNodeRanges() strictyaml.Problems {
	var problems strictyaml.Problems
	cluster := c.documents.Cluster
	const flags = "controllerManager.extraArgs"
	for _, subnet := range c.PodSubnets() {
		flag, usual := "node-cidr-mask-size-ipv4", "24"
		if subnet.Addr().Is6() {
			flag, usual = "node-cidr-mask-size-ipv6", "64"
		}
		size, _ := strconv.Atoi(cmp.Or(argument(cluster, flags, flag), argument(cluster, flags, "node-cidr-mask-size"), usual))
		if spare := size - subnet.Bits(); spare < 0 || spare > 16 {
			problems.Addf(string(ClusterKind)+"."+PodSubnetKey, "each node gets a /%d of %s, and kubeadm needs that to be 0 to 16 bits longer: change the range, or set %s under %s", size, subnet, flag, flags)
		}
	}
	return problems
}

func checkControlPlane(cluster Object) strictyaml.Problems {
	var problems strictyaml.Problems
	if endpoint := get[string](cluster, "controlPlaneEndpoint"); endpoint != "" {
		_, _, err := SplitAddress(endpoint)
		problems.Check("controlPlaneEndpoint", err)
	}
	for i, name := range texts(cluster, "apiServer.certSANs") {
		if _, err := netip.ParseAddr(name); err != nil && !isHostName(strings.TrimPrefix(name, "*.")) {
			problems.Addf(fmt.Sprintf("apiServer.certSANs[%d]", i), "%.80q is neither an IP address nor a DNS name: give it with no scheme, brackets or port", name)
		}
	}
	if dir := get[string](cluster, "certificatesDir"); dir != "" && path.Clean(dir) != certificates {
		problems.Addf("certificatesDir", "certificates are kept in %s: remove this key", certificates)
	}
	if dir := get[string](cluster, "etcd.local.dataDir"); dir != "" && (!path.IsAbs(dir) || path.Clean(dir) == "/") {
		problems.Addf("etcd.local.dataDir", "%.80q cannot hold etcd's data: give the absolute path of a folder of its own", dir)
	}
	external := get[Object](cluster, "etcd.external")
	if external != nil && len(texts(external, "endpoints")) == 0 {
		problems.Addf("etcd.external", "endpoints is missing: list etcd's URLs, such as https://10.0.0.5:2379")
	}
	if has(external, "certFile") != has(external, "keyFile") || has(external, "certFile") && !has(external, "caFile") {
		problems.Addf("etcd.external", "a client certificate needs caFile, certFile and keyFile: give all three")
	}
	for i, endpoint := range texts(external, "endpoints") {
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
			problems.Addf(fmt.Sprintf("etcd.external.endpoints[%d]", i), "%.80q is not a URL: write it as https://10.0.0.5:2379", endpoint)
		}
	}
	return problems
}
