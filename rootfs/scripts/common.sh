# shellcheck shell=bash
# Every hook starts here, in the folder of the scripts.
set -euo pipefail
shopt -s nullglob dotglob extglob
export LC_ALL=C PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin

source ./ledger.sh
source ./units.sh
source ./kernel.sh
source ./firewall.sh
source ./node.sh
source ./registry.sh

# Outside the image's folder, which an upgrade replaces.
ledgers=/var/lib/slipway-rootfs

is_master() { [[ ${SEALOS_SYS_RUN_MODE:-} == *master* ]]; }

has() { command -v "$1" >/dev/null; }
