//! Is Kubernetes' taint eviction about to delete a pod?
//!
//! Eviction deletes by name. If we remove a pod while that delete is queued, the delete hits the pod's
//! replacement on a healthy node.

use std::time::Duration;

use super::NodeInfo;
use crate::model::{Moment, Pod};
use crate::plan::cache::EvictionTimer;

/// An eviction this near could be queued before Kubernetes hears of our delete.
pub const HORIZON: Duration = Duration::from_secs(5);
/// Eviction is throttled to about seven pods a second, and gives up silently if it is refused.
pub const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// `first_seen` is when we first saw the pod on the node. Its countdown may have begun only then.
/// `no_execute_since` is when our own NoExecute taint went on. After `stop_waiting_at`, an eviction that we
/// cannot put a time on is no longer waited for.
pub fn is_imminent(
    info: &NodeInfo,
    pod: &Pod,
    first_seen: Moment,
    no_execute_since: Option<Moment>,
    stop_waiting_at: Moment,
) -> bool {
    let NodeInfo { cached, timer, .. } = info;
    let for_this_pod = |since: Moment| since.max(first_seen);
    let is_recent = |since| timer.is_before(since + LONGEST_WAIT);
    let faces_no_execute = no_execute_since.map(for_this_pod).is_some_and(is_recent)
        || cached.no_execute_gone_at.is_some_and(|at| timer.is_before(at + HORIZON));
    if faces_no_execute && !pod.tolerates_no_execute {
        return true;
    }
    let runs_out = |countdown: EvictionTimer, toleration| {
        timer.has_reached(countdown.earliest + toleration - HORIZON)
            && is_recent(for_this_pod(countdown.latest) + toleration)
    };
    let just_stopped = cached.stopped_eviction_timer.filter(|(_, at)| timer.is_before(*at + HORIZON));
    let mut countdowns = cached.eviction_timer.into_iter().chain(just_stopped.map(|(it, _)| it));
    if pod.unreachable_toleration.is_some_and(|toleration| countdowns.any(|it| runs_out(it, toleration))) {
        return true;
    }
    // The unreachable taint follows NotReady by some seconds, and would evict such a pod at once.
    let taint_is_coming = cached.eviction_timer.is_none() && !info.node.is_ready();
    let goes_with_taint = taint_is_coming && pod.unreachable_toleration.is_some_and(|it| it <= HORIZON);
    (goes_with_taint || pod.being_evicted) && timer.is_before(stop_waiting_at)
}
