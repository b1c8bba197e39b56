#!/bin/bash
# Says all that keeps this image from working here. It changes nothing.
source ./common.sh
problems=()

[[ -d /run/systemd/system ]] || problems+=("systemd is not running: the hosts need it")

ledger=$ledgers/node
for unit in containerd docker kubelet; do
  for folder in "$units" /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system; do
    if [[ -e $folder/$unit.service ]] && ! is_ours "$folder/$unit.service"; then
      problems+=("$unit is already installed ($folder/$unit.service): remove it, or use another host")
      break
    fi
  done
done

if [[ $(</proc/filesystems) != *overlay* ]] && ! modprobe --dry-run --quiet overlay; then
  problems+=("the kernel has no overlay file system: install its modules")
fi

data=${criData:?}
[[ $data == /?* ]] || problems+=("criData is $data: set it to an absolute path")
until [[ -e ${data:-/} || $data != /* ]]; do data=${data%/*}; done
if [[ $(stat --file-system --format %T "${data:-/}") == overlay* ]]; then
  problems+=("$criData is on an overlay, where containers cannot be kept: set criData to a folder on a disk")
fi

# From 1.32 on, Kubernetes runs none of these on the host.
IFS=. read -r _ minor _ <<<"${SEALOS_SYS_KUBE_VERSION:?}"
if ((minor < 32)); then
  for program in conntrack ip iptables; do
    has "$program" || [[ -e ../fallback/$program ]] || problems+=("$program is missing: install the package that has it")
  done
fi

for program in ../bin/runc ../master/bin/registry; do
  [[ -x $program ]] || continue # on a worker, or where /var is mounted noexec
  output=$(LD_LIBRARY_PATH=../lib "$program" --version 2>&1) ||
    problems+=("${program##*/} cannot run here ($output): use an image for this architecture from the official set")
done

if [[ $(../bin/containerd --version 2>/dev/null) == *' '?(v)1.* ]]; then
  problems+=("the image has containerd 1, which cannot read its configuration: pin containerd 2")
fi

if ((${#problems[@]} > 0)); then
  printf '%s\n' "${problems[@]}" >&2
  exit 1
fi
