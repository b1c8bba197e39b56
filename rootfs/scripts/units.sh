# shellcheck shell=bash
units=/etc/systemd/system

put_unit() { # NAME
  put_file 644 "../etc/$1.service" "$units/$1.service"
  affects='' put_link "$units/$1.service" "$units/multi-user.target.wants/$1.service"
}

# Without a source, removes the drop-in that an earlier run left.
put_drop_in() { # UNIT NAME SOURCE
  local target=$units/$1.service.d/$2.conf
  if [[ -n $3 ]]; then
    put_file 644 "$3" "$target"
  elif is_ours "$target"; then
    claim "$target"
    take_back "$target"
  fi
}

unit_failed() {
  journalctl --no-pager --quiet --lines 15 --unit "$1" >&2 || true
  echo "$1 did not start: see journalctl -u $1" >&2
  exit 1
}

# Starts a unit, or restarts it if its files have changed since it started.
run_unit() {
  local verb=start
  if noted stale systemd; then
    systemctl daemon-reload
    rm "$note"
  fi
  if noted stale "$1"; then verb=restart; fi
  systemctl "$verb" "$1" || unit_failed "$1"
  rm -f "$note"
}

# Fails only if the unit is still running.
stop_unit() {
  systemctl stop "$1" 2>/dev/null || ! systemctl is-active --quiet "$1"
  systemctl reset-failed "$1" 2>/dev/null || true
}
