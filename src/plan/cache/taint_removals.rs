//! Notices when someone else removes our taint. We put it back at once, and back off if that goes on.

use std::time::Duration;

use crate::api::{Warning, WarningReason};
use crate::model::{Backoff, Effect, Moment, Node};
use crate::plan::Timer;

const RESTORES: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(30) };
/// A taint that has been removed before must stand this long before deletes rely on it.
const SETTLES_AFTER: Duration = Duration::from_secs(1);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(300);
const WARN_FROM: usize = 3;

#[derive(Default)]
pub struct TaintRemovals(Option<Box<Removals>>);

struct Removals {
    count: usize,
    last: Moment,
    restored: Moment,
}

impl TaintRemovals {
    /// Takes in a change of the Node. Our own removals do not count, as they change the checkpoint too.
    pub fn follow(&mut self, old: &Node, new: &Node, now: Moment) {
        let is_removed = |taint| old.is_ours(taint) && new.is_ours(taint) && !new.taints.contains(taint);
        if old.taints.iter().any(is_removed) {
            let earlier = self.0.take().filter(|it| now < it.last + FORGOTTEN_AFTER);
            let (count, restored) = earlier.map_or((0, Moment::default()), |it| (it.count, it.restored));
            self.0 = Some(Box::new(Removals { count: count + 1, last: now, restored }));
        } else if new.checkpoint().is_none() {
            self.0 = None;
        } else if let Some(removals) = &mut self.0
            && new.has_our_taint(Effect::NoSchedule)
            && !old.has_our_taint(Effect::NoSchedule)
        {
            removals.restored = now;
        }
    }

    pub fn may_restore(&self, timer: &Timer) -> bool {
        let repeated = self.0.as_ref().filter(|it| it.count > 1);
        repeated.is_none_or(|it| timer.has_reached(it.last + RESTORES.delay(it.count - 2, it.last.0)))
    }

    pub fn has_settled(&self, timer: &Timer) -> bool {
        self.0.as_ref().is_none_or(|it| timer.has_reached(it.restored + SETTLES_AFTER))
    }

    pub fn warning(&self, timer: &Timer) -> Option<Warning> {
        self.0.as_ref().filter(|it| it.count >= WARN_FROM && timer.is_before(it.last + FORGOTTEN_AFTER))?;
        Some(Warning {
            reason: WarningReason::TaintContested,
            message: "Something keeps removing the out-of-service taint. While it is off, no volume moves and pods \
                      can be scheduled onto the node. The API server's audit log shows who removes it."
                .to_owned(),
        })
    }
}
