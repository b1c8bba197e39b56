message: Hello from Slipway
replicas: 1
image: busybox:1
service:
  type: NodePort
  # Kubernetes picks a port if this is 0.
  nodePort: 0
