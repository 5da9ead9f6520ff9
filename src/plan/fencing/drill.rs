//! What does a drill show about a fence method?
//!
//! The method has passed once the node is back with a new boot ID, and the method has either said Off or is
//! one that only resets. It has failed, and is distrusted, if the kubelet outlives the power-off
//! (`fences/fence.rs`), or if the machine falls silent and the method never says Off.

use crate::api::keys;
use crate::model::{Checkpoint, Drill, MethodId, Power, Purpose};
use crate::plan::fences::{Fence, POWER_OFF_TIME, PowerOffState};
use crate::plan::{NodeInfo, NodePatch, Step};

/// The fence that a standing drill is to test, unless that is no longer believed.
pub fn requested_fence<'a>(info: &NodeInfo<'a>) -> Option<&'a Fence> {
    let request = info.request().filter(|it| it.purpose == Purpose::Drill)?;
    let is_meant = |fence: &&Fence| request.method.as_ref().is_none_or(|key| **key == *fence.method.key());
    info.fences
        .all
        .iter()
        .filter(|it| it.method.abilities().powers_off)
        .find(is_meant)
        .filter(|it| it.is_trusted())
}

/// Whether a drill of another method is waiting for its Off. The gate's proof would end the drill too soon.
pub fn awaits_another_method(info: &NodeInfo) -> bool {
    requested_fence(info).is_some_and(|fence| {
        !fence.is_self_fence()
            && fence.off.is_none()
            && fence.power_off_state(info.silence(), info.timer) == PowerOffState::AwaitingOff
    })
}

/// Whether the drill has stopped the machine, and no proof has come in time. No pod has moved, so the machine
/// may simply be powered on again.
pub fn is_given_up(info: &NodeInfo) -> bool {
    let Some((checkpoint, silence)) = info.node.checkpoint().zip(info.silence()) else { return false };
    let Some(fence) = checkpoint.drill.as_ref().and_then(|drill| tested_fence(info, drill)) else {
        return false;
    };
    let has_had_its_time = || {
        let silent_since = info.cached.silent_since(info.heartbeats);
        silent_since.is_some_and(|since| info.timer.has_reached(since + POWER_OFF_TIME))
            && fence.power_off_state(silence, info.timer) != PowerOffState::AwaitingOff
    };
    checkpoint.boot_id == info.node.boot_id
        && !checkpoint.was_tainted
        && info.proof().is_none()
        && info.is_enforced()
        && fence.method.abilities().powers_on
        && fence.probe_in(silence).is_some_and(|answer| answer.result != Ok(Power::Off))
        && has_had_its_time()
}

pub fn begin(info: &NodeInfo, fence: &Fence) -> Drill {
    Drill { method: MethodId::of(&fence.method, info.node).whole.into(), said_off: false }
}

pub fn note_proof(info: &NodeInfo, drill: &mut Drill) {
    drill.said_off |= tested_fence(info, drill).is_some_and(|fence| fence.off.is_some());
}

/// For a node that is back: the patch that stores how its drill has ended, if it has.
pub fn conclusion(info: &NodeInfo) -> Option<Step> {
    let checkpoint = info.node.checkpoint().filter(|it| it.boot_id != info.node.boot_id)?;
    let drill = checkpoint.drill.as_ref()?;
    let mut concluded = Checkpoint { drill: None, ..checkpoint.clone() };
    concluded.forget_removed_taints(&info.node.taints);
    let mut patch = NodePatch::to(Some(concluded), info.node);
    if let Some(fence) = tested_fence(info, drill)
        && (drill.said_off || fence.method.abilities().only_resets)
    {
        let proven = MethodId::of(&fence.method, info.node).proven(info.node, info.timer.stamp());
        patch.annotations.push((keys::PROVEN, proven));
    }
    Some(Step::UpdateCheckpoint(patch))
}

fn tested_fence<'a>(info: &NodeInfo<'a>, drill: &Drill) -> Option<&'a Fence> {
    info.fences.usable().find(|fence| MethodId::of(&fence.method, info.node).whole == *drill.method)
}
