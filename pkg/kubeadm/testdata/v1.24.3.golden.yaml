---
apiVersion: kubeadm.k8s.io/v1beta3
bootstrapTokens:
- token: abcdef.0123456789abcdef
  ttl: 2h0m0s
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: fd00::1
  bindPort: 8443
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  ignorePreflightErrors:
  - SystemVerification
  imagePullPolicy: Never
  kubeletExtraArgs:
    node-ip: fd00::1
    node-labels: disk=ssd,topology.kubernetes.io/zone=a
    root-dir: /data/kubelet
    v: "2"
  name: n1
  taints:
  - effect: NoSchedule
    key: disk
  - effect: NoSchedule
    key: node-role.kubernetes.io/master
  - effect: NoSchedule
    key: node-role.kubernetes.io/control-plane
skipPhases:
- addon/coredns
---
apiServer:
  certSANs:
  - 127.0.0.1
  - ::1
  - api.example.com
  - apiserver.cluster.local
  - localhost
  extraArgs:
    audit-log-format: json
    audit-log-maxage: "30"
    audit-log-maxbackup: "10"
    audit-log-maxsize: "100"
    audit-log-path: /var/log/kubernetes/audit.log
    audit-policy-file: /etc/kubernetes/audit-policy.yml
    enable-aggregator-routing: "true"
    feature-gates: APIResponseCompression=false
    oidc-username-prefix: 'it''s: {text} #1'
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
  timeoutForControlPlane: 6m0s
apiVersion: kubeadm.k8s.io/v1beta3
clusterName: demo
controlPlaneEndpoint: apiserver.cluster.local:8443
controllerManager:
  extraArgs:
    bind-address: 0.0.0.0
    kube-api-burst: "200"
    kube-api-qps: "100"
  extraVolumes:
  - hostPath: /etc/localtime
    mountPath: /etc/localtime
    name: localtime
    pathType: FileOrCreate
    readOnly: true
etcd:
  local:
    dataDir: /var/lib/etcd
    extraArgs:
      initial-cluster: n1=https://[fd00::1]:2380
      initial-cluster-state: existing
kind: ClusterConfiguration
kubernetesVersion: v1.24.3
networking:
  dnsDomain: cluster.local
  podSubnet: fd00:100:64::/48
  serviceSubnet: fd00:10:96::/112
scheduler:
  extraArgs:
    bind-address: 0.0.0.0
    kube-api-burst: "200"
    kube-api-qps: "100"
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
apiVersion: kubeadm.k8s.io/v1beta3
discovery:
  file:
    kubeConfigPath: /discovery.conf
  timeout: 2m0s
  tlsBootstrapToken: abcdef.0123456789abcdef
kind: JoinConfiguration
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  ignorePreflightErrors:
  - SystemVerification
  imagePullPolicy: Never
  kubeletExtraArgs:
    node-ip: fd00::1
    node-labels: disk=ssd,topology.kubernetes.io/zone=a
    root-dir: /data/kubelet
    v: "3"
  name: n1
  taints:
  - effect: NoSchedule
    key: disk
  - effect: PreferNoSchedule
    key: pool
    value: batch
