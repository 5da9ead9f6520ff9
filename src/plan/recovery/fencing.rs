//! The Fencing state. When is a node powered off?
//!
//! A node is powered off when all of these are true:
//!
//! 1. It is due or has a [`Trigger`], it is not proven off, and its policy has fencing and has not fallen back on a timer.
//! 2. Nothing holds it. It is not excluded, has no out-of-service taint that we cannot show to be
//!    ours, and has no checkpoint from a later release. Its policy is valid, enforces and is not
//!    suspended. There is no storm, and it has a slot under `limits.maxConcurrent`.
//! 3. [`choose_fence`] finds a method that has answered a probe and can power off.
//! 4. `fencing/power_off.rs` finds no [`Blocker`].
//!
//! Only a node that meets the first two gets into this state; `verdict.rs` sees to that. Our intent
//! is stored in the checkpoint first, and the call is sent after that. Like every destructive step,
//! it starts only just after a live read that shows no new heartbeat.

use super::state::FencingStage::*;
use super::state::{Fencing, FencingStage};
use super::verdict::NeedsProof;
use super::{Recovery, Work, checkpoint};
use crate::api::keys;
use crate::model::{Power, PowerOff};
use crate::plan::fences::{Fence, PowerOffState};
use crate::plan::fencing::{Blocker, Trigger, drill, power_off, proof, trigger, undo};
use crate::plan::{Attempts, Limits, NodeInfo, NodePatch, Step, StepKind};

pub fn state<'a>(
    info: &NodeInfo<'a>,
    verdict: NeedsProof<'a>,
    work: &Work,
    recovery: &Recovery,
    limits: &Limits,
) -> Fencing<'a> {
    let is_under_way = recovery.attempts.is_under_way(StepKind::PowerOff);
    let chosen = if is_under_way { PoweringOff(None) } else { choose_fence(info, verdict.trigger) };
    let (limit, has_begun) = (verdict.spec.max_powered_off, recovery.is_powering_off);
    let is_within_limit = limits.may_power_off(verdict.policy, &info.node.uid, limit, has_begun);
    let is_going_off = |other: &NodeInfo| {
        other.node.checkpoint().is_none() && limits.is_counted_as_powered_off(&other.node.uid)
    };
    let blocker = power_off::blocker(
        info,
        limits.nodes,
        verdict.trigger,
        work.memory.nothing_stranded,
        is_within_limit,
        is_going_off,
    );
    // A new leader keeps the Job while it waits for its probes and its lists, and then adopts it.
    let keeps_job = !matches!(chosen, NoProof) && blocker.is_none_or(|it| it == Blocker::CacheIncomplete);
    let stage =
        if let (PoweringOff(_), Some(blocker)) = (chosen, blocker) { Blocked(blocker) } else { chosen };
    Fencing { stage, verdict, keeps_job }
}

/// Takes the first method in the policy's order that can power off. It waits for an earlier one that
/// has yet to answer a probe, and passes over one whose probe has failed.
fn choose_fence<'a>(info: &NodeInfo<'a>, trigger: Option<Trigger>) -> FencingStage<'a> {
    let (fences, silence) = (info.fences, info.silence());
    if silence.is_none() && trigger.is_none() {
        return NoProof;
    }
    let is = |state, fence: &Fence| fence.power_off_state(silence, info.timer) == state;
    if fences.usable().any(|fence| is(PowerOffState::AwaitingOff, fence)) {
        return PoweringOff(None);
    }
    for fence in fences.usable().filter(|fence| may_be_chosen(info, fence, trigger)) {
        let can_power_off = fence.can_power_off() && is(PowerOffState::Untried, fence);
        match fence.probe_in(silence).map(|answer| &answer.result) {
            None => return ReadingPower,
            Some(_) if silence.is_none() && !trigger::has_fresh_answer(info, fence) => return ReadingPower,
            // The watchdog is already counting down, so no reset order is needed.
            Some(_) if fence.is_counting_down(silence) => {}
            Some(_) if silence.is_some_and(|it| proof::is_overruled_reset(fences, fence, it)) => {}
            Some(Ok(Power::On | Power::Untold)) if can_power_off => return PoweringOff(Some(fence)),
            // The node will either fall silent, or show the answer to be false.
            Some(Ok(Power::Off)) if silence.is_none() => return ReadingPower,
            // This method's Off was not taken as proof, so another method has said On. A person must decide.
            Some(Ok(Power::Off)) => break,
            Some(_) => {}
        }
    }
    if fences.usable().any(|fence| fence.is_counting_down(silence)) { ReadingPower } else { NoProof }
}

