#!/bin/bash
# Undoes init-registry, however far it got.
source ./common.sh
remove_registry
