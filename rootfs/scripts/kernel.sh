# shellcheck shell=bash
# Modules, sysctls and swap.

can_raise_limits() {
  local key value cap_sys_resource=24
  # In a user namespace the capability is only on paper.
  [[ ! -e /proc/self/uid_map || $(</proc/self/uid_map) == *4294967295 ]] || return
  while read -r key value; do
    [[ $key != CapBnd: ]] || break
  done </proc/1/status
  ((16#$value >> cap_sys_resource & 1))
}

# A container shares its kernel: modules and swap are not its own to change.
in_container() { [[ -e /run/systemd/container ]]; }

load_modules() {
  local module loadable=()
  ! in_container || return 0
  for module in overlay br_netfilter; do
    if [[ ! -d /sys/module/$module ]]; then
      add_note settings "module $module"
      modprobe "$module" || echo "warning: no kernel module $module; some pod networks need it" >&2
    fi
    if [[ -e /sys/module/$module/initstate ]]; then loadable+=("$module"); fi
  done
  ((${#loadable[@]} == 0)) || put_text 644 "$(printf '%s\n' "${loadable[@]}")" /etc/modules-load.d/slipway.conf
}

remember_sysctls() { # PATH... under /proc/sys
  local key value
  for key; do
    if [[ -w /proc/sys/$key ]] && ! noted settings "sysctl $key"; then
      read -r value <"/proc/sys/$key"
      echo "$value" >"$note"
    fi
  done
}

# Skips what this kernel lacks or will not let us write.
raise_sysctl() { # PATH VALUE
  local value
  [[ -w /proc/sys/$1 ]] || return 0
  remember_sysctls "$1"
  read -r value <"/proc/sys/$1"
  if ((value < $2)); then
    value=$2
    echo "$value" >"/proc/sys/$1"
  fi
  sysctls+=$'\n'"$1 = $value"
}

set_sysctls() {
  local file sysctls='# Named to come after the settings of the host.'
  # The kubelet, kube-proxy and pod networks change these, and turning on forwarding resets the first.
  remember_sysctls net/ipv4/conf/all/{accept_redirects,route_localnet} vm/{overcommit_memory,panic_on_oom} \
    kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes} net/ipv6/conf/all/forwarding \
    net/netfilter/nf_conntrack_{max,tcp_timeout_established,tcp_timeout_close_wait}
  raise_sysctl net/ipv4/ip_forward 1
  raise_sysctl net/bridge/bridge-nf-call-iptables 1
  raise_sysctl net/bridge/bridge-nf-call-ip6tables 1
  if [[ ${SLIPWAY_POD_SUBNETS:-} == *:* ]]; then
    # At 1, a host that forwards would lose the default route that its router announces.
    for file in /proc/sys/net/ipv6/conf/*/accept_ra; do
      if [[ $(<"$file") != 0 && $file != */conf/@(all|default|lo|veth*|kube-*|cni*)/* ]]; then
        raise_sysctl "${file#/proc/sys/}" 2
      fi
    done
    raise_sysctl net/ipv6/conf/all/forwarding 1
  fi
  if ! in_container; then
    raise_sysctl fs/inotify/max_user_instances 8192
    raise_sysctl fs/inotify/max_user_watches 524288
  fi
  put_text 644 "$sysctls" /etc/sysctl.d/zz-slipway.conf
}

turn_off_swap() {
  local device priority
  if in_container || [[ ${keepSwap:-} == true ]]; then
    put_drop_in kubelet 20-swap ../etc/kubelet-swap-kept.conf
    return
  fi
  put_drop_in kubelet 20-swap ../etc/kubelet-swap-off.conf
  [[ -e /proc/swaps ]] || return 0
  while read -r device _ _ _ priority; do
    [[ $device == /* ]] || continue
    printf -v device %b "${device//\\/\\0}"
    note_of settings "swap $device"
    echo "$priority" >"$note"
    swapoff "$device"
  done <<<"$(</proc/swaps)"
}

undo_settings() {
  local i name value settings=("$ledger"/settings/*)
  # Backwards, so that forwarding goes before the sysctls that it resets, and modules go last.
  for ((i = ${#settings[@]} - 1; i >= 0; i--)); do
    subject_of "${settings[i]}"
    name=${subject#* }
    value=$(<"${settings[i]}")
    case $subject in
      sysctl*) [[ -z $value || ! -w /proc/sys/$name || $(<"/proc/sys/$name") == "$value" ]] || echo "$value" >"/proc/sys/$name" ;;
      swap*) swapon --priority "$((value < 0 ? -1 : value))" "$name" ;;
      module*) modprobe --remove --quiet "$name" ;;
    esac || echo "warning: could not restore $subject" >&2
  done
}
