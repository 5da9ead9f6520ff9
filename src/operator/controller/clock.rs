//! Turns the real clocks into the planner's time, and back.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::model::{Moment, Now};

/// Wall time is derived from the monotonic clock, so that reported deadlines do not jitter. It is set
/// from the system clock again when the two differ by more than this.
const JUMP: SignedDuration = SignedDuration::from_secs(2);

pub struct Clock {
    start: Instant,
    anchor: Now,
}

impl Clock {
    pub fn new() -> Self {
        Self { start: Instant::now(), anchor: Now::default() }
    }

    pub fn now(&mut self) -> Now {
        let moment = Moment::default() + self.start.elapsed();
        let actual = Timestamp::now();
        if actual.duration_since(self.anchor.wall_at(moment)).abs() > JUMP {
            let wall = Timestamp::from_millisecond(actual.as_millisecond()).unwrap_or(actual);
            self.anchor = Now { moment, wall };
        }
        Now { moment, wall: self.anchor.wall_at(moment) }
    }

    /// The result is at most a day ahead, because waking early is harmless and an overflow would panic.
    pub fn instant(&self, moment: Moment) -> Instant {
        let horizon = self.start.elapsed() + Duration::from_secs(86_400);
        self.start + moment.since(Moment::default()).min(horizon)
    }
}
