# shellcheck shell=bash
# What every host gets: containerd, the kubelet and their tools.

install_containerd() {
  local config limits=''
  config=$(<../etc/config.toml)
  if can_raise_limits; then
    limits=../etc/containerd-limits.conf
  else
    config=${config/restrict_oom_score_adj = false/restrict_oom_score_adj = true}
  fi
  local affects=containerd
  put_programs /usr/bin ../bin/containerd
  put_text 644 "$config" /etc/containerd/config.toml
  put_unit containerd
  put_drop_in containerd 10-limits "$limits"
}

# containerd reads these for each pull.
install_mirror() {
  local mirror=/etc/containerd/certs.d/_default
  if [[ -f ../etc/registry-ca.crt ]]; then
    put_file 644 ../etc/registry-ca.crt "$mirror/ca.crt"
    put_file 600 ../etc/hosts.toml "$mirror/hosts.toml"
  else
    put_text 600 "$(grep -v '^ca = ' ../etc/hosts.toml)" "$mirror/hosts.toml"
    take_back "$mirror/ca.crt"
  fi
}

install_programs() {
  local program
  put_programs /usr/lib/slipway/lib ../lib/*
  put_programs /usr/bin ../bin/!(containerd)
  put_programs /opt/cni/bin ../cni/*
  if is_master; then put_programs /usr/bin ../master/bin/!(registry); fi
  for program in ../fallback/*; do
    if is_ours "/usr/bin/${program##*/}" || ! has "${program##*/}"; then put_programs /usr/bin "$program"; fi
  done
}

install_node() {
  local open=10250/tcp,10256/tcp,${nodePorts:?}/tcp,$nodePorts/udp,${podNetworkPorts:-}
  if is_master; then open+=,${SLIPWAY_API_PORT:-6443}/tcp,2379-2380/tcp; fi
  open_ledger "$ledgers/node"
  own_data "${criData:?}" /run/containerd /run/nri /etc/cni/net.d /opt/cni/bin /var/lib/cni \
    /usr/libexec/kubernetes /var/log/pods /var/log/containers
  make_folder /lib/modules # kube-proxy mounts it, and containerd would make it unnoted
  load_modules
  set_sysctls
  turn_off_swap
  open_firewall "$open" "${SLIPWAY_POD_SUBNETS:-},${SLIPWAY_SERVICE_SUBNETS:-}"
  install_containerd
  install_programs
  install_mirror
  put_file 644 ../etc/crictl.yaml /etc/crictl.yaml
  put_unit kubelet
  put_drop_in kubelet 10-kubeadm ../etc/10-kubeadm.conf
  run_unit containerd
}

# Pods are normally gone by now. These are the ones that a broken runtime could not remove.
stop_containers() {
  local state i data
  # Stopping the unit spares the shims.
  systemctl kill --signal=KILL containerd 2>/dev/null || true
  stop_unit containerd
  for state in /run/containerd/runc/*/*; do
    runc --root "${state%/*}" delete --force "${state##*/}" || true
  done
  stop_unit kubepods.slice
  for state in /run/containerd/io.containerd.runtime.v2.task/k8s.io/*/config.json; do
    if [[ $(<"$state") =~ /run/netns/cni-[0-9a-f-]+ ]]; then
      umount --lazy "${BASH_REMATCH[0]}" 2>/dev/null || true
      rm -f "${BASH_REMATCH[0]}"
    fi
  done
  data=$(realpath -m "${criData:?}")
  list_mounts
  for ((i = ${#mounts[@]} - 1; i >= 0; i--)); do
    case ${mounts[i]} in
      /run/containerd/io.containerd.* | "$data"/tmpmounts/*) umount --lazy "${mounts[i]}" || true ;;
    esac
  done
}

remove_node() {
  [[ -d $ledgers/node ]] || return 0
  open_ledger "$ledgers/node"
  if is_ours "$units/kubelet.service"; then stop_unit kubelet; fi
  if is_ours "$units/containerd.service"; then stop_containers; fi
  undo_firewall
  undo_settings
  undo_files
  systemctl daemon-reload
  close_ledger
}
