//! What has been tried on one node, so that nothing is sent twice and failures back off.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Backoff, Moment, Uid};
use crate::plan::action::Urgency;
use crate::plan::{Failure, Outcome, Step, StepKind, Timer};

/// For how long after the reply to a live read destructive steps may start. A watch alone is not enough,
/// because it can be dead for far longer without a sign.
const LIVE_READ_IS_GOOD_FOR: Duration = Duration::from_secs(2);
/// The limit counted from the request, because the API server may have read the Node at any moment since.
const LIVE_READ_IS_GOOD_FROM_REQUEST: Duration = Duration::from_secs(5);
const AFTER_ERROR: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(8) };
/// The first delay is short, because the watch is about to show what has changed.
const AFTER_CONFLICT: Backoff = Backoff { first: Duration::from_millis(2), ..AFTER_ERROR };

/// After this many failures in a row, a step goes behind all that have not failed.
const FAILING_FROM: usize = 3;
const FINALIZERS_AGAIN: Duration = Duration::from_secs(2);

/// The step's kind, and its object unless that is the node.
type Key = (StepKind, Option<Uid>);

#[derive(Default)]
pub struct Attempts {
    by_step: BTreeMap<Key, Attempt>,
    /// Until when the last live read may be acted on. `None` if the Node is known to have changed since.
    pub live_read_good_until: Option<Moment>,
}

struct Attempt {
    progress: Progress,
    failures: usize,
    last_error: Option<String>,
}

enum Progress {
    /// Holds the urgency with which the step started, and when it did.
    UnderWay(Urgency, Moment),
    RetryAt(Moment),
    /// A step that is done is remembered, because the watch shows its result a little later.
    Done,
    Gone,
}

impl Attempts {
    pub fn start(&mut self, step: &Step, now: Moment) {
        if step.kind() == StepKind::PowerOff {
            self.by_step.retain(|(kind, _), _| !matches!(kind, StepKind::PowerOn | StepKind::CancelPowerOff));
        }
        let progress = Progress::UnderWay(self.urgency(step), now);
        let earlier = self.by_step.remove(&key(step));
        let (failures, last_error) = earlier.map_or((0, None), |it| (it.failures, it.last_error));
        self.by_step.insert(key(step), Attempt { progress, failures, last_error });
    }

    pub fn finish(&mut self, step: &Step, outcome: &Outcome, now: Moment) {
        let key = key(step);
        match outcome {
            Outcome::Read(_) => {
                self.live_read_good_until = self.under_way_since(StepKind::LiveRead).map(|requested| {
                    (now + LIVE_READ_IS_GOOD_FOR).min(requested + LIVE_READ_IS_GOOD_FROM_REQUEST)
                });
            }
            Outcome::Gone | Outcome::Failed(Failure::Conflict) if key.1.is_none() => {
                self.live_read_good_until = None
            }
            _ => {}
        }
        let Some(attempt) = self.by_step.get_mut(&key) else { return };
        match outcome {
            Outcome::Failed(failure) => attempt.fail(failure, now),
            // The step may be needed again, if the policy is edited to list more finalizers.
            Outcome::Done if key.0 == StepKind::Finalizers => {
                attempt.end(Progress::RetryAt(now + FINALIZERS_AGAIN))
            }
            Outcome::Done => attempt.end(Progress::Done),
            Outcome::Gone if key.1.is_some() => attempt.end(Progress::Gone),
            // A patch of a Node that is gone must not be sent again at once. A live read comes first.
            Outcome::Gone => attempt.fail(&Failure::Conflict, now),
            // A read or a patch may be needed again, and an abandoned call may not have arrived.
            _ => drop(self.by_step.remove(&key)),
        }
    }

    /// Whether the step may start: it is not under way, done or backing off.
    pub fn allow(&self, step: &Step, timer: &Timer) -> bool {
        match self.by_step.get(&key(step)).map(|attempt| &attempt.progress) {
            None => true,
            Some(Progress::RetryAt(moment)) => timer.has_reached(*moment),
            Some(Progress::UnderWay(..) | Progress::Done | Progress::Gone) => false,
        }
    }

