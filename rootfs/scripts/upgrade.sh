#!/bin/bash
# Brings a joined host to this image, newer or older. Containers keep running, and so does the old kubelet.
source ./common.sh
install_node
if is_master && [[ -z ${SLIPWAY_REGISTRY_URL:-} ]]; then install_registry; else remove_registry; fi
