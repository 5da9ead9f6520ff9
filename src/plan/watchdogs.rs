//! What each node's NodeWatchdog should ask of its agent: whether to arm, and with which witnesses.
//!
//! A node is armed only while its policy could act on the proof, because a reset that frees nothing is only
//! harm. The reset order that completes a proof is stored here. An order for a node that still runs is given
//! like any power-off, in `recovery/fencing.rs`, and taken back here.

mod choice;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::gate;
use super::{Action, Cache, Failure, NodeInfo, Outcome, SpecWrite, Step, Target, Timer};
use crate::api::{Arming, Evidence, NodeWatchdogSpec, Witness};
use crate::model::{Backoff, Moment, Name, Restraint, Watchdog, control_plane_survives};
use crate::self_fencing::weakness::Weakness;

const MAX_UNDER_WAY: usize = 16;
/// Choosing witnesses takes a pass over all nodes, so changes are collected for this long.
const CHOOSE_EVERY: Duration = Duration::from_secs(2);
const AFTER_FAILURE: Backoff =
    Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(30) };

#[derive(Default)]
pub struct Watchdogs {
    choice: choice::Choice,
    /// When the choice was made, and the cache's count of changes then.
    chosen: Option<(Moment, u64)>,
    under_way: BTreeSet<Name>,
    /// By node: how often its write has failed in a row, and when to try again.
    failed: BTreeMap<Name, (usize, Moment)>,
}

impl Watchdogs {
    /// The writes to start now. Writes that give a reset order or take it back come first.
    pub fn writes(&mut self, cache: &Cache, nodes: &[NodeInfo]) -> Vec<Action> {
        if !cache.watchdogs.is_current {
            return Vec::new();
        }
        self.failed.retain(|node, _| cache.nodes.get(node).is_some());
        let (mut urgent, mut routine) = (Vec::new(), Vec::new());
        let room = MAX_UNDER_WAY.saturating_sub(self.under_way.len());
        for info in nodes {
            let stored = cache.watchdogs.get(&info.node.name).map(|it| &it.object);
            if stored.is_some_and(|it| it.spec.reset_boot_id.is_some() || completes_proof(info, it)) {
                urgent.extend(self.write_for(info, stored, nodes));
            } else if routine.len() < room {
                routine.extend(self.write_for(info, stored, nodes));
            }
        }
        urgent.into_iter().chain(routine).collect()
    }

    pub fn choose_witnesses(&mut self, cache: &Cache, nodes: &[NodeInfo], timer: &Timer) {
        if !cache.watchdogs.is_current {
            return;
        }
        let is_outdated = |changes| {
            changes != cache.witness_changes || self.choice.good_until.is_some_and(|at| timer.has_reached(at))
        };
        if self
            .chosen
            .is_none_or(|(at, changes)| is_outdated(changes) && timer.has_reached(at + CHOOSE_EVERY))
        {
            (self.choice, self.chosen) = (choice::choose(nodes), Some((timer.now(), cache.witness_changes)));
            if let Some(at) = self.choice.good_until {
                timer.wake_at(at);
            }
        }
    }

    /// The agents whose alarms are wanted, once after each choice of witnesses.
    pub fn take_agents(&mut self) -> Option<Vec<Witness>> {
        self.choice.agents.take()
    }

    /// As of the latest choice of witnesses.
    pub fn weaknesses_of(&self, node: &Name) -> &[Weakness] {
        self.choice.weaknesses.get(node).map_or(&[], Vec::as_slice)
    }

    fn write_for(&self, info: &NodeInfo, stored: Option<&Watchdog>, nodes: &[NodeInfo]) -> Option<Action> {
        let name = &info.node.name;
        let (witnesses, unreachable) = match (self.choice.changes.get(name), stored) {
            (Some(placement), _) => (&*placement.witnesses, &*placement.unreachable),
            (None, Some(stored)) => (&*stored.spec.witnesses, &*stored.spec.unreachable_witnesses),
            (None, None) => (&[][..], &[][..]),
        };
        let (reason, boot_id) = (reason_not_to_arm(info, witnesses, stored), &info.node.boot_id);
        let proven_off = stored.is_some_and(|it| it.proves_off(boot_id) || completes_proof(info, it));
        let is_ordered_off = stored.is_some_and(|it| it.orders_reset_of(boot_id))
            && reason.is_none()
            && is_being_powered_off(info);
        let spec = NodeWatchdogSpec {
            arm: reason.is_none(),
            reason,
            isolation_timeout: info.fences.self_fence().map(|it| it.isolation_timeout),
            witnesses: witnesses.to_vec(),
            unreachable_witnesses: unreachable.to_vec(),
            reset_boot_id: (proven_off || is_ordered_off).then(|| (**boot_id).into()),
            proven_off,
            gate: gate::settings(info),
            hold_reboot: gate::must_hold_reboot(info, nodes),
        };
        let is_waiting = || {
            self.under_way.contains(name)
                || self.failed.get(name).is_some_and(|it| info.timer.is_before(it.1))
        };
        if stored.is_some_and(|it| it.spec == spec) || is_waiting() {
            return None;
        }
        let write = SpecWrite { spec, version: stored.map(|it| it.version) };
        Some(Action { node: Target::new(name, &info.node.uid), step: Step::WriteWatchdog(Box::new(write)) })
    }

