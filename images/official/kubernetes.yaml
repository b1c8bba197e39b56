format: 1
extends: [../kubernetes.yaml]
pins:
  busybox: 1.37.0
  cni-plugins: 1.8.0
  containerd: 2.2.10
  crictl: 1.34.0
  registry: 3.0.0
sources:
  kubernetes:
    download:
      - url: https://dl.k8s.io/release/v${kubernetes}/bin/linux/${arch}/kubelet
        checksums: https://dl.k8s.io/release/v${kubernetes}/bin/linux/${arch}/kubelet.sha256
      - url: https://dl.k8s.io/release/v${kubernetes}/bin/linux/${arch}/kubeadm
        checksums: https://dl.k8s.io/release/v${kubernetes}/bin/linux/${arch}/kubeadm.sha256
      - url: https://dl.k8s.io/release/v${kubernetes}/bin/linux/${arch}/kubectl
        checksums: https://dl.k8s.io/release/v${kubernetes}/bin/linux/${arch}/kubectl.sha256
    pull:
      - registry.k8s.io/kube-apiserver:v${kubernetes}
      - registry.k8s.io/kube-controller-manager:v${kubernetes}
      - registry.k8s.io/kube-scheduler:v${kubernetes}
      - registry.k8s.io/kube-proxy:v${kubernetes}
  etcd: {pull: ["registry.k8s.io/etcd:${etcd}-0"]}
  coredns: {pull: ["registry.k8s.io/coredns/coredns:v${coredns}"]}
  pause: {pull: ["registry.k8s.io/pause:${pause}"]}
  busybox:
    pull: ["docker.io/library/busybox:${busybox}"]
    as: docker.io/library/busybox:1
  containerd:
    download:
      - url: https://github.com/containerd/containerd/releases/download/v${containerd}/containerd-static-${containerd}-linux-${arch}.tar.gz
        checksums: https://github.com/containerd/containerd/releases/download/v${containerd}/containerd-static-${containerd}-linux-${arch}.tar.gz.sha256sum
  runc:
    download:
      - url: https://github.com/opencontainers/runc/releases/download/v${runc}/runc.${arch}
        checksums: https://github.com/opencontainers/runc/releases/download/v${runc}/runc.sha256sum
  cni-plugins:
    download:
      - url: https://github.com/containernetworking/plugins/releases/download/v${cni-plugins}/cni-plugins-linux-${arch}-v${cni-plugins}.tgz
        checksums: https://github.com/containernetworking/plugins/releases/download/v${cni-plugins}/cni-plugins-linux-${arch}-v${cni-plugins}.tgz.sha256
  crictl:
    download:
      - url: https://github.com/kubernetes-sigs/cri-tools/releases/download/v${crictl}/crictl-v${crictl}-linux-${arch}.tar.gz
        checksums: https://github.com/kubernetes-sigs/cri-tools/releases/download/v${crictl}/crictl-v${crictl}-linux-${arch}.tar.gz.sha256
  helm:
    download:
      - url: https://get.helm.sh/helm-v${helm}-linux-${arch}.tar.gz
        checksums: https://get.helm.sh/helm-v${helm}-linux-${arch}.tar.gz.sha256sum
  registry:
    download:
      - url: https://github.com/distribution/distribution/releases/download/v${registry}/registry_${registry}_linux_${arch}.tar.gz
        checksums: https://github.com/distribution/distribution/releases/download/v${registry}/registry_${registry}_linux_${arch}.tar.gz.sha256
files:
  bin/: [kubernetes:kubeadm, kubernetes:kubelet, containerd:bin/containerd, containerd:bin/containerd-shim-runc-v2, crictl:crictl]
  bin/runc: ["runc:runc.${arch}"]
  cni/: [cni-plugins:bridge, cni-plugins:host-local, cni-plugins:loopback, cni-plugins:portmap]
  master/bin/: [kubernetes:kubectl, containerd:bin/ctr, "helm:linux-${arch}/helm", registry:registry]
