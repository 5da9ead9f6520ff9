//! What the planner remembers of one outage. Losing it costs time, never safety.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Step, Target, action::Kind, attempts::Attempts, timer::Timer};
use crate::model::{Moment, Node, Uid};

/// A node that is stuck must not keep others waiting.
const STALLED_AFTER: Duration = Duration::from_secs(60);

/// A standby never sees a call-off done, so it must forget it some time.
const CALL_OFF_FOR: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Episode {
    pub attempts: Attempts,
    /// When a live read last agreed with our view.
    pub looked_at: Option<Moment>,
    /// It has a place among the concurrent recoveries.
    pub active: bool,
    /// Its power-off may not show on the Node yet.
    pub powering_off: bool,
    /// Since when nothing has stood in the way of clearing.
    pub clearing_since: Option<Moment>,
    /// Since when each attachment has been Kubernetes' to detach.
    pub loose_since: BTreeMap<Uid, Moment>,
    /// Pods that were being deleted already when their eviction drew near.
    pub left_to_collector: BTreeSet<Uid>,
    /// Pods that are deleted without the DisruptionTarget condition, and why.
    pub unmarked: BTreeMap<Uid, String>,
    /// Since when our own NoExecute taint has had Kubernetes evicting what is left.
    pub no_execute_since: Option<Moment>,
    pub deletes_done_at: Option<Moment>,
    /// When its deletes last had to wait for more important ones, which is not being stuck.
    pub held_back_at: Option<Moment>,
    /// Nothing was left to do when its pods were last in view.
    pub cleared: bool,
    /// What its pods showed when they were last in view, so that a hold needs no watch.
    pub nothing_stranded: bool,
    pub requires_proof: bool,
    /// A node for which a fence Job may exist, and when its checkpoint last said so.
    fence_job: Option<(Target, Moment)>,
    /// How much was left to do, and since when.
    progress: Option<(usize, Moment)>,
}

impl Episode {
    pub fn note_work_left(&mut self, left: usize, now: Moment) {
        if self.progress.is_none_or(|(before, _)| left != before) {
            self.progress = Some((left, now));
        }
    }

    pub fn set_active(&mut self, active: bool, now: Moment) {
        if active && !self.active {
            self.progress = Some((usize::MAX, now));
        }
        self.active = active;
    }

    /// The node lives, so if it dies again there is everything to judge afresh.
    pub fn note_life(&mut self) {
        self.active = false;
        self.clearing_since = None;
        (self.cleared, self.nothing_stranded, self.requires_proof) = (false, false, false);
        self.progress = None;
        self.deletes_done_at = None;
        self.loose_since.clear();
    }

    pub fn remember_fence_job(&mut self, node: &Node, now: Moment) {
        self.fence_job = Some((Target::new(&node.name, &node.uid), now));
    }

    /// A fence Job that we no longer want must not get to run, even if an earlier leader made it.
    pub fn cancel_power_off(&self, timer: &Timer) -> Option<Step> {
        (self.may_have_fence_job(timer) && !self.attempts.is_under_way(Kind::PowerOff))
            .then_some(Step::CancelPowerOff)
    }

    /// What is left of an episode whose checkpoint or Node has gone before its Job was called off.
    pub fn into_loose_end(self, timer: &Timer) -> Option<(Target, Self)> {
        let (node, _) = self.fence_job.clone().filter(|_| self.may_have_fence_job(timer))?;
        Some((node, Self { attempts: self.attempts, fence_job: self.fence_job, ..Self::default() }))
    }

    fn may_have_fence_job(&self, timer: &Timer) -> bool {
        let is_recent = |(_, seen): &(Target, Moment)| timer.is_before(*seen + CALL_OFF_FOR);
        !self.attempts.has_done(Kind::CancelPowerOff) && self.fence_job.as_ref().is_some_and(is_recent)
    }

    pub fn last_progress(&self) -> Option<Moment> {
        self.progress.map(|(_, since)| since)
    }

    pub fn is_stalled(&self, timer: &Timer) -> bool {
        self.last_progress()
            .max(self.held_back_at)
            .is_some_and(|since| timer.has_reached(since + STALLED_AFTER))
    }
}