    pub fn started(&mut self, node: &Name) {
        self.under_way.insert(node.clone());
    }

    pub fn finished(&mut self, node: &Name, write: &SpecWrite, outcome: &Outcome, now: Moment) {
        self.under_way.remove(node);
        let failures = self.failed.remove(node).map_or(0, |(failures, _)| failures);
        let asked_for = match outcome {
            // An older CRD drops the fields that it does not know, so writing again at once would never end.
            Outcome::Stored(object) if object.spec == write.spec => return,
            Outcome::Abandoned => return,
            Outcome::Failed(Failure::Error { retry_after, .. }) => retry_after.unwrap_or_default(),
            _ => Duration::ZERO,
        };
        self.failed
            .insert(node.clone(), (failures + 1, now + AFTER_FAILURE.delay(failures, now.0).max(asked_for)));
    }
}

/// What a person has chosen that keeps the node from being armed.
pub fn chosen_reason(info: &NodeInfo) -> Option<Arming> {
    let Some(policy) = info.fences.self_fence().and(info.policy) else {
        return Some(Arming::NoMethod);
    };
    match policy.restraints(info.node).next() {
        Some(Restraint::Excluded) => Some(Arming::Excluded),
        Some(Restraint::Suspended) => Some(Arming::Suspended),
        _ if info.node.may_be_in_maintenance() => Some(Arming::Cordoned),
        Some(Restraint::Stalled | Restraint::Observe) => Some(Arming::Observe),
        None => None,
    }
}

/// Too few witnesses are shown under Observe too, so that they are no surprise under Enforce.
fn reason_not_to_arm(info: &NodeInfo, witnesses: &[Witness], stored: Option<&Watchdog>) -> Option<Arming> {
    match chosen_reason(info) {
        None | Some(Arming::Observe) if !survives_any_one_loss(info.cache, witnesses) => {
            Some(Arming::TooFewWitnesses)
        }
        // An agent of a release that knows no gate would arm its watchdog.
        None if info.fences.gate().is_some() && !stored.is_some_and(Watchdog::has_gate) => {
            Some(Arming::Starting)
        }
        reason => reason,
    }
}

/// Of two or more witnesses, one can be spared. A sole witness must not take the API server with it.
fn survives_any_one_loss(cache: &Cache, witnesses: &[Witness]) -> bool {
    let nodes = cache.nodes.existing().map(|it| &it.node);
    match witnesses {
        [] => false,
        [only] => {
            control_plane_survives(nodes.map(|node| (node, node.is_ready() && *node.name != *only.node)))
        }
        _ => true,
    }
}

/// Whether the node's quiet has lasted long enough, and the object is still the one that stood through it.
/// An object that was deleted and made anew gets its order back too.
fn completes_proof(info: &NodeInfo, stored: &Watchdog) -> bool {
    if gate::order_on(info) == Some(stored.version) {
        return true;
    }
    let Some(silence) = info.silence() else { return false };
    // The Node can show a new boot before its Lease has ended the proof of the last.
    let boot_id = &info.node.boot_id;
    if let Some(checkpoint) =
        info.valid_checkpoint().filter(|it| it.evidence.is_some_and(Evidence::is_self_fence))
    {
        return info.proof() == checkpoint.evidence && checkpoint.boot_id == *boot_id;
    }
    let mut answers = info.fences.usable().filter_map(|fence| fence.probe_in(silence));
    info.is_enforced()
        && stored.is_armed_for(boot_id)
        && answers.any(|answer| answer.awaits_order == Some(stored.version))
}

/// A heartbeat makes the checkpoint invalid, and so takes back an order that is not proof. An order that was
/// given under a live kubelet lasts as long as its cause.
fn is_being_powered_off(info: &NodeInfo) -> bool {
    let stops_live_boot = info.node.checkpoint().is_some_and(|it| it.stops_live_boot(&info.node.boot_id));
    info.valid_checkpoint().is_some_and(|it| it.power_off.is_some())
        || stops_live_boot && (info.request().is_some() || !info.node.is_ready())
}
