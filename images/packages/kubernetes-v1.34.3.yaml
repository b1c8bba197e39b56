format: 1
extends: [kubernetes.yaml]
pins:
  kubernetes: 1.34.3
  etcd: 3.6.17
  pause: "3.10.1"