/// A drill tries one method, once. An agent that is not armed obeys no order.
fn may_be_chosen(info: &NodeInfo, fence: &Fence, trigger: Option<Trigger>) -> bool {
    let is_armed = || {
        info.cache.watchdogs.get(&info.node.name).is_some_and(|it| it.object.is_armed_for(&info.node.boot_id))
    };
    if info.outage.is_none() && fence.is_self_fence() && !is_armed() {
        return false;
    }
    let was_tried = fence.power_off_in(info.silence()).is_some_and(|answer| answer.was_asked);
    trigger != Some(Trigger::Drill)
        || drill::requested_fence(info).is_some_and(|it| it.method == fence.method && !was_tried)
}

pub fn step(info: &NodeInfo, fencing: &Fencing, attempts: &Attempts) -> Option<Step> {
    let step = match fencing.stage {
        PoweringOff(Some(fence)) => Some(power_off(info, fence, fencing.verdict)),
        Blocked(_) | NoProof => record_still_on(info, fencing.verdict),
        ReadingPower | PoweringOff(None) => None,
    };
    // While a power-off can still be cancelled, a dead watch must not hide that the node is back.
    let can_cancel = attempts.is_under_way(StepKind::PowerOff)
        || fencing.keeps_job && undo::job_may_be_running(info, attempts);
    let is_stale = || attempts.live_read_good_until.is_none_or(|until| info.timer.has_reached(until));
    step.or_else(|| (is_stale() && can_cancel).then_some(Step::LiveRead))
}

/// Stores the intent, or sends the power-off once the intent is stored.
fn power_off(info: &NodeInfo, fence: &Fence, verdict: NeedsProof) -> Step {
    let NodeInfo { node, .. } = info;
    let mut wanted = checkpoint::for_fencing(info, verdict);
    let is_drill = verdict.trigger == Some(Trigger::Drill);
    if is_drill {
        wanted.drill = Some(drill::begin(info, fence));
    }
    let earlier = wanted.power_off.unwrap_or_default();
    // A machine that fails again soon after we powered it on is left off.
    let was_fenced_before = !is_drill && node.fenced_boot.as_ref().is_some_and(|boot| *boot != node.boot_id);
    wanted.power_off = Some(PowerOff {
        needs_cancelling: earlier.needs_cancelling || fence.method.abilities().outlives_its_call,
        then_on: earlier.then_on || fence.method.abilities().powers_on && !was_fenced_before,
        powered_on: false,
        only_resets: fence.method.abilities().only_resets && wanted.power_off.is_none_or(|it| it.only_resets),
    });
    if node.checkpoint() == Some(&wanted) {
        return Step::PowerOff(fence.call(info.node, info.silence()));
    }
    let mut patch = NodePatch::to(Some(wanted), node);
    if !is_drill && (fence.method.abilities().powers_on || verdict.trigger == Some(Trigger::Hung)) {
        // The suffix keeps the annotation different from this boot's ID, so that a restarted
        // operator also finds that the node was fenced before.
        let suffix = if was_fenced_before { " again" } else { "" };
        patch.annotations.push((keys::FENCED, Some(format!("{}{suffix}", node.boot_id).into())));
    }
    Step::PrepareToPowerOff(patch)
}

/// Stores that the machine was seen to be on. A restarted operator must then not fall back on the
/// timer, and must not power the machine on if a person has switched it off.
fn record_still_on(info: &NodeInfo, verdict: NeedsProof) -> Option<Step> {
    let silence = info.silence()?;
    let rules_out_fallback = verdict.spec.fallback_after.is_some() && proof::has_said_on(info);
    if info.valid_checkpoint().is_none() && !rules_out_fallback {
        return None;
    }
    let mut wanted = checkpoint::for_fencing(info, verdict);
    let mut fences = info.fences.usable().filter(|fence| fence.method.abilities().powers_on);
    let has_failed = fences.any(|fence| fence.is_on_after_power_off(silence, info.timer));
    // A drill powers its machine on whatever the method says.
    if has_failed
        && wanted.drill.is_none()
        && let Some(intent) = &mut wanted.power_off
    {
        intent.then_on = false;
    }
    (info.node.checkpoint() != Some(&wanted))
        .then(|| Step::UpdateCheckpoint(NodePatch::to(Some(wanted), info.node)))
}
