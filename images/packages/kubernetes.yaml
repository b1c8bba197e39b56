format: 1
extends: [../kubernetes.yaml, base.yaml]
pins:
  ca-certificates: 2026.7.22
  cni-plugins: 1.3.0
  containerd: 2.2.10
  coredns: 1.15.0
  crictl: 1.37.0
  libseccomp: 2.6.0
  nftables: 1.0.6
  registry: 2.8.2
  sandbox: "1"
sources:
  ca-certificates: {conda: [ca-certificates]}
  cni-plugins: {conda: [cni-plugins]}
  helm: {conda: [kubernetes-helm]}
  kubernetes: {conda: [kubernetes-server, kubernetes-node, kubernetes-client]}
  libseccomp: {conda: [libseccomp]}
  runc: {conda: [runc]}
  nftables: {debian: [nftables, libnftables1, libjansson4, libgmp10, libedit2, libtinfo6, libbsd0, libmd0]}
  registry: {debian: [docker-registry]}
  containerd:
    go:
      modules: [github.com/containerd/containerd/v2]
      programs:
        containerd: github.com/containerd/containerd/v2/cmd/containerd
        containerd-shim-runc-v2: github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2
        ctr: github.com/containerd/containerd/v2/cmd/ctr
      tags: [no_btrfs, no_devmapper, no_zfs, no_tracing, urfave_cli_no_docs, grpcnotrace]
      stamp:
        github.com/containerd/containerd/v2/version.Version: v${containerd}
  crictl:
    go:
      modules: [sigs.k8s.io/cri-tools]
      # On CoreDNS's versions of the Kubernetes libraries, which are then compiled once.
      with: [github.com/coredns/coredns@v1.15.0]
      programs: {crictl: sigs.k8s.io/cri-tools/cmd/crictl}
      stamp:
        sigs.k8s.io/cri-tools/pkg/version.Version: v${crictl}
  etcd:
    go:
      modules: [go.etcd.io/etcd/server/v3, go.etcd.io/etcd/etcdctl/v3, go.etcd.io/etcd/etcdutl/v3]
      programs:
        etcd: go.etcd.io/etcd/server/v3
        etcdctl: go.etcd.io/etcd/etcdctl/v3
        etcdutl: go.etcd.io/etcd/etcdutl/v3
  coredns:
    go:
      modules: [github.com/coredns/coredns]
      programs: {coredns: .}
      # Without the plugins for clouds and other databases, which take minutes to compile.
      main: |
        package main

        import (
          "github.com/coredns/coredns/coremain"
          _ "github.com/coredns/coredns/plugin/acl"
          _ "github.com/coredns/coredns/plugin/any"
          _ "github.com/coredns/coredns/plugin/autopath"
          _ "github.com/coredns/coredns/plugin/bind"
          _ "github.com/coredns/coredns/plugin/bufsize"
          _ "github.com/coredns/coredns/plugin/cache"
          _ "github.com/coredns/coredns/plugin/cancel"
          _ "github.com/coredns/coredns/plugin/debug"
          _ "github.com/coredns/coredns/plugin/errors"
          _ "github.com/coredns/coredns/plugin/file"
          _ "github.com/coredns/coredns/plugin/forward"
          _ "github.com/coredns/coredns/plugin/header"
          _ "github.com/coredns/coredns/plugin/health"
          _ "github.com/coredns/coredns/plugin/hosts"
          _ "github.com/coredns/coredns/plugin/k8s_external"
          _ "github.com/coredns/coredns/plugin/kubernetes"
          _ "github.com/coredns/coredns/plugin/loadbalance"
          _ "github.com/coredns/coredns/plugin/log"
          _ "github.com/coredns/coredns/plugin/loop"
          _ "github.com/coredns/coredns/plugin/metadata"
          _ "github.com/coredns/coredns/plugin/metrics"
          _ "github.com/coredns/coredns/plugin/minimal"
          _ "github.com/coredns/coredns/plugin/ready"
          _ "github.com/coredns/coredns/plugin/reload"
          _ "github.com/coredns/coredns/plugin/rewrite"
          _ "github.com/coredns/coredns/plugin/template"
        )

        func main() { coremain.Run() }
  # Does the job of Kubernetes's pause program, for which there is no package.
  sandbox:
    go:
      programs: {pause: .}
      main: |
        package main

        import (
          "os"
          "os/signal"
          "syscall"
        )

        func main() {
          signal.Ignore(syscall.SIGCHLD) // the kernel then reaps the pod's orphans
          stop := make(chan os.Signal, 1)
          signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
          <-stop
        }
