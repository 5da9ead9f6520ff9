#!/usr/bin/env bash
# Checks the model of the watchdog's protocol with Spin. The protocol must keep its rules, and must break
# one with each flaw put in.
set -euo pipefail
model=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/watchdog.pml
command -v spin >/dev/null || { echo "Install Spin first: apt-get install spin" >&2 && exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# HALT FLAW
check() {
  # A search by breadth finds a flaw soonest, and one by depth needs the least memory to find none.
  local expected=1 search=(-O1 -DBFS) errors
  [[ $2 == NONE ]] && expected=0 search=(-O2)
  spin "-DHALT=$1" "-DFLAW=$2" -a "$model" >log
  cc "${search[@]}" -w -DSAFETY -DNOREDUCE -DMEMLIM=4096 pan.c -o pan
  ./pan -E -w24 -m3000000 >log || true
  errors=$(grep -oP 'errors: \K\d+' log || true)
  if [[ $errors != "$expected" ]] || grep -qE 'MEMLIM|out of memory|depth too small' log; then
    cat log
    echo "HALT=$1 FLAW=$2: expected $expected errors" >&2
    return 1
  fi
  echo "HALT=$1 FLAW=$2: $errors errors in $(grep -oP '\S+(?= states, stored)' log) states"
}

for halt in NEVER SLEEPS PAUSES; do
  check "$halt" NONE
done
for flaw in BOUND_OF_TWO_TIMEOUTS ONE_QUIET_WITNESS WRITES_IGNORED PERMIT_FROM_ITS_ARRIVAL \
  DOUBTFUL_TERMS_IGNORED DISARM_ON_REFUSAL OPEN_WITHOUT_PERMIT TERMS_SAVED_AFTER_THE_WRITE \
  SLOW_UNDER_AN_EARLIER_PERMIT SUCCESSOR_ASKS_AS_USUAL FORGETFUL_WITNESS_TRUSTED; do
  check NEVER "$flaw"
done
check SLEEPS CLOCK_STOPS_IN_SLEEP
check SLEEPS FED_AFTER_RUNNING_OUT
check PAUSES ORDER_WITHOUT_VERSION
check PAUSES ORDER_NOT_SAVED
