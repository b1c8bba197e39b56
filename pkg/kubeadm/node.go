package kubeadm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	kubeletapis "k8s.io/kubelet/pkg/apis"
)

const bootstrapTokenLife = "2h0m0s"

// ForMaster writes the file for the phases of kubeadm init, which run on every master. The
// JoinConfiguration's settings for nodes hold beneath the InitConfiguration's, except its taints:
// those are for workers, and would keep the cluster's own pods off masters.
func (c *Config) ForMaster(node Node, o MasterOptions) ([]byte, error) {
	d := c.documents
	initial := merge(Object{"nodeRegistration": get[Object](d.Join, "nodeRegistration")}, d.Init)
	setDefault(initial, "patches", d.Join["patches"])
	initial, err := c.register(initial, node, c.MasterTaints())
	if err != nil {
		return nil, err
	}
	set(initial, "localAPIEndpoint.advertiseAddress", node.Addresses[0].String())
	if o.BootstrapToken != "" {
		initial["bootstrapTokens"] = append([]any{Object{"token": o.BootstrapToken, "ttl": bootstrapTokenLife}}, get[[]any](initial, "bootstrapTokens")...)
	}
	cluster := merge(d.Cluster, Object{"kubernetesVersion": c.Version()})
	if o.EtcdInitialCluster != "" && c.ExternalEtcd() == nil {
		membership := Object{"initial-cluster": o.EtcdInitialCluster, "initial-cluster-state": cmp.Or(o.EtcdClusterState, "new")}
		cluster = merge(cluster, at("etcd.local.extraArgs", argumentList(membership)))
	}
	kubelet := merge(d.Kubelet, Object{"cgroupDriver": cmp.Or(node.CgroupDriver, "systemd")})
	return c.write(Documents{Init: initial, Cluster: cluster, Kubelet: kubelet, KubeProxy: merge(d.KubeProxy)})
}

// ForWorker writes the file for kubeadm join. The kubeconfig at discoveryPath, on the worker,
// names the API's address and CA. The kubelet's settings come from the cluster.
func (c *Config) ForWorker(node Node, token, discoveryPath string) ([]byte, error) {
	join, err := c.register(c.documents.Join, node, c.WorkerTaints())
	if err != nil {
		return nil, err
	}
	join["discovery"] = Object{"file": Object{"kubeConfigPath": discoveryPath}, "tlsBootstrapToken": token}
	return c.write(Documents{Join: join})
}

// register returns an Init- or JoinConfiguration made out to one node.
func (c *Config) register(document Object, node Node, roleTaints []Taint) (Object, error) {
	if node.Name == "" || len(node.Addresses) == 0 {
		return nil, fmt.Errorf("node %q with the addresses %v cannot be registered: it needs a name and an address", node.Name, node.Addresses)
	}
	// One node-ip cannot be every node's. It holds where it adds a second family to this node's address.
	addresses := node.Addresses
	if named, _ := parseAddresses(argument(document, kubeletArgsKey, "node-ip")); len(named) > len(addresses) && named[0] == addresses[0] {
		addresses = named
	}
	flags := Object{"node-ip": joinText(addresses)}
	if labels := kubeletLabels(argument(document, kubeletArgsKey, "node-labels"), node.Labels); labels != "" {
		flags["node-labels"] = labels
	}
	ignored := []string{"SystemVerification"}
	if get[any](c.documents.Kubelet, "failSwapOn") == false {
		ignored = append(ignored, "Swap")
	}
	if slices.Contains(texts(document, "nodeRegistration.ignorePreflightErrors"), "all") {
		ignored = nil // kubeadm refuses other names beside "all"
	}
	document = merge(document, at("nodeRegistration", Object{
		"name":                  node.Name,
		"kubeletExtraArgs":      argumentList(flags),
		"ignorePreflightErrors": listOf(ignored...),
		"imagePullPolicy":       "Never",
	}))
	set(document, taintsKey, taintList(roleTaints, node.Taints))
	if socket := cmp.Or(get[string](document, "nodeRegistration.criSocket"), node.CRISocket); socket != "" {
		if strings.HasPrefix(socket, "/") && c.since(24) {
			socket = "unix://" + socket
		}
		set(document, "nodeRegistration.criSocket", socket)
	}
	return document, nil
}

// kubeletLabels adds to a node-labels flag the labels that a kubelet may give itself. With any other it would not start.
func kubeletLabels(flag string, labels map[string]string) string {
	var pairs []string
	for key, value := range labels {
		prefix, _, prefixed := strings.Cut("."+key, "/")
		reserved := prefixed && (strings.HasSuffix(prefix, ".kubernetes.io") || strings.HasSuffix(prefix, ".k8s.io"))
		if !reserved || kubeletapis.IsKubeletLabel(key) {
			pairs = append(pairs, key+"="+value)
		}
	}
	slices.Sort(pairs)
	return strings.Trim(flag+","+strings.Join(pairs, ","), ",")
}