files:
  bin/:
    - kubernetes:bin/kubeadm
    - kubernetes:bin/kubelet
    - containerd:containerd*
    - runc:bin/runc
    - crictl:crictl
  cni/:
    - cni-plugins:lib/cni/bridge
    - cni-plugins:lib/cni/host-local
    - cni-plugins:lib/cni/loopback
    - cni-plugins:lib/cni/portmap
  lib/: ["libseccomp:lib/libseccomp.so.*", conntrack:usr/sbin/conntrack, "conntrack:usr/lib/*/lib*.so.*"]
  fallback/: [scripts:conntrack]
  master/bin/: [kubernetes:bin/kubectl, containerd:ctr, helm:bin/helm]
  master/bin/registry: [registry:usr/bin/docker-registry]
layers:
  kube-apiserver: {files: {usr/local/bin/: [kubernetes:bin/kube-apiserver]}}
  kube-controller-manager: {files: {usr/local/bin/: [kubernetes:bin/kube-controller-manager]}}
  kube-scheduler: {files: {usr/local/bin/: [kubernetes:bin/kube-scheduler]}}
  kube-proxy: {files: {usr/local/bin/: [kubernetes:bin/kube-proxy]}}
  nftables:
    files:
      lib/: ["nftables:usr/lib/*/lib*.so.*", "nftables:lib/*/libtinfo.so.*"]
      usr/sbin/: [nftables:usr/sbin/nft]
  etcd: {files: {usr/local/bin/: ["etcd:etcd*"]}}
  coredns:
    files:
      coredns: [coredns:coredns]
      etc/ssl/certs/ca-certificates.crt: [ca-certificates:ssl/cacert.pem]
  pause: {files: {pause: [sandbox:pause]}}
containers:
  kube-apiserver:
    image: registry.k8s.io/kube-apiserver:v${kubernetes}
    layers: [glibc, kube-apiserver]
    cmd: [kube-apiserver]
  kube-controller-manager:
    image: registry.k8s.io/kube-controller-manager:v${kubernetes}
    layers: [glibc, kube-controller-manager]
    cmd: [kube-controller-manager]
  kube-scheduler:
    image: registry.k8s.io/kube-scheduler:v${kubernetes}
    layers: [glibc, kube-scheduler]
    cmd: [kube-scheduler]
  kube-proxy:
    image: registry.k8s.io/kube-proxy:v${kubernetes}
    layers: [busybox, glibc, netfilter, nftables, kube-proxy]
    env: [XTABLES_LIBDIR=/usr/lib/xtables]
    cmd: [kube-proxy]
  etcd:
    image: registry.k8s.io/etcd:${etcd}-0
    layers: [etcd]
    cmd: [etcd]
  coredns:
    image: registry.k8s.io/coredns/coredns:v${coredns}
    layers: [coredns]
    entrypoint: [/coredns]
  # kubeadm asks for this tag, and cannot be told another.
  pause:
    image: registry.k8s.io/pause:${pause}
    layers: [pause]
    entrypoint: [/pause]
    user: "65535:65535"
  busybox:
    image: docker.io/library/busybox:1
    layers: [busybox]
    cmd: [sh]
