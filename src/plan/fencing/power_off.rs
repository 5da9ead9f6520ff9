//! What forbids us to power off a node that is due. `recovery/fencing.rs` asks before each power-off.

use super::trigger::{self, Trigger};
use crate::model::control_plane_survives;
use crate::plan::fences::POWER_OFF_TIME;
use crate::plan::{Heartbeats, NodeInfo};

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

/// `is_going_off` says whether we are switching another node off, which its checkpoint may not show yet.
pub fn blocker(
    info: &NodeInfo,
    nodes: &[NodeInfo],
    trigger: Option<Trigger>,
    nothing_stranded: bool,
    is_within_limit: bool,
    is_going_off: impl Fn(&NodeInfo) -> bool,
) -> Option<Blocker> {
    let can_spare = |is_alive: &dyn Fn(&Heartbeats) -> bool| {
        // A node that is not due can wait until the others are released. Their etcd may start later than their kubelets.
        let is_settled = |it: &NodeInfo| trigger.is_none() || it.node.checkpoint().is_none();
        control_plane_can_spare(info, nodes, |it| {
            it.heartbeats.is_some_and(is_alive) && !is_going_off(it) && is_settled(it)
        })
    };
    let is_on_time = |it: &Heartbeats| !it.has_missed_one(info.timer);
    // A Lease that was listed a moment ago looks on time even if its node has just died.
    let is_seen_alive = |it: &Heartbeats| it.streak(info.timer).is_some() && is_on_time(it);
    if info.node.may_be_in_maintenance() {
        Some(Blocker::Cordoned)
    } else if nothing_stranded && !trigger::is_by_a_person(trigger) {
        Some(Blocker::NothingStranded)
    } else if !can_spare(&is_on_time) {
        Some(Blocker::ControlPlaneAtRisk)
    } else if !is_within_limit {
        Some(Blocker::PowerOffLimit)
    } else if !can_spare(&is_seen_alive) || info.pods.is_none() {
        Some(Blocker::CacheIncomplete)
    } else {
        None
    }
}

/// The node's kubelet may be dead while its etcd member still makes the quorum. Another node
/// counts only if it is Ready and its heartbeats bear that out.
fn control_plane_can_spare(
    info: &NodeInfo,
    nodes: &[NodeInfo],
    is_alive: impl Fn(&NodeInfo) -> bool,
) -> bool {
    let members = nodes.iter().filter(|it| it.node.is_control_plane()).map(|member| {
        let is_up = member.node.uid != info.node.uid
            && member.node.is_ready()
            && member.proof().is_none()
            && is_alive(member)
            && !may_have_been_powered_off(member);
        (member.node, is_up)
    });
    !info.node.is_control_plane() || control_plane_survives(members)
}

/// Whether we have ordered this boot off. If it stays alive for long enough, the order must have failed.
pub fn may_have_been_powered_off(info: &NodeInfo) -> bool {
    let has_stayed_alive = info.streak().is_some_and(|streak| streak.has_lasted(POWER_OFF_TIME));
    info.node.checkpoint().is_some_and(|it| {
        it.power_off.is_some()
            && it.boot_id == info.node.boot_id
            && (it.kubelet_was_alive || !has_stayed_alive)
    })
}
