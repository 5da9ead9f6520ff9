#!/usr/bin/env bash
# Takes each of eight rules out of the watchdog protocol in turn, in a copy of the source. The site's
# random histories must then find proof while the machine runs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target} RUST_BACKTRACE=0
source=$PWD copy=$CARGO_TARGET_DIR/flaws missed=0

# NAME [FILE OLD NEW]..., with each file under src/watchdog.
flaw() {
  local name=$1 file text seeds
  shift
  rm -rf "$copy" && mkdir -p "$copy"
  git -C "$source" ls-files -z | (cd "$source" && xargs -0 cp --parents --target-directory "$copy")
  while (($#)); do
    file=$copy/src/watchdog/$1
    text=$(<"$file")
    [[ $text == *"$2"* ]] || { echo "$name: $1 no longer has: $2" >&2 && exit 1; }
    printf '%s\n' "${text/"$2"/"$3"}" >"$file"
    shift 3
  done
  # The setting gives the build a name of its own, or cargo would take it for one of the real source.
  (cd "$copy" && cargo test --workspace --config profile.test.package.node-recovery.debug=false \
    --bin node-recovery watchdog_histories >log 2>&1) || true
  if seeds=$(grep -oP '^broken: there is proof while the machine runs, by the seeds \[\K[^]]+' "$copy/log"); then
    echo "found, first by seed ${seeds%%,*}: $name"
  else
    echo "MISSED: $name"
    tail -n 5 "$copy/log"
    missed=1
  fi
}

flaw "The bound counts the device's timeout twice" \
  rules.rs '3 * device_timeout' '2 * device_timeout'
flaw "One quiet witness is enough for proof" \
  proof.rs 'rules::needed_for_proof(status.witnesses.len())' '1'
flaw "The witnesses are not asked" \
  proof.rs 'unwritten_since.max(now - quiet_for)' 'unwritten_since'
flaw "Writes of the status are ignored" \
  proof.rs 'unwritten_since.max(now - quiet_for)' 'now - quiet_for'
flaw "A permit lasts from when it is given" \
  caller.rs 'then_some(call.at)' 'then_some(now)'
flaw "A change of witnesses that is in doubt is ignored" \
  permit.rs 'status.armed && !self.terms.contains(&terms)' 'false'
flaw "The agent disarms before its withdrawal is stored" \
  agent/device.rs 'if self.writes.may_say_armed {' 'if self.writes.may_say_armed && !self.device.is_open() {'
flaw "A new agent opens the device with no permit" \
  agent/device.rs 'if self.writes.may_say_armed {' \
  'if self.object.is_none() && self.device.hold == Hold::None { effects.push(Effect::Open) }
   if self.writes.may_say_armed {'
exit "$missed"