    /// Cancelling a power-off stays urgent, because a healthy machine may be about to lose power.
    pub fn urgency(&self, step: &Step) -> Urgency {
        match self.by_step.get(&key(step)).map(|attempt| attempt.failures) {
            Some(failures @ FAILING_FROM..) if *step != Step::CancelPowerOff => {
                Urgency::Failing(Reverse(failures))
            }
            _ => step.urgency(),
        }
    }

    /// How many times in a row the step has failed. The count is zero if every failure was a conflict.
    pub fn errors(&self, step: &Step) -> usize {
        self.by_step.get(&key(step)).map_or(0, Attempt::errors)
    }

    pub fn errors_on(&self, kind: StepKind, object: &Uid) -> usize {
        self.on(kind, object).map_or(0, Attempt::errors)
    }

    pub fn has_done_to(&self, kind: StepKind, object: &Uid) -> bool {
        matches!(self.on(kind, object), Some(Attempt { progress: Progress::Done, .. }))
    }

    pub fn has_done(&self, kind: StepKind) -> bool {
        matches!(self.by_step.get(&(kind, None)), Some(Attempt { progress: Progress::Done, .. }))
    }

    pub fn is_under_way(&self, kind: StepKind) -> bool {
        self.under_way_since(kind).is_some()
    }

    fn under_way_since(&self, kind: StepKind) -> Option<Moment> {
        match self.by_step.get(&(kind, None))?.progress {
            Progress::UnderWay(_, since) => Some(since),
            _ => None,
        }
    }

    pub fn found_gone(&self, kind: StepKind, object: &Uid) -> bool {
        matches!(self.on(kind, object), Some(Attempt { progress: Progress::Gone, .. }))
    }

    pub fn error_on(&self, kind: StepKind, object: &Uid) -> Option<&str> {
        self.on(kind, object)?.last_error.as_deref()
    }

    pub fn any_error(&self) -> Option<&str> {
        self.by_step.values().find_map(|attempt| attempt.last_error.as_deref())
    }

    /// Errors of steps that are no longer wanted would otherwise be reported for ever.
    pub fn forget_failures(&mut self, still_wanted: &[Step]) {
        let needs_live_read = still_wanted.iter().any(Step::is_destructive);
        self.by_step.retain(|attempted, attempt| {
            !matches!(attempt.progress, Progress::RetryAt(_))
                || (attempted.0 == StepKind::LiveRead && needs_live_read)
                || still_wanted.iter().any(|step| key(step) == *attempted)
        });
    }

    pub fn under_way(&self) -> impl Iterator<Item = (Urgency, Moment)> {
        self.by_step.values().filter_map(|attempt| match attempt.progress {
            Progress::UnderWay(urgency, since) => Some((urgency, since)),
            _ => None,
        })
    }

    fn on(&self, kind: StepKind, object: &Uid) -> Option<&Attempt> {
        self.by_step.get(&(kind, Some(object.clone())))
    }
}

impl Attempt {
    fn errors(&self) -> usize {
        if self.last_error.is_some() { self.failures } else { 0 }
    }

    fn end(&mut self, progress: Progress) {
        (self.progress, self.last_error) = (progress, None);
    }

    fn fail(&mut self, failure: &Failure, now: Moment) {
        let (backoff, error, asked_for) = match failure {
            Failure::Conflict => (AFTER_CONFLICT, None, None),
            Failure::NotAsked(message) => (AFTER_ERROR, Some(message), None),
            Failure::Error { message, retry_after } => (AFTER_ERROR, Some(message), *retry_after),
        };
        let delay = backoff.delay(self.failures, now.0).max(asked_for.unwrap_or_default());
        self.last_error = error.cloned().or(self.last_error.take());
        self.failures += 1;
        self.progress = Progress::RetryAt(now + delay);
    }
}

fn key(step: &Step) -> Key {
    (step.kind(), step.object().map(|object| object.uid.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::LiveRead;

    #[test]
    fn a_live_read_is_good_for_two_seconds_from_its_reply_and_five_from_its_request() {
        for (replied, good_until) in [(100, 2100), (4500, 5000)] {
            let mut attempts = Attempts::default();
            attempts.start(&Step::LiveRead, Moment(0));
            let read = LiveRead { node: None, lease: None, server_time: None };
            attempts.finish(&Step::LiveRead, &Outcome::Read(Box::new(read)), Moment(replied));
            assert_eq!(attempts.live_read_good_until, Some(Moment(good_until)));
        }
    }
}
