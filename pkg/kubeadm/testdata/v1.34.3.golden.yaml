---
apiVersion: kubeadm.k8s.io/v1beta4
bootstrapTokens:
- token: abcdef.0123456789abcdef
  ttl: 2h0m0s
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: 10.0.0.1
  bindPort: 8443
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  ignorePreflightErrors:
  - SystemVerification
  imagePullPolicy: Never
  kubeletExtraArgs:
  - name: root-dir
    value: /data/kubelet
  - name: v
    value: "2"
  - name: node-ip
    value: 10.0.0.1,fd00::1
  - name: node-labels
    value: disk=ssd,topology.kubernetes.io/zone=a
  name: n1
  taints:
  - effect: NoSchedule
    key: disk
  - effect: NoSchedule
    key: node-role.kubernetes.io/control-plane
skipPhases:
- addon/coredns
timeouts:
  controlPlaneComponentHealthCheck: 6m0s
---
apiServer:
  certSANs:
  - 127.0.0.1
  - ::1
  - api.example.com
  - apiserver.cluster.local
  - localhost
  extraArgs:
  - name: audit-log-format
    value: json
  - name: audit-log-maxage
    value: "30"
  - name: audit-log-maxbackup
    value: "10"
  - name: audit-log-maxsize
    value: "100"
  - name: audit-log-path
    value: /var/log/kubernetes/audit.log
  - name: audit-policy-file
    value: /etc/kubernetes/audit-policy.yml
  - name: enable-aggregator-routing
    value: "true"
  - name: feature-gates
    value: APIResponseCompression=false
  - name: oidc-username-prefix
    value: 'it''s: {text} #1'
  extraVolumes:
  - hostPath: /etc/kubernetes
    mountPath: /etc/kubernetes
    name: audit
    pathType: DirectoryOrCreate
    readOnly: true
  - hostPath: /etc/localtime
    mountPath: /etc/localtime
    name: localtime
    pathType: FileOrCreate
    readOnly: true
  - hostPath: /var/log/kubernetes
    mountPath: /var/log/kubernetes
    name: audit-log
    pathType: DirectoryOrCreate
    readOnly: false
apiVersion: kubeadm.k8s.io/v1beta4
clusterName: demo
controlPlaneEndpoint: apiserver.cluster.local:8443
controllerManager:
  extraArgs:
  - name: bind-address
    value: 0.0.0.0
  - name: kube-api-burst
    value: "200"
  - name: kube-api-qps
    value: "100"
  extraVolumes:
  - hostPath: /etc/localtime
    mountPath: /etc/localtime
    name: localtime
    pathType: FileOrCreate
    readOnly: true
dns:
  disabled: true
etcd:
  local:
    dataDir: /var/lib/etcd
    extraArgs:
    - name: initial-cluster
      value: n1=https://10.0.0.1:2380
    - name: initial-cluster-state
      value: existing
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
networking:
  dnsDomain: cluster.local
  podSubnet: 100.64.0.0/10,fd00:100:64::/48
  serviceSubnet: 10.96.0.0/22,fd00:10:96::/112
scheduler:
  extraArgs:
  - name: bind-address
    value: 0.0.0.0
  - name: kube-api-burst
    value: "200"
  - name: kube-api-qps
    value: "100"
  extraVolumes:
  - hostPath: /etc/localtime
    mountPath: /etc/localtime
    name: localtime
    pathType: FileOrCreate
    readOnly: true
---
apiVersion: kubelet.config.k8s.io/v1beta1
cgroupDriver: systemd
eventBurst: 100
eventRecordQPS: 50
evictionHard:
  imagefs.available: 10%
  memory.available: 500Mi
  nodefs.available: 10%
  nodefs.inodesFree: 5%
failCgroupV1: false
kind: KubeletConfiguration
kubeAPIBurst: 100
kubeAPIQPS: 50
maxPods: 200
podPidsLimit: 4096
registryBurst: 100
registryPullQPS: 50
serializeImagePulls: false
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
conntrack:
  maxPerCore: 0
kind: KubeProxyConfiguration
---
apiVersion: kubeadm.k8s.io/v1beta4
discovery:
  file:
    kubeConfigPath: /discovery.conf
  tlsBootstrapToken: abcdef.0123456789abcdef
kind: JoinConfiguration
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  ignorePreflightErrors:
  - SystemVerification
  imagePullPolicy: Never
  kubeletExtraArgs:
  - name: root-dir
    value: /data/kubelet
  - name: v
    value: "3"
  - name: node-ip
    value: 10.0.0.1,fd00::1
  - name: node-labels
    value: disk=ssd,topology.kubernetes.io/zone=a
  name: n1
  taints:
  - effect: NoSchedule
    key: disk
  - effect: PreferNoSchedule
    key: pool
    value: batch
timeouts:
  discovery: 2m0s
