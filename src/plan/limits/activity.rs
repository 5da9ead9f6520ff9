//! Whether a recovery is being worked on, and whether it is getting anywhere.

use std::time::Duration;

use crate::model::Moment;
use crate::plan::Timer;

/// After this long without progress a recovery goes on, but no longer counts towards
/// `limits.maxConcurrent`, so that it keeps no others waiting.
const STUCK_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Activity {
    pub is_active: bool,
    /// The recovery has given its slot to a node with more important pods.
    pub awaits_slot: bool,
    /// How many pods and attachments were left, and when that last changed.
    progress: Option<(usize, Moment)>,
    /// When the node's deletes last had to wait for more important ones. That is not being stuck.
    pub paced_at: Option<Moment>,
}

impl Activity {
    /// `work_left` is `None` while the node's pods are not listed.
    pub fn update(&mut self, is_active: bool, work_left: Option<usize>, now: Moment) {
        if is_active && !self.is_active {
            self.progress = Some((usize::MAX, now));
        }
        self.is_active = is_active;
        if self.awaits_slot {
            self.paced_at = Some(now);
        }
        if let Some(left) = work_left.filter(|left| self.progress.is_none_or(|(before, _)| *left != before)) {
            self.progress = Some((left, now));
        }
    }

    pub fn stop(&mut self) {
        (self.is_active, self.progress) = (false, None);
    }

    pub fn last_progress(&self) -> Option<Moment> {
        self.progress.map(|(_, since)| since)
    }

    pub fn is_stuck(&self, timer: &Timer) -> bool {
        self.last_progress().max(self.paced_at).is_some_and(|since| timer.has_reached(since + STUCK_AFTER))
    }
}
