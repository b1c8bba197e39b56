#!/bin/bash
# Installs kube-router with the API's address and the ranges that kubeadm was given.
set -euo pipefail

config=$(kubectl -n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}')
setting() { sed -n "s/^ *$1: *//p" <<<"$config" | tr -d "\"'"; }

endpoint=$(setting controlPlaneEndpoint)
[[ $endpoint =~ :[0-9]+$ ]] || endpoint+=:6443
host=${endpoint%:*}
pods=$(setting podSubnet)
: "${pods:?kube-router needs networking.podSubnet in the ClusterConfiguration}"

# The API is reached by its own name, so that the pods need not wait for kube-proxy.
kubectl set env --local -f manifests/kube-router.yaml -o yaml \
  KUBERNETES_SERVICE_HOST="${host//[][]/}" KUBERNETES_SERVICE_PORT="${endpoint##*:}" \
  POD_SUBNETS="$pods" SERVICE_SUBNETS="$(setting serviceSubnet)" EXTRA_ARGS="${KUBE_ROUTER_ARGS:-}" |
  kubectl apply -f manifests/rbac.yaml -f -
