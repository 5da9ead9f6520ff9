//! How long the policies, Nodes and Leases have been in view.
//!
//! A short gap in their watches stops the clocks meanwhile. A longer one starts them over, since
//! kubelets may have been just as unable to reach the API server.

use std::{collections::BTreeSet, time::Duration};

use super::{Change, Loss, Watch};
use crate::model::Moment;

const LONGEST_SHORT_GAP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Sight {
    /// Since when there has been no long gap.
    pub since: Moment,
    pub last_gap_ended: Option<Moment>,
    gap: Option<Gap>,
}

/// It lasts until every watch that broke is back.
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

impl Sight {
    /// `was_current` says whether the watch had delivered its list before this change.
    pub fn follow<T>(
        &mut self,
        watch: Watch,
        change: &Change<T>,
        was_current: bool,
        now: Moment,
    ) -> Option<ShortGap> {
        match change {
            Change::Listed(_) if !self.is_broken(&watch) => self.since = now,
            Change::Listed(_) | Change::Lost(Loss::Stopped) => return self.end_gap_in(&watch, now),
            Change::Lost(loss) if was_current || self.is_broken(&watch) => {
                let gap =
                    self.gap.get_or_insert(Gap { began: now, timed_out: false, broken: BTreeSet::new() });
                gap.timed_out |= *loss == Loss::TimedOut;
                gap.broken.insert(watch);
            }
            Change::Lost(_) | Change::Applied(_) | Change::Deleted(_) => {}
        }
        None
    }

    /// Whether a list that came now would show only changes that are a few seconds old.
    pub fn is_briefly_broken(&self, watch: &Watch, now: Moment) -> bool {
        self.gap.as_ref().is_some_and(|gap| gap.broken.contains(watch) && gap.is_short(now))
    }

    fn is_broken(&self, watch: &Watch) -> bool {
        self.gap.as_ref().is_some_and(|gap| gap.broken.contains(watch))
    }

    fn end_gap_in(&mut self, watch: &Watch, now: Moment) -> Option<ShortGap> {
        let gap = self.gap.take_if(|gap| gap.broken.remove(watch) && gap.broken.is_empty())?;
        self.last_gap_ended = Some(now);
        if !gap.is_short(now) {
            self.since = now;
            return None;
        }
        let short = ShortGap { length: now.since(gap.began), ended: now };
        short.postpone(&mut self.since);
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
