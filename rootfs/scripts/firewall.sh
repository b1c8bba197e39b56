# shellcheck shell=bash
# Adds rules to a running firewalld or ufw. A rule that the host already has stays the host's.

firewalld_allow() { # ZONE KIND VALUE...
  local scope value present missing
  for scope in '' --permanent; do
    present=" $(firewall-cmd ${scope:+"$scope"} --zone="$1" "--list-$2s") "
    missing=()
    for value in "${@:3}"; do
      [[ $present != *" $value "* ]] || continue
      add_note rules "firewalld $1 $2 $value $scope"
      missing+=("--add-$2=$value")
    done
    ((${#missing[@]} == 0)) || firewall-cmd --quiet ${scope:+"$scope"} --zone="$1" "${missing[@]}"
  done
}

ufw_allow() { # RULE...
  local rule present words
  present=$(ufw show added)$'\n'
  for rule; do
    [[ $present != *$'\n'"ufw $rule"@($'\n'| comment)* ]] || continue
    add_note rules "ufw $rule"
    read -ra words <<<"$rule"
    ufw "${words[@]}" >/dev/null
  done
}

open_firewall() { # PORTS SUBNETS, each a list with commas
  local ports subnets zone each rules=()
  read -ra ports <<<"${1//,/ }"
  read -ra subnets <<<"${2//,/ }"
  if has firewall-cmd && systemctl is-active --quiet firewalld; then
    for zone in $({ firewall-cmd --get-default-zone && firewall-cmd --get-active-zones; } | grep -o '^[^ ]*' | sort -u); do
      [[ $zone == @(trusted|drop|block) ]] || firewalld_allow "$zone" port "${ports[@]}"
    done
    ((${#subnets[@]} == 0)) || firewalld_allow trusted source "${subnets[@]}"
  elif has ufw && [[ $(ufw status) == 'Status: active'* ]]; then
    for each in "${ports[@]}"; do rules+=("allow ${each/-/:}"); done
    for each in ${subnets[@]+"${subnets[@]}"}; do rules+=("allow from $each" "route allow from $each" "route allow to $each"); done
    ufw_allow "${rules[@]}"
  fi
}

undo_firewall() {
  local each words removals
  local -A batches=() # firewall-cmd takes a second to start, so like rules share a call
  for each in "$ledger"/rules/*; do
    subject_of "$each"
    read -ra words <<<"$subject"
    case $subject in
      'ufw route '*) ufw route delete "${words[@]:2}" ;;
      ufw*) ufw delete "${words[@]:1}" ;;
      firewalld*) batches["${words[2]} --zone=${words[1]} ${words[4]:-}"]+=" --remove-${words[2]}=${words[3]}" ;;
    esac >/dev/null || echo "warning: could not remove the rule $subject" >&2
  done
  for each in "${!batches[@]}"; do
    read -ra removals <<<"${each#* }${batches[$each]}"
    if systemctl is-active --quiet firewalld; then
      firewall-cmd "${removals[@]}"
    elif [[ ${removals[1]} == --permanent ]]; then
      firewall-offline-cmd "${removals[0]}" "${removals[@]:2}"
    fi >/dev/null || echo "warning: could not undo in firewalld: ${removals[*]}" >&2
  done
}
