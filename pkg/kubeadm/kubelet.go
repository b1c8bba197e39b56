package kubeadm

import "cmp"

// ForKubelet writes a worker's file for the phase "kubelet-start" of kubeadm init, which brings its
// kubelet to these settings without asking the cluster, and for "kubeadm config images list".
func (c *Config) ForKubelet(node Node) ([]byte, error) {
	d := c.documents
	initial := Object{"nodeRegistration": get[Object](d.Join, "nodeRegistration")}
	setDefault(initial, "patches", d.Join["patches"])
	initial, err := c.register(initial, node, c.WorkerTaints())
	if err != nil {
		return nil, err
	}
	set(initial, "localAPIEndpoint.advertiseAddress", node.Addresses[0].String())
	// The control plane's settings are no worker's business, and may hold secrets.
	cluster := merge(d.Cluster, Object{"kubernetesVersion": c.Version()})
	for _, key := range []string{"apiServer", "controllerManager", "scheduler", "etcd"} {
		delete(cluster, key)
	}
	// Seeing ca.crt without its key, kubeadm init would ask for all the certificates of a master.
	set(cluster, "certificatesDir", certificates+"/none")
	authority := Object{"authentication": Object{"x509": Object{"clientCAFile": certificates + "/ca.crt"}}}
	return c.write(Documents{Init: initial, Cluster: cluster, Kubelet: merge(authority, d.Kubelet, Object{"cgroupDriver": cmp.Or(node.CgroupDriver, "systemd")})})
}
