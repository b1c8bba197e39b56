format: 1
extends: [kubernetes.yaml]
pins:
  kubernetes: 1.24.3
  etcd: 3.5.36
  pause: "3.7"
