//! What the operator concludes from a node's status and its witnesses.
//!
//! Proof is one stretch of [`rules::time_to_reset`] in which the status was not written and a majority of
//! its witnesses did not vouch. The node then had a permit from neither.

use std::{sync::Arc, time::Duration};

use super::{
    message::{LastHeard, Testimony},
    rules,
};
use crate::{
    api::{Arming, NodeWatchdogStatus},
    model::{Moment, Watchdog},
};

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
    /// Of those that answered, as of the probe's end.
    pub testimonies: Vec<Testimony>,
}

/// The node has had no permit since `from`. The device resets it within `takes` of that.
#[derive(Debug, PartialEq)]
pub struct Quiet {
    pub from: Moment,
    pub takes: Duration,
}

/// Why the watchdog can give no proof.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Doubt {
    #[error("the watchdog is not armed ({0:?}). {1}")]
    NotArmed(Arming, String),
    #[error("its agent's status was written under another key. Check that the agent's pod runs on the node")]
    OtherKey,
    #[error("its agent has told its witnesses that it disarmed. Check that the agent's pod runs on the node")]
    Farewell,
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
        let Hearing { object, key_id, testimonies } = hearing;
        let (status, (reason, message)) = (&object.status, object.arming(boot_id));
        let not_armed = || Doubt::NotArmed(reason, message.to_owned());
        // The witnesses of a node that a person has disarmed are checked all the same.
        let first = status.witnesses.first().filter(|_| object.is_armed_for(boot_id) || reason.is_chosen());
        let port = first.ok_or_else(not_armed)?.address.port();
        if status.key_id.as_ref() != Some(key_id) {
            return Err(Doubt::OtherKey);
        }
        if testimonies.iter().any(|it| it.last_heard == LastHeard::Farewell) {
            return Err(Doubt::Farewell);
        }
        let mut quiets = Vec::from_iter(testimonies.iter().map(|it| it.quiet_for));
        quiets.sort_unstable();
        let majority = rules::needed_for_proof(status.witnesses.len());
        let quiet_for = quiets.into_iter().nth_back(majority - 1).ok_or(Doubt::TooFewAnswer(port))?;

        let timing =
            status.permit_duration.zip(status.device_timeout).filter(|_| object.is_armed_for(boot_id));
        let (permit, device_timeout) = timing.ok_or_else(not_armed)?;
        let takes = rules::time_to_reset(permit.0, device_timeout.0);
        let is_as_seen = (&object.uid, status) == (&self.object.uid, &self.object.status);
        let unwritten_since = if is_as_seen { self.since } else { now };
        Ok(Quiet { from: unwritten_since.max(now - quiet_for), takes })
    }
}
