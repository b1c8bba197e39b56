package kubeadm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Changes says what must be rolled out to bring a cluster from one configuration to another.
type Changes struct {
	// Version is an upgrade.
	Version bool `json:"version,omitempty"`
	// These static pods' manifests are written again.
	APIServer         bool `json:"apiServer,omitempty"`
	ControllerManager bool `json:"controllerManager,omitempty"`
	Scheduler         bool `json:"scheduler,omitempty"`
	Etcd              bool `json:"etcd,omitempty"`
	// Certificates are issued again by the same CAs.
	Certificates bool `json:"certificates,omitempty"`
	// Kubelet is its configuration file, and KubeletFlags its command line, on every node.
	Kubelet      bool `json:"kubelet,omitempty"`
	KubeletFlags bool `json:"kubeletFlags,omitempty"`
	// KubeProxy and DNS are applied again, or removed if the new configuration Skips them.
	KubeProxy bool `json:"kubeProxy,omitempty"`
	DNS       bool `json:"dns,omitempty"`
	// Taints are MasterTaints or WorkerTaints.
	Taints bool `json:"taints,omitempty"`
	// Keys names every setting that differs, also those that only count when a host joins.
	Keys []string `json:"keys,omitempty"`
}

// Any reports whether anything differs.
func (c Changes) Any() bool { return len(c.Keys) > 0 }

// effect is what follows from a change at or below any of some keys: a rollout, or else a refusal.
type effect struct {
	keys    string
	rollOut []*bool
	refusal string
}

// effects are tried in order. "Node." stands for both the Init- and the JoinConfiguration.
func (c *Changes) effects() []effect {
	return []effect{
		{keys: "Cluster.networking", refusal: "pods and Services keep the addresses and names that they were given"},
		{keys: "Node.localAPIEndpoint Cluster.controlPlaneEndpoint", refusal: "every kubeconfig names the API's address and port"},
		{keys: "Cluster.clusterName", refusal: "kubeconfigs and cloud resources are named after it"},
		{keys: "Cluster.etcd.local.dataDir", refusal: "etcd would start empty in the new folder"},
		{keys: "Cluster.encryptionAlgorithm Cluster.caCertificateValidityPeriod Cluster.featureGates.PublicKeysECDSA", refusal: "the cluster's CAs are already made"},
		{keys: "Node.nodeRegistration.criSocket", refusal: "running pods belong to the present container runtime"},
		{keys: "Kubelet.cgroupRoot Kubelet.cgroupsPerQOS Kubelet.cpuManagerPolicy Kubelet.memoryManagerPolicy", refusal: "a kubelet does not start with it changed until its node is drained and its state removed"},
		{keys: "Cluster.apiServer.certSANs", rollOut: []*bool{&c.Certificates, &c.APIServer}},
		{keys: "Cluster.etcd.local.serverCertSANs Cluster.etcd.local.peerCertSANs", rollOut: []*bool{&c.Certificates, &c.Etcd}},
		{keys: "Cluster.certificateValidityPeriod", rollOut: []*bool{&c.Certificates}},
		{keys: "Cluster.apiServer Cluster.etcd.external", rollOut: []*bool{&c.APIServer}},
		{keys: "Cluster.controllerManager", rollOut: []*bool{&c.ControllerManager}},
		{keys: "Cluster.scheduler", rollOut: []*bool{&c.Scheduler}},
		{keys: "Cluster.etcd.local", rollOut: []*bool{&c.Etcd}},
		{keys: "Cluster.dns", rollOut: []*bool{&c.DNS}},
		{keys: "Cluster.imageRepository", rollOut: []*bool{&c.APIServer, &c.ControllerManager, &c.Scheduler, &c.Etcd, &c.KubeProxy, &c.DNS, &c.KubeletFlags}},
		{keys: "Cluster.featureGates Node.patches", rollOut: []*bool{&c.APIServer, &c.ControllerManager, &c.Scheduler, &c.Etcd, &c.Kubelet}},
		{keys: "Kubelet", rollOut: []*bool{&c.Kubelet}},
		{keys: "KubeProxy", rollOut: []*bool{&c.KubeProxy}},
		{keys: "Node." + kubeletArgsKey, rollOut: []*bool{&c.KubeletFlags}},
		// Compare looks at what taints and skipped phases come to. The rest only steer kubeadm while a host joins.
		{keys: "Node." + taintsKey + " Node.skipPhases Node.timeouts Node.bootstrapTokens Node.certificateKey Node.nodeRegistration.ignorePreflightErrors Node.nodeRegistration.imagePullSerial"},
	}
}

// Compare says what a change of configuration needs, or why Kubernetes cannot make it.
func Compare(current, wanted *Config) (Changes, error) {
	var changes Changes
	var refusals []error
	if (current.ExternalEtcd() == nil) != (wanted.ExternalEtcd() == nil) {
		return Changes{}, errors.New("a live cluster cannot move between a local and an external etcd, since its data would stay behind: restore a backup into a new cluster")
	}
	if current.Version() != wanted.Version() {
		changes.Version, changes.Keys = true, []string{"ClusterConfiguration.kubernetesVersion"}
		refusals = append(refusals, CheckSkew(current.Version(), wanted.Version()))
	}
	for _, kind := range Kinds() {
		before, after := *current.documents.of(kind), *wanted.documents.of(kind)
		for _, path := range differences(before, after) {
			key := string(kind) + "." + path
			changes.Keys = append(changes.Keys, key)
			if reason := changes.note(kind, path); reason != "" {
				refusals = append(refusals, fmt.Errorf("%s cannot change on a live cluster (from %v to %v), because %s: put it back, or make a new cluster",
					key, shown(before, path), shown(after, path), reason))
			}
		}
	}
	changes.KubeProxy = changes.KubeProxy && !wanted.Skips(phaseKubeProxy) || current.Skips(phaseKubeProxy) != wanted.Skips(phaseKubeProxy)
	changes.DNS = changes.DNS && !wanted.Skips(phaseCoreDNS) || current.Skips(phaseCoreDNS) != wanted.Skips(phaseCoreDNS)
	changes.Etcd = changes.Etcd && wanted.ExternalEtcd() == nil
	changes.Taints = !slices.Equal(current.MasterTaints(), wanted.MasterTaints()) || !slices.Equal(current.WorkerTaints(), wanted.WorkerTaints())
	if changes.Taints && !changes.Any() {
		changes.Keys = []string{string(InitKind) + "." + taintsKey}
	}
	return changes, errors.Join(refusals...)
}

func shown(document Object, path string) any {
	if !has(document, path) {
		return "its default"
	}
	return get[any](document, path)
}

// note records the effect of one difference, and returns the reason if it must be refused.
func (c *Changes) note(kind Kind, path string) string {
	document := strings.TrimSuffix(string(kind), "Configuration")
	if kind == InitKind || kind == JoinKind {
		document = "Node"
	}
	for _, e := range c.effects() {
		for key := range strings.FieldsSeq(e.keys) {
			if strings.HasPrefix(document+"."+path+".", key+".") {
				for _, component := range e.rollOut {
					*component = true
				}
				return e.refusal
			}
		}
	}
	return "there is no known way to roll it out"
}
