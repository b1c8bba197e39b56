// Package clusterfile holds the wanted spec of a cluster, and reads it from Clusterfiles, flags
// and Terraform's output.
package clusterfile

import (
	"slices"

	"slipway/pkg/kubeadm"
	"slipway/pkg/render"
	"slipway/pkg/ssh"
)

// The roles that Slipway acts on. Any other word only selects hosts for exec and scp.
const (
	RoleMaster   = "master"
	RoleNode     = "node"
	RoleRegistry = "registry"
)

// Cluster is the wanted spec, normalised. Its JSON form is stored in the cluster's state.
// Hosts that were written as one group share their maps and slices: copy before changing one.
type Cluster struct {
	Name   string            `json:"name"`
	Images []Image           `json:"images,omitempty"`
	Env    map[string]string `json:"env,omitempty"`
	// Command replaces the CMD of the first image.
	Command []string  `json:"command,omitempty"`
	SSH     ssh.Login `json:"ssh,omitzero"`
	// NodeAddress is the selector of hosts that have none of their own.
	NodeAddress string `json:"nodeAddress,omitempty"`
	// Hosts has one entry for each machine. None at all means this machine.
	Hosts   []Host            `json:"hosts,omitempty"`
	Configs []render.Config   `json:"configs,omitempty"`
	Kubeadm kubeadm.Documents `json:"kubeadm,omitzero"`
	Site    Site              `json:"site,omitzero"`
}

// Image is a cluster image, with what was said for it alone.
type Image struct {
	Ref string `json:"ref"`
	// Env comes from -e, and wins over every other variable.
	Env map[string]string `json:"env,omitempty"`
	// Command comes from --cmd, and replaces the image's CMD.
	Command []string `json:"command,omitempty"`
}

// Host is one machine.
type Host struct {
	// Address is where SSH reaches it: an IP address or a name, with no brackets and no port.
	Address string `json:"address"`
	// SSH holds what differs from the cluster's login, the port included.
	SSH      ssh.Login         `json:"ssh,omitzero"`
	Roles    []string          `json:"roles"`
	Env      map[string]string `json:"env,omitempty"`
	NodeName string            `json:"nodeName,omitempty"`
	// NodeAddress selects the address that Kubernetes uses: addresses, subnets or interface
	// names, separated by commas. See SelectNodeAddresses.
	NodeAddress string            `json:"nodeAddress,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Taints      []kubeadm.Taint   `json:"taints,omitempty"`
}

// HasRole reports whether the host has a role, given in lower case.
func (h Host) HasRole(role string) bool { return slices.Contains(h.Roles, role) }

// IsMaster reports whether the host runs the control plane.
func (h Host) IsMaster() bool { return h.HasRole(RoleMaster) }

// Login is how to log in to a host: its own settings over the cluster's.
func (c *Cluster) Login(h Host) ssh.Login { return h.SSH.Over(c.SSH) }

// Site is what the place where the cluster runs asks of its hosts.
type Site struct {
	TimeZone   string   `json:"timeZone,omitempty"`
	NTPServers []string `json:"ntpServers,omitempty"`
	Proxy      Proxy    `json:"proxy,omitzero"`
	// DataDir is the folder on each host for Slipway's files.
	DataDir    string     `json:"dataDir,omitempty"`
	Registries []Registry `json:"registries,omitempty"`
	// PrivateRegistry, if set, takes the place of the built-in registry.
	PrivateRegistry *PrivateRegistry `json:"privateRegistry,omitempty"`
	// ExternalEtcd, if set, is placed at the paths that the ClusterConfiguration's etcd.external names.
	ExternalEtcd *EtcdCredentials `json:"externalEtcd,omitempty"`
}

// Proxy is the site's HTTP proxy. NoProxy need not list the cluster's own names and ranges.
type Proxy struct {
	HTTP    string   `json:"http,omitempty"`
	HTTPS   string   `json:"https,omitempty"`
	NoProxy []string `json:"noProxy,omitempty"`
}

// Registry says how hosts reach one registry of container images.
type Registry struct {
	// Host is the registry's name in image references, with its port if it has one.
	Host string `json:"host"`
	// Mirrors are URLs, tried in order before the registry itself.
	Mirrors  []string `json:"mirrors,omitempty"`
	Username string   `json:"username,omitempty"`
	Password string   `json:"password,omitempty"`
	// CA is PEM text.
	CA       string `json:"ca,omitempty"`
	Insecure bool   `json:"insecure,omitempty"`
}

// PrivateRegistry is the site's own registry, to which bundled images are pushed.
type PrivateRegistry struct {
	// Address is host[:port].
	Address   string `json:"address"`
	Namespace string `json:"namespace,omitempty"`
	Username  string `json:"username,omitempty"`
	Password  string `json:"password,omitempty"`
	// CA is PEM text.
	CA       string `json:"ca,omitempty"`
	Insecure bool   `json:"insecure,omitempty"`
}

// EtcdCredentials are PEM texts with which the API server reaches an external etcd.
type EtcdCredentials struct {
	CA   string `json:"ca,omitempty"`
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
}
