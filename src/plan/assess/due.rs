//! When is a node due?
//!
//! A node is due once it has been both not Ready and silent for the policy's whole grace period,
//! and silent for at least its Lease's duration. Only time during which we watched it counts.
//! The grace period starts over when the node comes under another policy or mode, or a storm eases.
//!
//! A node that is proven off skips this wait. So does one whose checkpoint shows that it was due for
//! an earlier leader, unless its grace period has started over since.

use std::time::Duration;

use super::NodeInfo;
use crate::model::{Checkpoint, Lease, Moment, Policy};

/// Covers the time that Kubernetes takes to mark a silent node as not Ready.
const OVERDUE_MARGIN: Duration = Duration::from_secs(60);

/// Why a node in trouble is not due.
#[derive(Clone, Copy)]
pub enum NotDue {
    /// The Lease is silent, but Kubernetes still says that the node is Ready.
    StillReady,
    /// The same, for so long that Kubernetes' node controller must be stuck.
    Overlooked,
    /// The Lease is not silent yet, but the witnesses of the node's gate no longer hear its agent.
    AgentSilent,
    /// The node's gate has closed while its kubelet runs. It is ordered at this moment.
    GateClosed(Moment),
    /// The node cannot be due before this moment.
    GracePeriod(Moment),
    /// Gaps in our watches have kept the node waiting far beyond its grace period.
    WatchesKeepBreaking,
    /// The node has been not Ready for the whole grace period, but its kubelet renews the Lease.
    KubeletAlive,
    /// The node has been not Ready for the whole grace period, but has no Lease that could be silent.
    LeaseMissing,
}

/// `storm_eased` is when a storm that the node was part of last eased. That restarts its grace period.
pub fn check(info: &NodeInfo, policy: &Policy, storm_eased: Option<Moment>) -> Result<(), NotDue> {
    if info.node.is_ready() {
        return Err(NotDue::StillReady);
    }
    let wait_for = |due| if info.timer.has_reached(due) { Ok(()) } else { Err(NotDue::GracePeriod(due)) };
    if info.valid_checkpoint().is_some_and(Checkpoint::shows_node_was_due) {
        // The node was due for an earlier leader, so it waits only if something has restarted its grace
        // period.
        let restarted = info.cached.grace_from.max(storm_eased);
        return restarted.map_or(Ok(()), |from| wait_for(from + policy.spec.grace_period.0));
    }

    let after_grace_period = |why| wait_for(grace_period_ends(info, policy, storm_eased)).and(Err(why));
    if info.streak().is_some() {
        return after_grace_period(NotDue::KubeletAlive);
    }
    let Some(due) = moment(info, policy, storm_eased) else {
        return after_grace_period(NotDue::LeaseMissing);
    };
    wait_for(due)
        .map_err(|wait| if is_delayed_by_gaps(info, policy) { NotDue::WatchesKeepBreaking } else { wait })
}

/// The moment at which the node is due. No write of ours moves that moment. It is `None` while a missing
/// Lease does not count as silence.
pub fn moment(info: &NodeInfo, policy: &Policy, storm_eased: Option<Moment>) -> Option<Moment> {
    let silent_since = info.cached.silent_since(info.heartbeats)?.max(info.cache.gaps.watched_since);
    Some(grace_period_ends(info, policy, storm_eased).max(silent_since + silence_needed(info, policy)))
}

fn grace_period_ends(info: &NodeInfo, policy: &Policy, storm_eased: Option<Moment>) -> Moment {
    let (restarted, watched_since) = (info.cached.grace_from.max(storm_eased), info.cache.gaps.watched_since);
    restarted.map_or(watched_since, |it| it.max(watched_since)) + policy.spec.grace_period.0
}

fn silence_needed(info: &NodeInfo, policy: &Policy) -> Duration {
    policy.spec.grace_period.0.max(info.heartbeats.map_or(Lease::USUAL_DURATION, |it| it.lease_duration))
}

/// Whether the node has been silent for far longer than it needs to be, and the watches still break.
fn is_delayed_by_gaps(info: &NodeInfo, policy: &Policy) -> bool {
    let silent_since = info.heartbeats.map_or(info.cached.readiness_since, |it| it.unchanged_since);
    let needed = silence_needed(info, policy);
    let overdue_at = silent_since + needed + needed + OVERDUE_MARGIN;
    info.cache.gaps.last_ended.is_some_and(|ended| ended + needed > overdue_at.max(info.timer.now()))
        && info.timer.has_reached(overdue_at)
}
