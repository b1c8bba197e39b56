# shellcheck shell=bash
# The registry of a master. It serves the image's own folder, which may still be filling.

install_registry() {
  open_ledger "$ledgers/registry"
  open_firewall "${registryPort:?}/tcp" ''
  put_link "${PWD%/*}/registry" /etc/registry/content
  local affects=registry
  put_programs /usr/bin ../master/bin/registry
  put_file 644 ../etc/registry-config.yml /etc/registry/config.yml
  put_file 644 ../etc/registry.crt /etc/registry/tls.crt
  put_file 600 ../etc/registry.key /etc/registry/tls.key
  put_file 600 ../etc/registry_htpasswd /etc/registry/htpasswd
  put_unit registry
  run_unit registry
  await_registry
}

# The registry does not tell systemd when it listens.
await_registry() {
  local deadline=$((SECONDS + 60))
  until : 2>/dev/null >"/dev/tcp/127.0.0.1/$registryPort"; do
    if ((SECONDS > deadline)) || ! systemctl is-active --quiet registry; then unit_failed registry; fi
    sleep 0.02
  done
}

remove_registry() {
  [[ -d $ledgers/registry ]] || return 0
  open_ledger "$ledgers/registry"
  if is_ours "$units/registry.service"; then stop_unit registry; fi
  undo_firewall
  undo_files
  systemctl daemon-reload
  close_ledger
}
