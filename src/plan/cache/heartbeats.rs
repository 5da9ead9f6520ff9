//! A node's heartbeats, timed on our own clock. A heartbeat is a change of its Lease's `renewTime`.
//! No other edit of the Lease is one.

use std::time::Duration;

use crate::api::Time;
use crate::model::{Checkpoint, Lease, Moment, Now, Silence, Version};
use crate::plan::Timer;

#[derive(Default)]
pub struct Heartbeats {
    /// The silence that has followed the latest heartbeat.
    pub silence: Silence,
    /// The first and the latest version of the Lease that we have seen with this `renewTime`.
    first_version: Version,
    pub version: Version,
    pub lease_duration: Duration,
    /// The Lease has been deleted. That is no heartbeat.
    pub lease_is_missing: bool,
    /// When we first saw the present `renewTime`.
    pub unchanged_since: Moment,
    /// The same moment, but postponed by each short gap in the watches.
    pub silent_since: Moment,
    /// When the latest streak of heartbeats began, if we have seen one.
    streak_since: Option<Moment>,
    /// The latest heartbeat that a watch reported as it happened. A heartbeat that a list or a live read
    /// turns up may be much older than it looks.
    last_watched: Option<Moment>,
    /// The streak is over although the Lease has not expired: the node was proven off, or the
    /// latest heartbeat is of unknown age.
    pub streak_is_broken: bool,
}

/// An unbroken run of heartbeats that is still going on. A node that has one is alive.
#[derive(Clone, Copy)]
pub struct Streak {
    pub since: Moment,
    pub last_heartbeat: Moment,
}

impl Heartbeats {
    /// For a Lease that was there before we looked. Its node may have been silent for a year.
    pub fn listed(lease: &Lease, now: Moment) -> Self {
        Self {
            silence: Silence(lease.renew_time),
            first_version: lease.version,
            version: lease.version,
            lease_duration: lease.duration,
            unchanged_since: now,
            silent_since: now,
            ..Self::default()
        }
    }

    /// For a Lease that the kubelet has just created.
    pub fn created(lease: &Lease, now: Moment) -> Self {
        Self { streak_since: lease.renew_time.map(|_| now), ..Self::listed(lease, now) }
    }

    /// Returns whether the Lease shows a new heartbeat.
    pub fn update(&mut self, lease: &Lease, now: Moment) -> bool {
        if self.silence == Silence(lease.renew_time) {
            (self.version, self.lease_duration, self.lease_is_missing) =
                (lease.version, lease.duration, false);
            return false;
        }
        let continues = !self.streak_is_broken && now < self.unchanged_since + self.lease_duration;
        let streak_since = if continues { self.streak_since.or(Some(now)) } else { Some(now) };
        *self = Self { streak_since, last_watched: self.last_watched, ..Self::listed(lease, now) };
        true
    }

    pub fn note_watched(&mut self) {
        self.last_watched = Some(self.unchanged_since);
    }

    /// Whether a list or a live read turned up the latest heartbeat, which may then be older than it looks.
    pub fn latest_was_missed(&self) -> bool {
        self.last().is_some() && self.last_watched != Some(self.unchanged_since)
    }

    /// The time of the latest heartbeat: by our own clock if we saw it happen, and else by the kubelet's.
    pub fn wall_time(&self, now: Now) -> Time {
        let seen = Time(now.wall_at(self.unchanged_since));
        let was_watched = self.last_watched == Some(self.unchanged_since);
        if was_watched { seen } else { self.silence.0.map_or(seen, |stated| stated.min(seen)) }
    }

    /// When we last saw a heartbeat.
    pub fn last(&self) -> Option<Moment> {
        self.streak_since.map(|_| self.unchanged_since)
    }

    /// A booting kubelet renews once before it posts its boot ID, so one heartbeat does not count.
    pub fn renewed_steadily_after(&self, moment: Moment) -> bool {
        self.streak_since.is_some_and(|since| self.last_watched > Some(since.max(moment)))
    }

    pub fn streak(&self, timer: &Timer) -> Option<Streak> {
        let streak = Streak { since: self.streak_since?, last_heartbeat: self.unchanged_since };
        (!self.streak_is_broken && timer.is_before(streak.last_heartbeat + self.lease_duration))
            .then_some(streak)
    }

    /// A kubelet renews four times in a Lease's duration, so by half of it a heartbeat was missed.
    pub fn has_missed_one(&self, timer: &Timer) -> bool {
        timer.has_reached(self.unchanged_since + self.lease_duration / 2)
    }
}

impl Streak {
    /// Counts up to the last heartbeat and not to the present, because the node may have died since.
    pub fn has_lasted(self, duration: Duration) -> bool {
        self.last_heartbeat >= self.since + duration
    }
}

/// Whether the node may have sent a heartbeat since the checkpoint was made. That includes a Lease
/// that has come or gone, because it can no longer be compared.
pub fn has_renewed_since(checkpoint: &Checkpoint, heartbeats: Option<&Heartbeats>) -> bool {
    match (heartbeats, checkpoint.lease) {
        (Some(it), _) if checkpoint.renew_time.is_some() => it.silence != Silence(checkpoint.renew_time),
        // The first release stored only the Lease's version.
        (Some(it), Some(version)) => !(it.first_version..=it.version).contains(&version),
        (heartbeats, version) => heartbeats.is_some() || version.is_some(),
    }
}
