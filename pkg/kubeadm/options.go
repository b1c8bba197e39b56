// Package kubeadm works out the configuration that kubeadm, the kubelet and kube-proxy are given,
// for each Kubernetes version and each node. It touches no file and no host.
package kubeadm

import "net/netip"

const (
	// APIName is the name by which every host reaches the API, unless the user names an outside endpoint.
	APIName = "apiserver.cluster.local"
	// AuditPolicyPath is where masters keep the audit policy that an image ships.
	AuditPolicyPath = "/etc/kubernetes/audit-policy.yml"
)

// Object is a document without its apiVersion and kind, as encoding/json would decode it.
type Object = map[string]any

// Documents are partial component configurations. Whichever API version they were written in,
// keys are spelt as in kubeadm's v1beta4, and extra arguments are lists of name and value.
type Documents struct {
	Init      Object `json:"init,omitempty"`
	Cluster   Object `json:"cluster,omitempty"`
	Join      Object `json:"join,omitempty"`
	Kubelet   Object `json:"kubelet,omitempty"`
	KubeProxy Object `json:"kubeProxy,omitempty"`
}

// Options are what a cluster's configuration follows from.
type Options struct {
	// Version is Kubernetes's, such as v1.34.3.
	Version     string
	ClusterName string
	// Image comes from the rootfs image's etc/kubeadm.yml, and User from the Clusterfile.
	Image, User Documents
	// MasterAddresses are the masters' node addresses, a primary one first. Only their families
	// count: they decide whether ranges that nobody named are IPv4, IPv6 or both.
	MasterAddresses []netip.Addr
	// SingleNode leaves the master untainted, unless the user names taints.
	SingleNode bool
	// ConntrackReadOnly keeps kube-proxy from writing sysctls that hosts in containers cannot write.
	ConntrackReadOnly bool
	// AuditPolicy says that masters have a policy at AuditPolicyPath.
	AuditPolicy bool
	ExtraSANs   []string
}

// Node is what differs from host to host.
type Node struct {
	Name string
	// Addresses are one address, or two for dual stack, the primary first.
	Addresses    []netip.Addr
	CRISocket    string
	CgroupDriver string
	// Taints are added to those that the node's role gives it.
	Taints []Taint
	// Labels are registered by the kubelet where Kubernetes lets it. The rest, such as
	// node-role.kubernetes.io/*, have to be set through the API.
	Labels map[string]string
}

// MasterOptions are the parts of a master's file that belong to one phase.
type MasterOptions struct {
	// BootstrapToken is created by the bootstrap-token phase.
	BootstrapToken string
	// EtcdInitialCluster (name=URL,...) and EtcdClusterState (new or existing) belong only in the
	// file for the phase "etcd local": upload-config would store them for every master.
	EtcdInitialCluster string
	EtcdClusterState   string
}

// Taint keeps pods off a node.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// ExternalEtcd is an etcd that the cluster uses and does not manage. The files are on the masters.
type ExternalEtcd struct {
	Endpoints []string `json:"endpoints"`
	CAFile    string   `json:"caFile"`
	CertFile  string   `json:"certFile"`
	KeyFile   string   `json:"keyFile"`
}

// Family is a version of IP.
type Family string

// The families.
const (
	IPv4 Family = "IPv4"
	IPv6 Family = "IPv6"
)

// FamilyOf is the family of an address.
func FamilyOf(address netip.Addr) Family {
	if address.Unmap().Is4() {
		return IPv4
	}
	return IPv6
}
