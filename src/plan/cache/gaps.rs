//! Gaps in the watches of policies, Nodes and Leases.
//!
//! A short gap pauses every grace period. A longer one starts them over, because the kubelets may
//! have been just as unable to reach the API server as we were.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{Change, Loss, Moment};
use crate::plan::Watch;

const LONGEST_SHORT_GAP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Gaps {
    /// When the watches began, or when their last long gap ended.
    pub watched_since: Moment,
    pub last_ended: Option<Moment>,
    current: Option<Gap>,
}

/// A gap lasts until every watch that broke is back.
struct Gap {
    began: Moment,
    timed_out: bool,
    broken: BTreeSet<Watch>,
}

/// A short gap that has just ended.
#[derive(Clone, Copy)]
pub struct ShortGap {
    length: Duration,
    ended: Moment,
}

impl Gaps {
    /// `was_current` says whether the watch had delivered its list before this change.
    pub fn follow<T>(
        &mut self,
        watch: Watch,
        change: &Change<T>,
        was_current: bool,
        now: Moment,
    ) -> Option<ShortGap> {
        match change {
            Change::Listed(_) if !self.is_broken(&watch) => self.watched_since = now,
            Change::Listed(_) | Change::Lost(Loss::Stopped) => return self.end_gap_in(&watch, now),
            Change::Lost(loss) if was_current || self.is_broken(&watch) => {
                let gap =
                    self.current.get_or_insert(Gap { began: now, timed_out: false, broken: BTreeSet::new() });
                gap.timed_out |= *loss == Loss::TimedOut;
                gap.broken.insert(watch);
            }
            Change::Lost(_) | Change::Applied(_) | Change::Deleted(_) => {}
        }
        None
    }

    /// Whether a list that came now would show only changes that are a few seconds old.
    pub fn is_briefly_broken(&self, watch: &Watch, now: Moment) -> bool {
        self.current.as_ref().is_some_and(|gap| gap.broken.contains(watch) && gap.is_short(now))
    }

    fn is_broken(&self, watch: &Watch) -> bool {
        self.current.as_ref().is_some_and(|gap| gap.broken.contains(watch))
    }

    fn end_gap_in(&mut self, watch: &Watch, now: Moment) -> Option<ShortGap> {
        let gap = self.current.take_if(|gap| gap.broken.remove(watch) && gap.broken.is_empty())?;
        self.last_ended = Some(now);
        if !gap.is_short(now) {
            self.watched_since = now;
            return None;
        }
        let short = ShortGap { length: now.since(gap.began), ended: now };
        short.postpone(&mut self.watched_since);
        Some(short)
    }
}

impl Gap {
    fn is_short(&self, now: Moment) -> bool {
        !self.timed_out && now <= self.began + LONGEST_SHORT_GAP
    }
}

impl ShortGap {
    /// Moves the start of a wait, so that the gap does not count towards it.
    pub fn postpone(self, start: &mut Moment) {
        *start = self.ended.min(*start + self.length);
    }
}
