format: 1
extends: [kubernetes.yaml]
pins:
  kubernetes: 1.33.4
  etcd: 3.5.36
  pause: "3.10"
