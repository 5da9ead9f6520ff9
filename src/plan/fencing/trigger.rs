//! When is a node fenced although it is not due?
//!
//! A person may ask for that, and `fencing.hungAfter` does for a node that runs and is broken. Either only
//! starts the fencing. The node is cleared on the same proof as any other, so it must fall silent first.

use crate::model::{Moment, Power, Purpose};
use crate::plan::NodeInfo;
use crate::plan::fences::{Fence, PowerOffState};

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    /// `node-recovery fence`
    Request,
    /// `node-recovery drill`
    Drill,
    Hung,
}

/// `storm_eased` is when a storm that the node was part of last eased.
pub fn of(info: &NodeInfo, storm_eased: Option<Moment>) -> Option<Trigger> {
    if info.proof().is_some() {
        return None;
    }
    if let Some(request) = info.request() {
        return Some(if request.purpose == Purpose::Drill { Trigger::Drill } else { Trigger::Request });
    }
    if is_being_stopped_as_hung(info) {
        return Some(Trigger::Hung);
    }
    let hung_at = hung_at(info, storm_eased)?;
    let is_hung = match info.streak() {
        // The machine may have died since its last heartbeat.
        Some(streak) if info.outage.is_none() => streak.last_heartbeat >= hung_at,
        _ => info.timer.has_reached(hung_at),
    };
    is_hung.then_some(Trigger::Hung)
}

/// A machine that obeys the order no longer shows that it runs. It stays hung until the proof is overdue.
fn is_being_stopped_as_hung(info: &NodeInfo) -> bool {
    let awaits_off =
        |fence: &Fence| fence.power_off_state(info.silence(), info.timer) == PowerOffState::AwaitingOff;
    info.policy.and_then(|it| it.spec.fencing.as_ref()).is_some_and(|it| it.hung_after.is_some())
        && !info.node.is_ready()
        && info.node.checkpoint().is_some_and(|it| it.is_early && it.boot_id == info.node.boot_id)
        && info.fences.usable().any(awaits_off)
}

/// When the node will have been broken for `fencing.hungAfter`. `None` unless it is known to run.
pub fn hung_at(info: &NodeInfo, storm_eased: Option<Moment>) -> Option<Moment> {
    let NodeInfo { node, cached, .. } = info;
    let after = info.policy?.spec.fencing.as_ref()?.hung_after?;
    // A node that has our taint has no pods left to free.
    let is_tainted = node.checkpoint().is_some_and(|it| it.was_tainted && !it.kubelet_was_alive);
    if node.is_ready() || cached.joining_since.is_some() || is_tainted || info.is_deleted() {
        return None;
    }
    // A reboot has not helped it, and another would not.
    if node.fenced_boot.as_ref().is_some_and(|boot| *boot != node.boot_id) {
        return None;
    }
    let like_this_since = match info.outage {
        None => info.streak()?.since,
        Some(_) if agent_answers(info) => cached.silent_since(info.heartbeats)?,
        Some(_) => return None,
    };
    let restarts =
        [cached.grace_from, storm_eased, Some(cached.booted_at), Some(info.cache.gaps.watched_since)];
    Some(restarts.into_iter().flatten().fold(like_this_since, Moment::max) + after.0)
}

/// Whether the fence has answered a probe since the node was to be fenced. A routine check may be long past.
pub fn has_fresh_answer(info: &NodeInfo, fence: &Fence) -> bool {
    let since =
        if info.request().is_some() { info.cached.signs.requested_since } else { hung_at(info, None) };
    fence.probe_in(None).is_some_and(|answer| Some(answer.at) >= since)
}

/// A BMC's On will not do, because a machine that is booting gives it too.
fn agent_answers(info: &NodeInfo) -> bool {
    let status = info.cache.watchdogs.get(&info.node.name).map(|it| &it.object.status);
    let mut answers =
        info.fences.usable().filter(|it| it.is_self_fence()).flat_map(|it| it.probe_in(info.silence()));
    status.is_some_and(|it| it.boot_id.as_deref() == Some(&*info.node.boot_id))
        && answers.any(|answer| answer.result == Ok(Power::On))
}

/// Whether a person has asked for the fence.
pub fn is_by_a_person(trigger: Option<Trigger>) -> bool {
    matches!(trigger, Some(Trigger::Request | Trigger::Drill))
}
