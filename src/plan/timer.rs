//! The present, and the next moment at which a decision could come out differently.

use std::cell::Cell;

use crate::api::Time;
use crate::model::{Moment, Now};

/// Asking whether a moment has come also schedules a plan for that moment, so no wait can lack
/// its wake-up. That is the only thing that a question in the planner ever changes.
pub struct Timer {
    now: Now,
    next: Cell<Option<Moment>>,
}

impl Timer {
    pub fn new(now: Now) -> Self {
        Self { now, next: Cell::new(None) }
    }

    pub fn now(&self) -> Moment {
        self.now.moment
    }

    /// The wall-clock time, for the `timeAdded` of a taint.
    pub fn stamp(&self) -> Time {
        Time::in_seconds(self.now.wall)
    }

    /// Both clocks, for what people read and for the end of a pause. No other decision uses the wall clock.
    pub fn clocks(&self) -> Now {
        self.now
    }

    pub fn has_reached(&self, moment: Moment) -> bool {
        let reached = moment <= self.now();
        if !reached {
            self.wake_at(moment);
        }
        reached
    }

    pub fn is_before(&self, moment: Moment) -> bool {
        !self.has_reached(moment)
    }

    pub fn wake_at(&self, moment: Moment) {
        self.next.set(Some(self.next.get().map_or(moment, |next| next.min(moment))));
    }

    pub fn next_wake_up(&self) -> Option<Moment> {
        self.next.get()
    }
}
