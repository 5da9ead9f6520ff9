//! What forbids us to power off a node that is due. `recovery/fencing.rs` asks before each power-off.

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

pub fn blocker(
    info: &NodeInfo,
    nodes: &[NodeInfo],
    nothing_stranded: bool,
    is_within_limit: bool,
) -> Option<Blocker> {
    let is_on_time = |it: &Heartbeats| !it.has_missed_one(info.timer);
    // A Lease that was listed a moment ago looks on time even if its node has just died.
    let is_seen_alive = |it: &Heartbeats| it.streak(info.timer).is_some() && is_on_time(it);
    if info.node.cordoned {
        Some(Blocker::Cordoned)
    } else if nothing_stranded {
        Some(Blocker::NothingStranded)
    } else if !control_plane_can_spare(info, nodes, is_on_time) {
        Some(Blocker::ControlPlaneAtRisk)
    } else if !is_within_limit {
        Some(Blocker::PowerOffLimit)
    } else if !control_plane_can_spare(info, nodes, is_seen_alive) || info.pods.is_none() {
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
    is_alive: impl Fn(&Heartbeats) -> bool,
) -> bool {
    let members = nodes.iter().filter(|it| it.node.is_control_plane()).map(|member| {
        let is_up = member.node.uid != info.node.uid
            && member.node.is_ready()
            && member.proof().is_none()
            && member.heartbeats.is_some_and(&is_alive)
            && !may_have_been_powered_off(member);
        (member.node, is_up)
    });
    !info.node.is_control_plane() || control_plane_survives(members)
}

/// Whether we have ordered this boot off. If it stays alive for long enough, the order must have failed.
pub fn may_have_been_powered_off(info: &NodeInfo) -> bool {
    info.node.checkpoint().is_some_and(|it| it.power_off.is_some() && it.boot_id == info.node.boot_id)
        && !info.streak().is_some_and(|streak| streak.has_lasted(POWER_OFF_TIME))
}
