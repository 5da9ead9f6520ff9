//! The Clearing state: freeing a dead node's pods and volumes.
//!
//! Taint eviction and PodGC, Kubernetes' pod garbage collector, both delete by name. This is the one
//! order in which neither can hit a replacement pod:
//!
//! 1. Store the checkpoint, and let the pods that are about to be evicted turn Terminating.
//! 2. Force-delete the Terminating pods. PodGC cannot start on them yet, because it needs the taint.
//! 3. Put the taint on. From here on, a pod that turns Terminating is left to PodGC.
//! 4. Delete the other pods, and then any attachment that Kubernetes leaves behind.
//!
//! Usually no pod is near its eviction, and steps 1 to 3 are a single patch. Before all of them, the
//! evictions of the pods that must stay are cancelled.

use std::time::Duration;

use super::state::Clearing;
use super::state::ClearingStage::*;
use super::verdict::Dead;
use super::{Remaining, Work, checkpoint};
use crate::model::Effect;
use crate::plan::{NodeInfo, NodePatch, Step};

/// The time that taint eviction gets to hear of our deletes, before a NoExecute taint sets it going.
const NO_EXECUTE_DELAY: Duration = Duration::from_secs(5);

pub fn state<'a>(info: &NodeInfo, dead: Dead<'a>, work: &Work, has_slot: bool) -> Clearing<'a> {
    // While the node says Ready, PodGC ignores it, and only the taint keeps replacements off it.
    let taint_must_wait = !info.node.has_our_taint(Effect::NoSchedule)
        && !info.node.is_ready()
        && work.must_precede_taint()
        && info.timer.is_before(work.memory.stop_waiting_at(info.timer));
    let remaining = work.most_pressing().unwrap_or(Remaining::PodDeletion);
    let stage = if info.is_deleted() && info.clearing_checkpoint().is_none() {
        NewlyDeleted
    } else if work.keeping.delays_taint && !info.node.has_our_taint(Effect::NoSchedule) {
        KeepingPods
    } else if taint_must_wait {
        BeforeTaint(if work.awaits_eviction() { remaining } else { Remaining::PodDeletion })
    } else if info.is_deleted() || taint_stands(info) {
        if has_slot { AfterTaint(remaining) } else { AwaitingSlot(remaining) }
    } else {
        Tainting
    };
    Clearing { stage, dead }
}

/// Takes the steps that may start now out of the work.
pub fn take_steps(info: &NodeInfo, clearing: &Clearing, work: &mut Work) -> Vec<Step> {
    if clearing.stage == KeepingPods {
        return Vec::new();
    }
    let wants_taint = !matches!(clearing.stage, BeforeTaint(_));
    if let Some(patch) = patch_node(info, clearing.dead, wants_taint, work) {
        return vec![patch];
    }
    match clearing.stage {
        NewlyDeleted | KeepingPods | Tainting => Vec::new(),
        BeforeTaint(_) => std::mem::take(&mut work.before_taint),
        AfterTaint(_) => work.before_taint.drain(..).chain(work.after_taint.drain(..)).collect(),
        AwaitingSlot(_) => {
            let attachments = work.after_taint.drain(..).filter(|it| matches!(it, Step::DeleteAttachment(_)));
            work.before_taint.drain(..).chain(attachments).collect()
        }
    }
}

pub fn taint_stands(info: &NodeInfo) -> bool {
    info.node.has_our_taint(Effect::NoSchedule) && info.cached.taint_removals.has_settled(info.timer)
}

/// The patch that gives the Node the checkpoint and the taints that it should have, if it lacks any.
pub fn patch_node(info: &NodeInfo, dead: Dead, wants_taint: bool, work: &Work) -> Option<Step> {
    let is_tainted = info.node.has_our_taint(Effect::NoSchedule);
    let may_taint = info.cached.taint_removals.may_restore(info.timer);
    if info.is_deleted() || wants_taint && !is_tainted && !may_taint {
        return None;
    }
    let mut wanted = checkpoint::for_clearing(info, dead);
    if wants_taint {
        checkpoint::add_taint(&mut wanted, Effect::NoSchedule, info.timer);
    }
    let wants_no_execute = dead.policy.spec.taint.add_no_execute && is_tainted && may_taint;
    if wants_no_execute
        && !wanted.no_execute_withdrawn
        && work.memory.bars_no_execute.is_none()
        && work.memory.deletes_done_at.is_some_and(|at| info.timer.has_reached(at + NO_EXECUTE_DELAY))
    {
        checkpoint::add_taint(&mut wanted, Effect::NoExecute, info.timer);
    }
    // A taint that is put back within the same second leaves the checkpoint as it was.
    let is_stored = info.node.checkpoint() == Some(&wanted)
        && wanted.taints.iter().all(|it| info.node.taints.contains(it));
    // A request that outlived its proof would have the machine switched off again as it boots.
    let ends_request = info.node.request.as_ref().map(|request| request.end());
    let patch = || Step::PrepareToClear(NodePatch { ends_request, ..NodePatch::to(Some(wanted), info.node) });
    (!is_stored || ends_request.is_some()).then(patch)
}
