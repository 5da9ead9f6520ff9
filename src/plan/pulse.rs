//! A node's heartbeats, on our own clock. A heartbeat is a change of its Lease's `renewTime`, and no
//! other edit of the Lease is one.

use std::time::Duration;

use super::timer::Timer;
use crate::model::{Checkpoint, Lease, Moment, Silence, Version};

#[derive(Clone, Debug)]
pub struct Pulse {
    /// The silence that has followed the latest heartbeat.
    pub silence: Silence,
    /// The first and the latest version of the Lease that we have seen with this `renewTime`.
    first_version: Version,
    pub version: Version,
    pub duration: Duration,
    /// The Lease has been deleted. That is a change, but no heartbeat.
    pub missing: bool,
    pub unchanged_since: Moment,
    /// The same, but postponed by each short gap in the watches.
    pub silent_since: Moment,
    /// When the latest run of heartbeats began, if we have seen one.
    renewing_since: Option<Moment>,
    /// The latest heartbeat that a watch reported as it happened. One that a list or a live read
    /// turns up may be much older than it looks.
    last_watched: Option<Moment>,
    /// The node was found dead since, however short the gap turns out to be.
    pub interrupted: bool,
}

/// An unbroken run of heartbeats.
#[derive(Clone, Copy, Debug)]
pub struct Life {
    pub since: Moment,
    pub last_sign: Moment,
}

impl Pulse {
    /// A Lease that was there before we looked: it may have been silent for a year.
    pub fn found(lease: &Lease, now: Moment) -> Self {
        Self {
            silence: Silence(lease.renew_time),
            first_version: lease.version,
            version: lease.version,
            duration: lease.duration,
            missing: false,
            unchanged_since: now,
            silent_since: now,
            renewing_since: None,
            last_watched: None,
            interrupted: false,
        }
    }

    pub fn created(lease: &Lease, now: Moment) -> Self {
        Self { renewing_since: lease.renew_time.map(|_| now), ..Self::found(lease, now) }
    }

    /// Returns whether the Lease shows a new heartbeat.
    pub fn update(&mut self, lease: &Lease, now: Moment) -> bool {
        if self.silence == Silence(lease.renew_time) {
            (self.version, self.duration, self.missing) = (lease.version, lease.duration, false);
            return false;
        }
        let unbroken = !self.interrupted && now < self.unchanged_since + self.duration;
        *self = Self {
            renewing_since: self.renewing_since.filter(|_| unbroken).or(Some(now)),
            last_watched: self.last_watched,
            ..Self::found(lease, now)
        };
        true
    }

    pub fn note_watched(&mut self) {
        self.last_watched = Some(self.unchanged_since);
    }

    pub fn last_life(&self) -> Option<Moment> {
        self.renewing_since.map(|_| self.unchanged_since)
    }

    /// A booting kubelet renews once before it posts its boot ID, so one heartbeat does not count.
    pub fn renewed_steadily_after(&self, moment: Moment) -> bool {
        self.renewing_since.is_some_and(|since| self.last_watched > Some(since.max(moment)))
    }

    pub fn life(&self, timer: &Timer) -> Option<Life> {
        let life = Life {
            since: self.renewing_since.filter(|_| !self.interrupted)?,
            last_sign: self.unchanged_since,
        };
        timer.is_before(life.last_sign + self.duration).then_some(life)
    }

    /// A kubelet renews four times in a Lease's duration, so by half of it a heartbeat was missed.
    pub fn has_missed_a_beat(&self, timer: &Timer) -> bool {
        timer.has_reached(self.unchanged_since + self.duration / 2)
    }
}

impl Life {
    /// Counts up to the last heartbeat, not to the present: the node may have died since.
    pub fn has_lasted(self, duration: Duration) -> bool {
        self.last_sign >= self.since + duration
    }
}

/// A Lease that is gone can no longer show that it had not changed.
pub fn has_lived_since(checkpoint: &Checkpoint, pulse: Option<&Pulse>) -> bool {
    match (pulse, checkpoint.lease) {
        (Some(pulse), _) if checkpoint.renew_time.is_some() => {
            pulse.silence != Silence(checkpoint.renew_time)
        }
        // The first release stored only the Lease's version.
        (Some(pulse), Some(version)) => !(pulse.first_version..=pulse.version).contains(&version),
        (pulse, version) => pulse.is_some() || version.is_some(),
    }
}
