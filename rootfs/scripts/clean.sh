#!/bin/bash
# Undoes init, however far it got.
source ./common.sh
remove_node
