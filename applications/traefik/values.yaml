global:
  checkNewVersion: false
# A new cluster has nothing that gives a LoadBalancer its address.
service:
  spec:
    type: NodePort
ports:
  web:
    nodePort: 30080
  websecure:
    nodePort: 30443
