#!/usr/bin/env bash
# Checks the models of the watchdog's and the gate's protocols with Spin. Each must keep its rules, and must
# break one with each flaw put in.
set -euo pipefail
folder=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
command -v spin >/dev/null || { echo "Install Spin first: apt-get install spin" >&2 && exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# FLAW [HALT], in $model.
check() {
  # A search by breadth finds a flaw soonest, and one by depth needs the least memory to find none.
  local expected=1 search=(-O1 -DBFS) errors
  [[ $1 == NONE ]] && expected=0 search=(-O2)
  spin "-DFLAW=$1" "-DHALT=${2-NEVER}" -a "$folder/$model.pml" >log
  cc "${search[@]}" -w -DSAFETY -DNOREDUCE -DMEMLIM=4096 pan.c -o pan
  ./pan -E -w24 -m3000000 >log || true
  errors=$(grep -oP 'errors: \K\d+' log || true)
  if [[ $errors != "$expected" ]] || grep -qE 'MEMLIM|out of memory|depth too small' log; then
    cat log
    echo "$model $*: expected $expected errors" >&2
    return 1
  fi
  echo "$model $*: $errors errors in $(grep -oP '\S+(?= states, stored)' log) states"
}

model=watchdog
for halt in NEVER SLEEPS PAUSES; do
  check NONE "$halt"
done
for flaw in BOUND_OF_TWO_TIMEOUTS ONE_QUIET_WITNESS WRITES_IGNORED PERMIT_FROM_ITS_ARRIVAL \
  DOUBTFUL_TERMS_IGNORED DISARM_ON_REFUSAL OPEN_WITHOUT_PERMIT TERMS_SAVED_AFTER_THE_WRITE \
  SLOW_UNDER_AN_EARLIER_PERMIT SUCCESSOR_ASKS_AS_USUAL FORGETFUL_WITNESS_TRUSTED; do
  check "$flaw"
done
check CLOCK_STOPS_IN_SLEEP SLEEPS
check FED_AFTER_RUNNING_OUT SLEEPS
check ORDER_WITHOUT_VERSION PAUSES
check ORDER_NOT_SAVED PAUSES

model=gate
for flaw in NONE BOUND_TOO_SHORT ONE_QUIET_WITNESS PERMIT_FROM_ITS_ARRIVAL DEADLINE_FROM_THE_CALL \
  WITNESSES_OPEN_IT SUCCESSOR_OPENS_IT ORDER_WITHOUT_VERSION CLEARED_BEFORE_THE_ORDER ORDER_IGNORED \
  REMOVED_ON_REFUSAL NO_NODE_IS_CLEARED NO_GATE_OPENS_AGAIN; do
  check "$flaw"
done
