#!/usr/bin/env bash
# Takes each of the main safety rules out in turn, in a copy of the source. The random histories must
# then find the harm that it prevents.
#
# Usage: flaws.sh [PATTERN], to try only the flaws whose names match.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target} RUST_BACKTRACE=0
# Some of the harms come about in only one history of several hundred.
export HISTORIES=${HISTORIES:-10000}
source=$PWD copy=$CARGO_TARGET_DIR/flaws missed=0 wanted=${1-}

# NAME [FILE OLD NEW]..., with each file under $folder. The test $histories must report $harm.
flaw() {
  local name=$1 file text seeds
  shift
  [[ $name =~ $wanted ]] || return 0
  rm -rf "$copy" && mkdir -p "$copy"
  git -C "$source" ls-files -z | (cd "$source" && xargs -0 cp --parents --target-directory "$copy")
  while (($#)); do
    file=$copy/$folder/$1
    text=$(<"$file")
    [[ $text == *"$2"* ]] || { echo "$name: $1 no longer has: $2" >&2 && exit 1; }
    printf '%s\n' "${text/"$2"/"$3"}" >"$file"
    shift 3
  done
  # The setting gives the build a name of its own, or cargo would take it for one of the real source.
  (cd "$copy" && cargo test --workspace --config profile.test.package.node-recovery.debug=false \
    --lib "$histories" >log 2>&1) || true
  if seeds=$(grep -m 1 -oP "^broken: $harm, by the seeds \[\K[^]]+" "$copy/log"); then
    echo "found, first by seed ${seeds%%,*}: $name"
  else
    echo "MISSED: $name"
    tail -n 5 "$copy/log"
    missed=1
  fi
}

folder=src/plan histories=random_histories_keep harm='under default settings, \S+ has two writers'
flaw "The timer moves any volume" \
  recovery/verdict.rs ' || objections.volume(info).is_some()' ''
harm='our taint lets a pod go that must stay'
flaw "No pod is kept" \
  recovery/work/keeping.rs 'if !must_stay {' 'if true {'
harm='a node is released whose old mount could come back to life'
flaw "A node need not reboot" \
  recovery/releasing.rs '(settings.require_reboot || checkpoint.needs_reboot)' 'settings.require_reboot'

folder=src/self_fencing histories=watchdog_histories harm='there is proof while the machine runs'
flaw "The bound counts the device's timeout twice" \
  mechanism/watchdog/bound.rs '3 * device_timeout' '2 * device_timeout'
flaw "One quiet witness is enough for proof" \
  proof.rs 'rules::needed_for_proof(status.witnesses.len())' '1'
flaw "The witnesses are not asked" \
  proof.rs 'ends[majority - 1].max(unwritten_since + takes)' 'unwritten_since + takes'
flaw "Writes of the status are ignored" \
  proof.rs 'ends[majority - 1].max(unwritten_since + takes)' 'ends[majority - 1]'
flaw "A slow permit counts as a usual one" \
  proof.rs 'it.quiet_for + slow' 'it.quiet_for + slow.min(takes)'
flaw "A refused write counts as a withdrawal" \
  agent/writes.rs 'Written::Unknown => {}' 'Written::Unknown => self.writes.may_say_armed &= !is_last,'
flaw "A permit lasts from when it is given" \
  caller.rs 'then_some(call.at)' 'then_some(now)'
flaw "A change of witnesses that is in doubt is ignored" \
  permit.rs 'status.armed && !self.terms.contains(&terms)' 'false'
flaw "The agent disarms before its withdrawal is stored" \
  agent/guarding.rs 'if self.writes.may_say_armed {' 'if self.writes.may_say_armed && !self.mechanism.is_guarding() {'
flaw "A new agent takes the device over with no permit" \
  mechanism/watchdog.rs ' && self.problem.is_none() && permit.is_valid(now)' ' && self.problem.is_none()'
harm='a machine that is proven off runs on'
flaw "The order that is proof is ignored" \
  witness.rs ' || self.proven_off.as_ref() == Some(&plea.boot_id)' ''
harm='a healthy node is reset by what FencingReady did not name'
flaw "A restarted agent has forgotten its terms" \
  agent/memory.rs 'Permit::under(memory.terms)' 'Permit::default()'
flaw "A witness leaves although it is needed" \
  agent/stopping.rs ' && !self.book.is_needed(now)' ''
flaw "The loss of a domain is not weighed" \
  topology.rs 'it.count > 1' 'it.count > 99'

histories=gate_histories harm='a gate is open after proof'
flaw "Gate: the bound is shorter than the permit" \
  mechanism/gate.rs 'permit + permit / 50 + Duration::from_millis(100)' 'permit * 9 / 10'
flaw "Gate: one quiet witness is enough for proof" \
  proof.rs 'rules::needed_for_proof(status.witnesses.len())' '1'
flaw "Gate: a permit lasts from when it is given" \
  caller.rs 'then_some(call.at)' 'then_some(now)'
# The agent passes on the time that is left, as a negative deadline, and the kernel counts it from the call.
flaw "Gate: the deadline counts from when the kernel gets it" \
  mechanism/gate.rs 'self.set(Setting { deadline, ..earlier })' \
  'self.set(Setting { deadline, ..earlier }).map(|it|
     if deadline > now { Command::Set(Setting { deadline: Moment(now.0 - deadline.0), ..earlier }) } else { it })' \
  ../simulation/host.rs 'gate::Command::Set(setting)) => {' \
  'gate::Command::Set(mut setting)) => {
     if setting.deadline.0 < 0 { setting.deadline.0 = self.clock.read(now).0 - setting.deadline.0 }'
flaw "Gate: witnesses open a closed gate" \
  agent.rs ' && !self.is_gate_closed(now)' ''
flaw "Gate: a new agent starts with a new deadline" \
  mechanism/gate.rs 'Event::Found(deadline) => {' 'Event::Found(_) => { let deadline = now + Duration::from_secs(3);'
flaw "Gate: a write that finds an order opens the gate" \
  agent.rs 'self.is_resetting || self.object' 'self.is_resetting || self.mechanism.gate().is_none() && self.object'
folder=src/plan histories=random_histories_keep
# This is what the API server does with a write that has no resourceVersion.
flaw "Gate: the order is stored whatever has been written since the quiet" \
  ../simulation/agents.rs 'if Some(stored.version) == *version' 'if Some(stored.version) == *version || spec.proven_off'
harm='a node that is running is cleared'
flaw "Gate: a node is cleared before its order is stored" \
  fencing/proof.rs 'if watchdog.is_some_and(' \
  'if fences.gate().is_some_and(|it| it.vigil.as_ref().is_some_and(|it| it.order_on.is_some())) || watchdog.is_some_and('
exit "$missed"
