//! Which nodes keep one of the `limits.maxConcurrent` slots, and which compete for the rest.

use super::{Recovery, work::arrived_late};
use crate::{
    model::{Deletion, Effect, Pod, Rank},
    plan::{NodeInfo, Treatment, assess::pods::treatment, fencing::undo},
};

/// Whether the node has a slot, from us or from an earlier leader, that no other node can take.
pub fn is_kept(info: &NodeInfo, recovery: &Recovery) -> bool {
    let activity = &recovery.activity;
    let has_begun = activity.is_active
        || info.clearing_checkpoint().is_some()
        || undo::job_may_be_running(info, &recovery.attempts);
    // A stuck recovery goes on without counting towards the limit, so it has nothing to give up.
    let is_stuck = || activity.is_active && activity.is_stuck(info.timer);
    has_begun && (!has_only_volumes_to_free(info) || is_stuck())
}

/// The rank with which the node competes for a slot.
pub fn rank(info: &NodeInfo) -> Option<Rank> {
    pods_left(info).map(|(pod, _)| pod.rank).max()
}

/// Such deletes would wait behind more important volumes anyway. So the node can give way to one
/// with more important pods, which would otherwise wait until all of these had moved.
fn has_only_volumes_to_free(info: &NodeInfo) -> bool {
    let awaits_its_turn = |(pod, treatment): (&Pod, Treatment)| {
        treatment == Treatment::ForceDelete && pod.deletion == Deletion::None && !pod.claims.is_empty()
    };
    info.node.has_our_taint(Effect::NoSchedule)
        && pods_left(info).next().is_some()
        && pods_left(info).all(awaits_its_turn)
}

/// The pods that we have yet to delete, or to see gone after a force delete.
fn pods_left<'a>(info: &'a NodeInfo) -> impl Iterator<Item = (&'a Pod, Treatment)> {
    let pods = info.each_pod().filter(|pod| !arrived_late(info, pod));
    pods.map(|pod| (pod, treatment(info, pod))).filter(|(pod, treatment)| match treatment {
        Treatment::ForceDelete => true,
        Treatment::Delete => pod.deletion == Deletion::None,
        Treatment::Skip(_) => false,
    })
}
