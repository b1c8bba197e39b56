# shellcheck shell=bash
# Makes changes that can be undone. Each is noted in the folder $ledger before it is made, so
# that undo_files works after an interruption at any point. A note is a file named after its path:
#
#   made/     a file or link that was not there     saved/   what was there, to be put back
#   folders/  a folder that was not there           kept/    what a data folder held before
#   data/     a folder that our programs fill       stale/   a unit whose files changed after it started

open_ledger() { # FOLDER
  ledger=$1
  [[ -d $ledger/stale ]] || (umask 077 && mkdir -p "$ledger"/{made,saved,folders,kept,data,settings,rules,stale})
}

close_ledger() {
  rm -rf "$ledger"
  rmdir "${ledger%/*}" 2>/dev/null || true
}

# note_of and subject_of answer in a variable, which saves a process for each file.
note_of() { # KIND SUBJECT
  note=${2//%/%25}
  note=$ledger/$1/${note//\//%2F}
}

subject_of() { # NOTE
  subject=${1##*/}
  subject=${subject//%2F//}
  subject=${subject//%25/%}
}

exists() { [[ -e $1 || -L $1 ]]; }

noted() { note_of "$1" "$2" && exists "$note"; }

add_note() { note_of "$1" "$2" && : >"$note"; }

is_ours() { noted made "$1" || noted saved "$1"; }

has_selinux() { [[ -e /sys/fs/selinux/enforce ]]; }

relabel() { if has_selinux; then restorecon "$1"; fi; }

make_folder() {
  [[ -n $1 && ! -d $1 ]] || return 0
  make_folder "${1%/*}"
  add_note folders "$1"
  mkdir -m 755 "$1"
  relabel "$1"
}

# Claims a path before it is written, and has the unit in $affects restarted.
claim() {
  make_folder "${1%/*}"
  if ! is_ours "$1"; then
    if exists "$1"; then
      cp -aT --remove-destination "$1" "$ledger/saving"
      note_of saved "$1"
      mv -T "$ledger/saving" "$note"
    else
      add_note made "$1"
    fi
  fi
  [[ -z ${affects:-} ]] || add_note stale "$affects"
  [[ $1 != /etc/systemd/* ]] || add_note stale systemd
  ! exists "$1.slipway-new" || rm -f "$1.slipway-new"
}

# Renaming works on a program that is running, and shows no reader half a file.
commit() {
  mv -fT "$1.slipway-new" "$1"
  relabel "$1"
}

same_content() {
  [[ -f $2 && ! -L $2 ]] || return 1
  if command -v cmp >/dev/null; then
    cmp --silent "$1" "$2"
  else # minimal hosts lack diffutils
    [[ $(sha256sum <"$1") == "$(sha256sum <"$2")" ]]
  fi
}

put_file() { # MODE SOURCE TARGET
  ! same_content "$2" "$3" || return 0
  claim "$3"
  install -m "$1" "$2" "$3.slipway-new"
  commit "$3"
}

put_text() { # MODE TEXT TARGET
  [[ ! -f $3 || $(<"$3") != "$2" ]] || return 0
  claim "$3"
  printf '%s\n' "$2" | install -m "$1" /dev/stdin "$3.slipway-new"
  commit "$3"
}

put_link() { # DESTINATION TARGET
  [[ ! -L $2 || $(readlink "$2") != "$1" ]] || return 0
  claim "$2"
  ln -s "$1" "$2.slipway-new"
  commit "$2"
}

put_programs() { # FOLDER SOURCE...
  local source target
  for source in "${@:2}"; do
    target=$1/${source##*/}
    if [[ -L $source ]]; then
      put_link "$(readlink "$source")" "$target"
    elif ! same_content "$source" "$target"; then
      claim "$target"
      # A hard link costs nothing, but would share its SELinux label with the source.
      if has_selinux || ! ln "$source" "$target.slipway-new" 2>/dev/null; then
        install -m 755 "$source" "$target.slipway-new"
      fi
      commit "$target"
    fi
  done
}

# Puts back what was at a path before we wrote it.
take_back() {
  is_ours "$1" || return 0
  rm -f "$1.slipway-new"
  if noted saved "$1"; then
    mv -fT "$note" "$1"
  else
    note_of made "$1"
    rm -f "$1" "$note"
  fi
}

# Whatever appears in these folders from now on is ours to remove.
own_data() {
  local folder entry
  for folder; do
    ! noted data "$folder" || continue
    for entry in "$folder"/*; do add_note kept "$entry"; done
    # The folder is left for its program to make, with the mode that it wants.
    entry=$folder
    while [[ -n $entry ]] && ! exists "$entry"; do
      add_note folders "$entry"
      entry=${entry%/*}
    done
    add_note data "$folder"
  done
}

list_mounts() {
  local point
  mounts=()
  while read -r _ _ _ _ point _; do
    printf -v point %b "${point//\\/\\0}"
    mounts+=("$point")
  done </proc/self/mountinfo
}

# Removes a tree, but for the mount points in it. rm --one-file-system would miss a bind mount.
remove_tree() {
  local point entry holds_mount=false
  for point in "${mounts[@]}"; do
    if [[ $point == "$1" ]]; then
      echo "left $1: something is mounted there" >&2
      return
    fi
    [[ $point != "$1"/* ]] || holds_mount=true
  done
  if $holds_mount; then
    for entry in "$1"/*; do remove_tree "$entry"; done
  else
    rm -rf --one-file-system "$1"
  fi
}

undo_files() {
  local each entry folder real i folders=("$ledger"/folders/*)
  list_mounts
  for each in "$ledger"/data/*; do
    subject_of "$each"
    folder=$subject
    real=$(realpath -m "$folder")
    for entry in "$folder"/*; do
      noted kept "$entry" || remove_tree "$real/${entry##*/}"
    done
  done
  for each in "$ledger"/{made,saved}/*; do
    subject_of "$each"
    take_back "$subject"
  done
  for ((i = ${#folders[@]} - 1; i >= 0; i--)); do # the deepest first
    subject_of "${folders[i]}"
    rmdir "$subject" 2>/dev/null || true
  done
}
