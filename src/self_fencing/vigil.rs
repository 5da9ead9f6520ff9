//! The operator's watch over a node whose gate is closing, and when it may store the order.
//!
//! A closed gate is only a pause, and the order makes it final. So the order waits for two more things than
//! the proof of a watchdog does:
//!
//! - The operator must have been in touch with the witnesses for the second half of the silence, or for
//!   [`SETTLES_WITHIN`]. After the whole network was away, every node is silent and none is dead.
//! - A node whose kubelet answers has lost only its agent, and gets the policy's grace period.

use std::time::Duration;

use super::proof::{Hearing, Quiet};
use super::rules;
use crate::model::{Moment, Version};

/// The time that nodes get to be heard again, once the network is back.
pub const SETTLES_WITHIN: Duration = Duration::from_secs(10);
/// The witnesses are asked in one round, but do not hear of it in the same instant.
const WITNESSES_DIFFER_BY: Duration = Duration::from_millis(200);
/// One lost packet must not make a kubelet look dead.
const KUBELET_ANSWER_LASTS: Duration = Duration::from_secs(5);
/// A node that gets its permits by writing does so at least this often.
const LONGEST_GAP_IN_WRITES: Duration = Duration::from_millis(7500);

/// Every probe since `since` has heard a majority of the witnesses, and found them quiet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vigil {
    pub since: Moment,
    /// From then on the node is silent: it has not written its status either.
    pub silent_from: Moment,
    pub closed_by: Moment,
    settled_at: Moment,
    kubelet_answered_at: Option<Moment>,
    /// The gate is known to have been closed while the NodeWatchdog had this version.
    pub order_on: Option<Version>,
}

impl Vigil {
    /// Takes in a probe that ran from `began` to `now`. Returns `None` if the witnesses hear the node.
    pub fn after(
        earlier: Option<Self>,
        hearing: &Hearing,
        quiet: &Quiet,
        began: Moment,
        now: Moment,
    ) -> Option<Self> {
        let timeout = hearing.object.spec.isolation_timeout.or(hearing.object.status.permit_duration)?.0;
        if began + WITNESSES_DIFFER_BY < quiet.unvouched_since + rules::alarm_after(timeout) {
            return None;
        }
        let earlier = earlier.filter(|it| it.since > quiet.unvouched_since);
        let first_settles_at = now + now.since(quiet.unvouched_since).min(SETTLES_WITHIN);
        let (since, settled_at) = earlier.map_or((now, first_settles_at), |it| (it.since, it.settled_at));
        Some(Self {
            since,
            silent_from: since.max(quiet.unwritten_since + (timeout * 3 / 4).min(LONGEST_GAP_IN_WRITES)),
            closed_by: quiet.resets_by,
            settled_at,
            kubelet_answered_at: if hearing.kubelet_answers {
                Some(now)
            } else {
                earlier.and_then(|it| it.kubelet_answered_at)
            },
            order_on: (began >= quiet.resets_by.max(settled_at)).then_some(hearing.object.version),
        })
    }

    /// A probe that begins then or later can bring the order about.
    pub fn ends_at(&self) -> Moment {
        self.closed_by.max(self.settled_at)
    }

    /// Until when the kubelet's latest answer shows that the machine runs.
    pub fn kubelet_runs_until(&self) -> Option<Moment> {
        Some(self.kubelet_answered_at? + KUBELET_ANSWER_LASTS)
    }
}
