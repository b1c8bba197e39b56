format: 1
extends: [../kube-router.yaml, base.yaml]
pins:
  iproute2: 6.1.0
  kube-router: 2.1.0
sources:
  iproute2: {debian: [iproute2, libbpf1, libelf1, zlib1g, libbsd0, libmd0, libcap2]}
  kube-router:
    go:
      modules: [github.com/cloudnativelabs/kube-router/v2]
      with:
        # The Kubernetes libraries, at the versions that are already compiled for CoreDNS.
        - github.com/coredns/coredns@v1.15.0
        # Dials its peers after 1 to 2 s, where the version that kube-router names waits 5 to 10 s.
        - github.com/osrg/gobgp/v3@v3.37.0
      programs: {kube-router: github.com/cloudnativelabs/kube-router/v2/cmd/kube-router}
      stamp:
        github.com/cloudnativelabs/kube-router/v2/pkg/version.Version: v${kube-router}
layers:
  kube-router:
    files:
      etc/: [iproute2:etc/iproute2]
      lib/: ["iproute2:usr/lib/*/lib*.so*", "iproute2:lib/*/lib*.so.*"]
      usr/sbin/: [iproute2:bin/ip]
      usr/local/bin/: [kube-router:kube-router]
containers:
  kube-router:
    image: docker.io/cloudnativelabs/kube-router:v${kube-router}
    layers: [busybox, glibc, netfilter, kube-router]
    env: [XTABLES_LIBDIR=/usr/lib/xtables]
    entrypoint: [/usr/local/bin/kube-router]
