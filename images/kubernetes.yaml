# What every Kubernetes image has, wherever its components come from.
format: 1
image: slipway/kubernetes:v${kubernetes}
pins:
  helm: 3.19.0
  runc: 1.4.1
sources:
  rootfs: {folder: ../rootfs}
labels:
  version: v${kubernetes}
env:
  sandboxImage: pause:${pause}
files:
  ./: ["rootfs:*"]
write:
  etc/kubeadm.yml: |
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: ClusterConfiguration
    imageRepository: registry.k8s.io
    dns:
      imageRepository: registry.k8s.io/coredns
      imageTag: v${coredns}
    etcd:
      local:
        imageTag: ${etcd}-0
