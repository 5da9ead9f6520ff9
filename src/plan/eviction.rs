//! Staying out of the way of Kubernetes' taint eviction.
//!
//! It deletes by name. If we remove a pod while its delete is queued, that delete hits the pod's
//! replacement on a healthy node.

use std::time::Duration;

use super::{case::Case, episode::Episode, view::EvictionClock};
use crate::model::{Moment, Pod, Tolerance};

/// An eviction this near could be queued before Kubernetes hears of our delete.
const HORIZON: Duration = Duration::from_secs(5);
/// Eviction is throttled to about seven pods a second, and gives up silently if it is refused.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

impl Case<'_> {
    pub fn eviction_threatens(&self, pod: &Pod, episode: &Episode) -> bool {
        let is_recent = |since| self.timer.is_before(since + LONGEST_WAIT);
        if pod.out_of_service == Tolerance::None && episode.no_execute_since.is_some_and(is_recent) {
            return true;
        }
        let timed_out = |clock: EvictionClock, unreachable_toleration| {
            self.timer.has_reached(clock.earliest + unreachable_toleration - HORIZON)
                && self.timer.is_before(clock.latest + unreachable_toleration + LONGEST_WAIT)
        };
        let just_stopped =
            self.tracked.stopped_eviction_clock.filter(|(_, at)| self.timer.is_before(*at + HORIZON));
        let mut clocks = self.tracked.eviction_clock.into_iter().chain(just_stopped.map(|(clock, _)| clock));
        if pod.unreachable_toleration.is_some_and(|unreachable_toleration| {
            clocks.any(|clock| timed_out(clock, unreachable_toleration))
        }) {
            return true;
        }
        // The taint follows NotReady by some seconds, and this pod would go the moment it comes.
        let taint_is_due = self.tracked.eviction_clock.is_none() && !self.node.is_ready();
        let suspected = taint_is_due
            && pod
                .unreachable_toleration
                .is_some_and(|unreachable_toleration| unreachable_toleration <= HORIZON);
        (suspected || pod.being_evicted) && self.timer.is_before(self.waits_end(episode))
    }

    /// When we stop waiting for anything before the taint goes on.
    pub fn waits_end(&self, episode: &Episode) -> Moment {
        episode.clearing_since.unwrap_or(self.timer.now()) + LONGEST_WAIT
    }
}
