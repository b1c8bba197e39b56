apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint: {bindPort: 8443}
skipPhases: [addon/coredns]
nodeRegistration:
  kubeletExtraArgs: {v: 2}
---
apiVersion: kubeadm.k8s.io/v1beta2
kind: ClusterConfiguration
apiServer:
  certSANs: [api.example.com]
  timeoutForControlPlane: 6m0s
  extraArgs:
    audit-log-maxage: 30
    oidc-username-prefix: "it's: {text} #1"
    feature-gates: TTLAfterFinished=true,APIResponseCompression=false
dns: {type: CoreDNS}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
timeouts: {discovery: 2m0s}
nodeRegistration:
  taints: [{key: pool, value: batch, effect: PreferNoSchedule}]
  kubeletExtraArgs:
    - {name: v, value: "3"}
    - {name: root-dir, value: /data/kubelet}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 200
evictionHard: {memory.available: 500Mi}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 32768}
