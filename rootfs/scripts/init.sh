#!/bin/bash
# Installs and starts containerd. The kubelet is enabled, and left for the runtime to start.
source ./common.sh
install_node
