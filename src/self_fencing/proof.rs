//! What the operator concludes from a node's status and its witnesses.
//!
//! Proof is one stretch of the mechanism's [`Bound`] in which the status was not written and a majority of
//! its witnesses did not vouch. The node then had a permit from neither. The operator completes the proof
//! by storing a reset order, for a machine that was only paused or whose gate could open again.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::mechanism::Bound;
use super::message::{LastHeard, Testimony};
use super::rules;
use crate::api::{Arming, NodeWatchdogStatus};
use crate::model::{Moment, Watchdog};

/// A sign of life this recent shows that the node runs. It is shorter than the time from a power cut to
/// the first probe, so that the last sign before the cut is not mistaken for one.
const RUNS_IF_HEARD_WITHIN: Duration = Duration::from_secs(3);

/// A NodeWatchdog as the operator last saw it, and since when its status has been as it is.
#[derive(Default)]
pub struct Sighting {
    pub object: Watchdog,
    pub since: Moment,
    /// The status was seen to change at that moment. Otherwise it may be of any age.
    was_seen_written: bool,
}

/// What one probe found: the object, read live, and what the witnesses in its status said.
#[derive(Clone, Debug, PartialEq)]
pub struct Hearing {
    pub object: Watchdog,
    /// The ID of the operator's key.
    pub key_id: Arc<str>,
    /// What the witnesses that answered said, as of the probe's end.
    pub testimonies: Vec<Testimony>,
    /// The nodes of the witnesses that did not answer.
    pub unheard: Vec<Arc<str>>,
    /// The node's kubelet has accepted a connection. That is tried only for a gate.
    pub kubelet_answers: bool,
}

/// The node has had no permit for some time.
#[derive(Debug, PartialEq)]
pub struct Quiet {
    /// When the device has certainly reset the node, or its gate has closed, unless it gets a permit.
    pub resets_by: Moment,
    /// How long that takes after a usual permit.
    pub takes: Duration,
    /// Since when a majority of the witnesses have not vouched, and the status has not been written.
    pub unvouched_since: Moment,
    pub unwritten_since: Moment,
}

/// Why the watchdog or the gate can give no proof.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Doubt {
    #[error("the node is not armed ({0:?}). {1}")]
    NotArmed(Arming, String),
    #[error("its agent's status was written under another key. Check that the agent's pod runs on the node")]
    OtherKey,
    #[error(
        "its agent is of a release that could disarm without saying so. Let the agents' upgrade finish, with this release's CRDs"
    )]
    EarlierRelease,
    #[error(
        "too few of its witnesses answer the operator. Check their agents, and allow UDP port {0} from the operator's pods to the nodes"
    )]
    TooFewAnswer(u16),
}

impl Sighting {
    pub fn new(object: Watchdog, now: Moment) -> Self {
        Self { object, since: now, was_seen_written: false }
    }

    /// Returns whether more has changed than the count of writes. `is_recent` says that the change has only
    /// just been made.
    pub fn update(&mut self, object: Watchdog, now: Moment, is_recent: bool) -> bool {
        let known = std::mem::replace(&mut self.object, object);
        let Watchdog { uid, spec, status, .. } = &self.object;
        if known.uid != *uid || known.status != *status {
            (self.since, self.was_seen_written) = (now, is_recent);
        }
        known.uid != *uid
            || known.spec != *spec
            || NodeWatchdogStatus { writes: status.writes, ..known.status } != *status
    }

    /// Whether a probe that has ended at `now` shows that the node runs.
    pub fn shows_life(&self, hearing: &Hearing, now: Moment) -> bool {
        let has_vouched =
            |it: &Testimony| it.last_heard == LastHeard::Vouch && it.quiet_for < RUNS_IF_HEARD_WITHIN;
        self.was_seen_written && now < self.since + RUNS_IF_HEARD_WITHIN
            || hearing.testimonies.iter().any(has_vouched)
    }

    /// Weighs a probe that has ended at `now`. The quiet is known to have lasted until the probe began.
    pub fn judge(&self, hearing: &Hearing, boot_id: &str, now: Moment) -> Result<Quiet, Doubt> {
        let Hearing { object, key_id, testimonies, .. } = hearing;
        let (status, (reason, message)) = (&object.status, object.arming(boot_id));
        let not_armed = || Doubt::NotArmed(reason, message.to_owned());
        // The witnesses of a node that a person has disarmed are checked all the same.
        if !object.is_armed_for(boot_id) && !reason.is_chosen() {
            return Err(not_armed());
        }
        let port = status.witnesses.first().ok_or_else(not_armed)?.address.port();
        if status.key_id.as_ref() != Some(key_id) {
            return Err(Doubt::OtherKey);
        }
        status.shutdown_timeout.ok_or(Doubt::EarlierRelease)?;
        let majority = rules::needed_for_proof(status.witnesses.len());
        if testimonies.len() < majority {
            return Err(Doubt::TooFewAnswer(port));
        }
        if !object.is_armed_for(boot_id) {
            return Err(not_armed());
        }

        let Bound { usual: takes, slow } = Bound::of(status).ok_or_else(not_armed)?;
        let mut ends = Vec::from_iter(testimonies.iter().map(|it| match it.last_heard {
            LastHeard::Vouch => now - it.quiet_for + takes,
            // A witness that has restarted may have given a slow permit just before.
            LastHeard::SlowVouch | LastHeard::Nothing => now - it.quiet_for + slow,
        }));
        ends.sort_unstable();
        let is_as_seen = (&object.uid, status) == (&self.object.uid, &self.object.status);
        let unwritten_since = if is_as_seen { self.since } else { now };
        let mut quiet_for = Vec::from_iter(testimonies.iter().map(|it| it.quiet_for));
        quiet_for.sort_unstable_by_key(|it| Reverse(*it));
        Ok(Quiet {
            resets_by: ends[majority - 1].max(unwritten_since + takes),
            takes,
            unvouched_since: now - quiet_for[majority - 1],
            unwritten_since,
        })
    }
}
