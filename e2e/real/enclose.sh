#!/usr/bin/env bash
# Runs a command in namespaces and cgroups of its own, with no route out and its files in memory.
# All of it goes when the command ends or this script's input closes, however the caller died.
#
# Usage: enclose.sh NAME COMMAND... The command also sees the files of the folder MORE_OF_USR in /usr.
set -euo pipefail
# shellcheck source=e2e/real/cgroups.sh
. "$(dirname "$0")/cgroups.sh"

case $1 in
--first)
  # Process 1 enters the cgroups alone, as cgroup v2 wants their root to be emptied later.
  enter_cgroups "$2"
  exec unshare --cgroup "$0" --inside "${@:3}"
  ;;
--inside)
  mount_sys
  mount -t tmpfs -o mode=755 tmpfs /run
  mount -t overlay -o "lowerdir=/usr:$MORE_OF_USR" overlay /usr
  ip link set lo up
  exec 3<&0
  read -r _ <&3 &
  TMPDIR=/run "${@:2}" 3<&- &
  # The exit of process 1 kills the rest.
  wait -n
  ;;
*)
  name=$1
  trap 'remove_cgroups "$name"' EXIT
  unshare --net --mount --ipc --pid --fork --kill-child --mount-proc "$0" --first "$@"
  ;;
esac
