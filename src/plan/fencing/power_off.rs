//! Which method powers a node off, and what forbids that.
//!
//! `recovery/fencing.rs` asks this about a node that is due, not proven off and not held. It powers
//! the node off as soon as [`choose_fence`] finds a method, unless there is a [`Blocker`].

use super::{Fence, PowerOffState, fence::POWER_OFF_TIME};
use crate::{
    model::{Power, control_plane_survives},
    plan::{Heartbeats, NodeInfo},
};

pub enum Choice<'a> {
    /// A method has yet to answer a probe.
    AwaitAnswer,
    Use(&'a Fence),
    /// A method has been asked to power the machine off, which should happen any moment.
    AwaitOff,
    NoMethod,
}

/// What forbids a power-off.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocker {
    /// The node may be in maintenance.
    Cordoned,
    /// No pod or volume would be freed.
    NothingStranded,
    /// etcd would lose its quorum, or the cluster its last API server.
    ControlPlaneAtRisk,
    /// `fencing.maxPoweredOff` machines are off already.
    PowerOffLimit,
    /// We have yet to list the node's pods, or to see the other control-plane nodes' heartbeats.
    CacheIncomplete,
}

/// Takes the first method, in the policy's order, that has been reached and can power off.
pub fn choose_fence<'a>(info: &NodeInfo<'a>) -> Choice<'a> {
    let Some(silence) = info.cached.silence.filter(|_| !info.cached.deleted) else {
        return Choice::NoMethod;
    };
    let fences = &info.cached.fences;
    let is = |state, fence: &Fence| fence.power_off_state(silence, info.timer) == state;
    if fences.usable().any(|fence| is(PowerOffState::AwaitingOff, fence)) {
        return Choice::AwaitOff;
    }
    for fence in fences.usable() {
        let can_power_off = fence.method.powers_off() && is(PowerOffState::Untried, fence);
        match fence.probe_in(silence).map(|answer| &answer.result) {
            None => return Choice::AwaitAnswer,
            Some(Ok(Power::On | Power::Untold)) if can_power_off => return Choice::Use(fence),
            // It says Off, and that is not proof, so the methods disagree. A person must decide.
            Some(Ok(Power::Off)) => break,
            Some(_) => {}
        }
    }
    Choice::NoMethod
}

pub fn blocker(info: &NodeInfo, nothing_stranded: bool, is_within_limit: bool) -> Option<Blocker> {
    let is_on_time = |it: &Heartbeats| !it.has_missed_one(info.timer);
    // A Lease that was listed a moment ago looks on time even if its node has just died.
    let is_seen_alive = |it: &Heartbeats| it.streak(info.timer).is_some() && is_on_time(it);
    if info.node.cordoned {
        Some(Blocker::Cordoned)
    } else if nothing_stranded {
        Some(Blocker::NothingStranded)
    } else if !control_plane_can_spare(info, is_on_time) {
        Some(Blocker::ControlPlaneAtRisk)
    } else if !is_within_limit {
        Some(Blocker::PowerOffLimit)
    } else if !control_plane_can_spare(info, is_seen_alive) || info.pods.is_none() {
        Some(Blocker::CacheIncomplete)
    } else {
        None
    }
}

/// The node's kubelet may be dead while its etcd member still makes the quorum. Another node
/// counts only if it is Ready and its heartbeats bear that out.
fn control_plane_can_spare(info: &NodeInfo, is_alive: impl Fn(&Heartbeats) -> bool) -> bool {
    let members = info.cache.nodes.values().filter(|it| !it.deleted && it.node.is_control_plane());
    let members = members.map(|cached| NodeInfo::new(info.cache, cached, info.timer)).map(|member| {
        let is_up = member.node.uid != info.node.uid
            && member.node.is_ready()
            && member.cached.proof.is_none()
            && member.heartbeats.is_some_and(&is_alive)
            && !may_have_been_powered_off(&member);
        (member.node, is_up)
    });
    !info.node.is_control_plane() || control_plane_survives(members)
}

/// Whether we have ordered this boot off. If it stays alive for long enough, the order must have failed.
pub fn may_have_been_powered_off(info: &NodeInfo) -> bool {
    info.node.checkpoint().is_some_and(|it| it.power_off.is_some() && it.boot_id == info.node.boot_id)
        && !info.streak().is_some_and(|streak| streak.has_lasted(POWER_OFF_TIME))
}
