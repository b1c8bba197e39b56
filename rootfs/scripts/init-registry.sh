#!/bin/bash
# Starts a master's registry.
source ./common.sh
install_registry
