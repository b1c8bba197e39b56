package kubeadm

import "cmp"

// defaults differ from kubeadm's only where clusters made by sealos do, or for speed. Metrics that
// need no login (etcd's, kube-proxy's and the kubelet's health) stay on loopback.
func defaults(o Options) Documents {
	// CronJobs and logs follow the host's time zone.
	localTime := volume("localtime", "/etc/localtime", "FileOrCreate", true)
	// Flags that name a file under /etc/kubernetes work without a volume of their own.
	apiVolumes := []any{volume("audit", "/etc/kubernetes", "DirectoryOrCreate", true), localTime}
	apiArguments := Object{"enable-aggregator-routing": "true"}
	if o.AuditPolicy {
		apiVolumes = append(apiVolumes, volume("audit-log", "/var/log/kubernetes", "DirectoryOrCreate", false))
		apiArguments = merge(apiArguments, Object{
			"audit-policy-file": AuditPolicyPath, "audit-log-path": "/var/log/kubernetes/audit.log", "audit-log-format": "json",
			"audit-log-maxage": "7", "audit-log-maxbackup": "10", "audit-log-maxsize": "100",
		})
	}
	// At the usual 20 requests a second the controller manager takes 5 s to start its controllers.
	// Both components serve their metrics over TLS, and only to those who log in.
	clientArguments := Object{"bind-address": "0.0.0.0", "kube-api-qps": "100", "kube-api-burst": "200"}
	return Documents{
		Cluster: Object{
			"clusterName": cmp.Or(o.ClusterName, "kubernetes"),
			"networking":  Object{"dnsDomain": "cluster.local"},
			"etcd":        at("local.dataDir", "/var/lib/etcd"),
			"apiServer":   Object{"extraArgs": argumentList(apiArguments), "extraVolumes": apiVolumes},
			"controllerManager": Object{
				"extraArgs":    argumentList(clientArguments),
				"extraVolumes": []any{localTime},
			},
			"scheduler": Object{"extraArgs": argumentList(clientArguments), "extraVolumes": []any{localTime}},
		},
		Kubelet: Object{
			"serializeImagePulls": false,
			"kubeAPIQPS":          50.0, "kubeAPIBurst": 100.0,
			"eventRecordQPS": 50.0, "eventBurst": 100.0,
			"registryPullQPS": 50.0, "registryBurst": 100.0,
			"evictionHard": Object{"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%", "imagefs.available": "10%"},
		},
	}
}

func volume(name, path, pathType string, readOnly bool) Object {
	return Object{"name": name, "hostPath": path, "mountPath": path, "pathType": pathType, "readOnly": readOnly}
}
