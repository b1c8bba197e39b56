format: 1
extends: [../kube-router.yaml]
pins:
  kube-router: 2.1.0
sources:
  kube-router: {pull: ["docker.io/cloudnativelabs/kube-router:v${kube-router}"]}
