# In the manner of sealos v4's gen: kubeadm's internal keys, zero values, and lists that repeat.
apiVersion: apps.sealos.io/v1beta1
kind: Cluster
metadata: {creationTimestamp: null, name: default}
spec:
  hosts:
    - {ips: ["192.0.2.1:22"], roles: [master, amd64]}
    - {ips: null, roles: [node, amd64]}
  image: [labring/kubernetes:v1.23.8, labring/calico:v3.24.1, labring/kubernetes:v1.24.3]
  ssh: {pk: /root/.ssh/id_rsa, pkName: "", port: 22}
status: {}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
BootstrapTokens: null
CertificateKey: ""
LocalAPIEndpoint: {AdvertiseAddress: 192.0.2.1, BindPort: 6443}
NodeRegistration: {CRISocket: /run/containerd/containerd.sock, KubeletExtraArgs: null, Name: "", Taints: null}
Patches: null
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
APIServer:
  ExtraArgs: {feature-gates: ""}
  ExtraVolumes:
    - {HostPath: /srv, MountPath: /srv, Name: srv, PathType: "", ReadOnly: false}
    - {HostPath: /srv, MountPath: /srv, Name: srv, PathType: "", ReadOnly: false}
  TimeoutForControlPlane: null
CIImageRepository: ""
ComponentConfigs: null
ControlPlaneEndpoint: apiserver.cluster.local:6443
DNS: {ImageRepository: "", ImageTag: "", Type: ""}
Etcd: {External: null, Local: {DataDir: "", PeerCertSANs: null}}
Networking: {DNSDomain: "", PodSubnet: 100.64.0.0/10, ServiceSubnet: 10.96.0.0/22}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: JoinConfiguration
CACertPath: /etc/kubernetes/pki/ca.crt
ControlPlane: {CertificateKey: "", LocalAPIEndpoint: {AdvertiseAddress: "", BindPort: 6443}}
Discovery: {BootstrapToken: null, File: null, TLSBootstrapToken: "", Timeout: 5m0s}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
nodePortAddresses: null
udpIdleTimeout: 250ms
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enforceNodeAllocatable: [pods, pods]
logging: {flushFrequency: 5000000000, options: {json: {infoBufferSize: "0"}}, verbosity: 0}
memorySwap: {}
memoryThrottlingFactor: 0.8
