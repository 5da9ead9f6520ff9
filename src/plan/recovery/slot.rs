//! Which nodes keep one of the `limits.maxConcurrent` slots, and which compete for the rest.

use super::Recovery;
use crate::model::{Deletion, Effect, Pod, Rank};
use crate::plan::NodeInfo;
use crate::plan::assess::pods::treatment;
use crate::plan::fencing::undo;

/// Whether the node has been given a slot, by us or by an earlier leader. Such a node is never held for a
/// slot.
pub fn was_given(info: &NodeInfo, recovery: &Recovery) -> bool {
    recovery.activity.is_active
        || info.clearing_checkpoint().is_some()
        || undo::job_may_be_running(info, &recovery.attempts)
}

/// Whether the node has a slot that no other node can take.
pub fn is_kept(info: &NodeInfo, recovery: &Recovery) -> bool {
    // A stuck recovery goes on without counting towards the limit, so it has nothing to give up.
    let is_stuck = || recovery.activity.is_active && recovery.activity.is_stuck(info.timer);
    was_given(info, recovery) && (!has_only_volumes_to_free(info) || is_stuck())
}

/// The rank with which the node competes for a slot.
pub fn rank(info: &NodeInfo) -> Option<Rank> {
    pods_to_delete(info).map(|pod| pod.rank).max()
}

/// Whether every remaining delete frees a volume. Pacing delays those, so the node can give up its slot.
fn has_only_volumes_to_free(info: &NodeInfo) -> bool {
    let frees_a_volume = |pod: &Pod| treatment(info, pod).is_forced() && !pod.claims.is_empty();
    info.node.has_our_taint(Effect::NoSchedule)
        && pods_to_delete(info).next().is_some()
        && pods_to_delete(info).all(frees_a_volume)
}

/// Once the taint is on, a pod that is Terminating needs no delete from us.
fn pods_to_delete<'a>(info: &'a NodeInfo) -> impl Iterator<Item = &'a Pod> {
    let is_tainted = info.node.has_our_taint(Effect::NoSchedule);
    let pods = info.each_pod().filter(move |pod| pod.deletion == Deletion::None || !is_tainted);
    pods.filter(|pod| treatment(info, pod).deletes() && !(pod.ignores_taints() && info.is_late(pod)))
}
