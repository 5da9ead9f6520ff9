#!/usr/bin/env bash
# What the lab does with PostgreSQL from outside its pod.
#
# Usage: postgres.sh connect ADDRESS   Runs the statements on its input, until one fails.
#        postgres.sh read DISK         Prints the commits in the database on a copy of a disk.
set -euo pipefail
programs=(/usr/lib/postgresql/*/bin)
PATH=${programs[-1]}:$PATH

case $1 in
connect)
  exec psql --no-psqlrc --set ON_ERROR_STOP=1 --host "$2" --username postgres
  ;;
read)
  copy=$(mktemp -d -p /run)
  # With -c it reads the files even if the bitmaps of free blocks are damaged.
  debugfs -c -R "rdump /database $copy" "$2"
  chown -R nobody "$copy"
  cd "$copy"
  setpriv --reuid nobody postgres --single -D database -c exit_on_error=on postgres \
    <<<"COPY commits TO '$copy/commits'" >&2
  cat commits
  ;;
*) exit 2 ;;
esac
