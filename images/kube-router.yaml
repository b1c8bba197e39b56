format: 1
image: slipway/kube-router:v${kube-router}
sources:
  application: {folder: ../applications/kube-router}
env:
  kubeRouterImage: docker.io/cloudnativelabs/kube-router:v${kube-router}
files:
  ./: ["application:*"]
