//! What has been tried on one node, so that nothing is sent twice and failures back off.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::{
    Backoff, Failure, Outcome, Step,
    action::{Kind, Urgency},
    timer::Timer,
};
use crate::model::{Moment, Uid};

const AFTER_ERROR: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(8) };
/// The watch is about to show what has changed.
const AFTER_CONFLICT: Backoff = Backoff { first: Duration::from_millis(2), ..AFTER_ERROR };

/// After this many failures in a row, a step goes behind all that have not failed.
const FAILING_FROM: usize = 3;

/// The step's kind, and its object unless that is the node.
type Key = (Kind, Option<Uid>);

#[derive(Default)]
pub struct Attempts(BTreeMap<Key, Attempt>);

struct Attempt {
    state: State,
    failures: usize,
    last_error: Option<String>,
}

enum State {
    UnderWay {
        since: Moment,
        urgency: Urgency,
    },
    RetryAt(Moment),
    /// Remembered because the watch shows the result a little later.
    Done,
    Gone,
}

impl Attempts {
    pub fn start(&mut self, step: &Step, now: Moment) {
        if step.kind() == Kind::PowerOff {
            self.0.retain(|(kind, _), _| !matches!(kind, Kind::PowerOn | Kind::CancelPowerOff));
        }
        let state = State::UnderWay { since: now, urgency: self.urgency(step) };
        let earlier = self.0.remove(&key(step));
        let (failures, last_error) = earlier.map_or((0, None), |it| (it.failures, it.last_error));
        self.0.insert(key(step), Attempt { state, failures, last_error });
    }

    pub fn finish(&mut self, step: &Step, outcome: &Outcome, now: Moment) {
        let key = key(step);
        let Some(attempt) = self.0.get_mut(&key) else {
            return;
        };
        match outcome {
            Outcome::Failed(failure) => attempt.fail(failure, now),
            // A later edit of the policy may list more of them.
            Outcome::Done if key.0 == Kind::Finalizers => {
                attempt.end(State::RetryAt(now + Duration::from_secs(2)))
            }
            Outcome::Done => attempt.end(State::Done),
            Outcome::Gone if key.1.is_some() => attempt.end(State::Gone),
            // Whoever patched a Node that is gone must look, and not try again at once.
            Outcome::Gone => attempt.fail(&Failure::Conflict, now),
            Outcome::Read(_) | Outcome::Patched(_) | Outcome::Answered(_) | Outcome::Abandoned => {
                drop(self.0.remove(&key))
            }
        }
    }

    pub fn allow(&self, step: &Step, timer: &Timer) -> bool {
        match self.0.get(&key(step)).map(|attempt| &attempt.state) {
            None => true,
            Some(State::RetryAt(moment)) => timer.has_reached(*moment),
            Some(State::UnderWay { .. } | State::Done | State::Gone) => false,
        }
    }

    /// A call-off stays urgent, as a healthy machine may be about to be switched off.
    pub fn urgency(&self, step: &Step) -> Urgency {
        match self.0.get(&key(step)).map(|attempt| attempt.failures) {
            Some(failures @ FAILING_FROM..) if *step != Step::CancelPowerOff => {
                Urgency::Failing(Reverse(failures))
            }
            _ => step.urgency(),
        }
    }

    /// How often in a row the step has failed, if not only by conflicts.
    pub fn errors(&self, step: &Step) -> usize {
        self.0.get(&key(step)).filter(|it| it.last_error.is_some()).map_or(0, |attempt| attempt.failures)
    }

    pub fn has_done_to(&self, kind: Kind, object: &Uid) -> bool {
        matches!(self.on(kind, object), Some(Attempt { state: State::Done, .. }))
    }

    pub fn has_done(&self, kind: Kind) -> bool {
        matches!(self.0.get(&(kind, None)), Some(Attempt { state: State::Done, .. }))
    }

    pub fn is_under_way(&self, kind: Kind) -> bool {
        matches!(self.0.get(&(kind, None)), Some(Attempt { state: State::UnderWay { .. }, .. }))
    }

    pub fn found_gone(&self, kind: Kind, object: &Uid) -> bool {
        matches!(self.on(kind, object), Some(Attempt { state: State::Gone, .. }))
    }

    pub fn error_on(&self, kind: Kind, object: &Uid) -> Option<&str> {
        self.on(kind, object)?.last_error.as_deref()
    }

    pub fn any_error(&self) -> Option<&str> {
        self.0.values().find_map(|attempt| attempt.last_error.as_deref())
    }

    /// Errors of steps that are no longer wanted would otherwise be reported for ever.
    pub fn forget_failures(&mut self, still_wanted: &[Step]) {
        let needs_look = still_wanted.iter().any(Step::is_destructive);
        self.0.retain(|attempted, attempt| {
            !matches!(attempt.state, State::RetryAt(_))
                || (attempted.0 == Kind::LiveRead && needs_look)
                || still_wanted.iter().any(|step| key(step) == *attempted)
        });
    }

    pub fn under_way(&self) -> impl Iterator<Item = (Urgency, Moment)> {
        self.0.values().filter_map(|attempt| match attempt.state {
            State::UnderWay { since, urgency } => Some((urgency, since)),
            _ => None,
        })
    }

    fn on(&self, kind: Kind, object: &Uid) -> Option<&Attempt> {
        self.0.get(&(kind, Some(object.clone())))
    }
}

impl Attempt {
    fn end(&mut self, state: State) {
        self.state = state;
        self.last_error = None;
    }

    fn fail(&mut self, failure: &Failure, now: Moment) {
        let delay = match failure {
            Failure::Conflict => AFTER_CONFLICT.delay(self.failures, now.0),
            Failure::NotAsked(message) => {
                self.last_error = Some(message.clone());
                AFTER_ERROR.delay(self.failures, now.0)
            }
            Failure::Error { message, retry_after } => {
                self.last_error = Some(message.clone());
                AFTER_ERROR.delay(self.failures, now.0).max(retry_after.unwrap_or_default())
            }
        };
        self.failures += 1;
        self.state = State::RetryAt(now + delay);
    }
}

fn key(step: &Step) -> Key {
    (step.kind(), step.object().map(|object| object.uid.clone()))
}
