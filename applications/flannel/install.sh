#!/bin/bash
# Installs flannel with the pod ranges that kubeadm was given. Arguments go to helm.
set -euo pipefail

config=$(kubectl -n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}')
ipv4="" ipv6=""
for range in $(sed -n 's/^ *podSubnet: *//p' <<<"$config" | tr ",\"'" ' '); do
  if [[ $range == *:* ]]; then ipv6=$range; else ipv4=$range; fi
done

helm upgrade --install flannel charts/flannel.tgz --namespace kube-flannel --create-namespace \
  --set-string "podCidr=$ipv4" --set-string "podCidrv6=$ipv6" "$@"
