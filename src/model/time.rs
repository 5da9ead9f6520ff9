//! Time as a value that is passed in, so that the code that makes decisions never reads a clock.

use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// A point on this process's monotonic clock, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub i64);

impl Moment {
    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// The current time. Waits are measured with `moment`, and `wall` is for timestamps that people read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub moment: Moment,
    pub wall: Timestamp,
}

impl Now {
    /// A time that has passed gives the present moment.
    pub fn moment_at(self, wall: Timestamp) -> Moment {
        let ahead = Duration::try_from(wall.duration_since(self.wall)).unwrap_or_default();
        // Rounded up, so that the time has come when the moment has.
        self.moment + (ahead + Duration::from_nanos(999_999))
    }

    pub fn wall_at(self, moment: Moment) -> Timestamp {
        let ahead = SignedDuration::from_millis(moment.0.saturating_sub(self.moment.0));
        self.wall.saturating_add(ahead).unwrap_or(self.wall)
    }
}
