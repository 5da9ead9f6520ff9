//! When is a node ordered, so that its closed gate becomes proof?
//!
//! Witnesses raise an alarm when they stop hearing a node, and its probes then keep a
//! [`Vigil`](crate::self_fencing::vigil). None of this waits for the node's Lease. The order is stored once:
//!
//! 1. The vigil has found the gate closed, and the network settled.
//! 2. The kubelet is silent too, the grace period has passed, or a person has asked for the fence.
//! 3. The node's pods are listed, and the gate cuts off every volume that would move.
//!
//! The stored order is the proof, for as long as that boot lasts. The machine may run on, and so may its
//! kubelet.

use crate::api::GateSettings;
use crate::model::{Moment, Purpose, Version, control_plane_survives};
use crate::plan::assess::writers;
use crate::plan::fencing::drill;
use crate::plan::{Heartbeats, NodeInfo};
use crate::self_fencing::vigil::Vigil;

/// The version of the node's NodeWatchdog on which the order may be stored now.
pub fn order_on(info: &NodeInfo) -> Option<Version> {
    let version = info.silent_gate()?.order_on?;
    let is_spared = spared_until(info).is_some_and(|until| info.timer.is_before(until))
        || drill::awaits_another_method(info);
    let cuts_all_off = || info.pods.is_some() && writers::beyond_the_gate(info, |_| false).is_none();
    (info.is_enforced() && !is_spared && cuts_all_off()).then_some(version)
}

/// When the grace period ends, if the node's gate has closed while its kubelet runs.
pub fn spared_until(info: &NodeInfo) -> Option<Moment> {
    let vigil = info.silent_gate().filter(|it| info.timer.has_reached(it.closed_by))?;
    // A node that was ordered to reboot has had its grace period.
    let is_ordered = info
        .cache
        .watchdogs
        .get(&info.node.name)
        .is_some_and(|it| it.object.orders_reset_of(&info.node.boot_id));
    let is_requested = info.request().is_some_and(|it| it.purpose == Purpose::Fence);
    (!is_ordered && !is_requested && kubelet_runs(info, vigil))
        .then_some(vigil.since + info.policy?.spec.grace_period.0)
}

/// The operator may be unable to reach the kubelet's port, so a heartbeat counts too.
fn kubelet_runs(info: &NodeInfo, vigil: &Vigil) -> bool {
    let has_renewed = |it: &Heartbeats| it.last() > Some(vigil.since) && !it.has_missed_one(info.timer);
    vigil.kubelet_runs_until().is_some_and(|until| info.timer.is_before(until))
        || info.heartbeats.is_some_and(has_renewed)
}

pub fn settings(info: &NodeInfo) -> Option<GateSettings> {
    let mut keep_open = info.fences.gate()?.method.gate()?.keep_open.clone();
    keep_open.extend(info.node.kubelet_port.map(u16::from));
    Some(GateSettings { keep_open })
}

/// Whether a reboot of this node would cost the control plane its quorum. etcd runs on behind a closed gate,
/// so members that must all reboot take turns, in the order of their names.
pub fn must_hold_reboot(info: &NodeInfo, nodes: &[NodeInfo]) -> bool {
    let object = |it: &NodeInfo<'_>| info.cache.watchdogs.get(&it.node.name).map(|it| &it.object);
    if !info.node.is_control_plane() || !object(info).is_some_and(|it| it.has_gate()) {
        return false;
    }
    let members = nodes.iter().filter(|it| it.node.is_control_plane()).map(|member| {
        let order = object(member).filter(|it| it.orders_reset_of(&member.node.boot_id));
        let must_reboot = order.is_some() || member.silent_gate().is_some();
        let goes_first =
            must_reboot && member.node.name < info.node.name || order.is_some_and(|it| !it.spec.hold_reboot);
        let is_alive = member.heartbeats.is_some_and(|it| !it.has_missed_one(info.timer));
        (member.node, member.node.uid != info.node.uid && member.node.is_ready() && is_alive && !goes_first)
    });
    !control_plane_survives(members)
}
