format: 1
extends: [kubernetes.yaml]
pins:
  kubernetes: 1.34.3
  etcd: 3.6.5
  coredns: 1.12.1
  pause: "3.10.1"
