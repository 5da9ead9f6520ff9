//! Picks which of the wanted steps start now. Nothing is queued, so nothing is sent on an old decision.
//!
//! [`ready`] leaves out what is under way or backing off, and puts a live read before a destructive
//! step. [`pacing`] delays deletes for the sake of more important pods. [`select`] starts the most
//! urgent of the rest.

pub mod pacing;
pub mod roll_call;
pub mod watches;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::action::Urgency;
use super::{Action, Attempts, Recoveries, Step, StepKind, Target, Timer};

/// A call that takes longer than this counts as hanging, and no longer keeps others waiting.
pub const HANGS_AFTER: Duration = Duration::from_millis(250);
const MAX_PROMPT_CALLS: usize = 32;
const MAX_PROMPT_PER_NODE: usize = 16;
/// This limit counts the calls that hang too. It is high enough to give every pod a first try.
const MAX_PER_NODE: usize = 128;
/// A dead admission webhook gets only a few retries at once.
const MAX_PER_NODE_FOR_A_RETRY: usize = 16;

/// An action that could start now.
pub struct Candidate {
    pub action: Action,
    pub urgency: Urgency,
}

/// The steps on one node that are neither under way nor backing off, or the live read that they need.
pub fn ready(node: &Target, mut steps: Vec<Step>, attempts: &Attempts, timer: &Timer) -> Vec<Candidate> {
    if attempts.is_under_way(StepKind::LiveRead) || attempts.is_under_way(StepKind::Patch) {
        return Vec::new();
    }
    let under_way = attempts.under_way().count();
    steps.retain(|step| attempts.allow(step, timer) && under_way < limit_for(step, attempts));
    let candidate = |step: Step, at_most: Urgency| Candidate {
        urgency: attempts.urgency(&step).min(at_most),
        action: Action { node: node.clone(), step },
    };

    let is_fresh = attempts.live_read_good_until.is_some_and(|until| timer.now() < until);
    let needs_read = |step: &mut Step| step.is_destructive() && !is_fresh;
    // A live read is only as urgent as the steps that need it. Otherwise, at a low request limit,
    // the reads of many nodes would take turns for ever.
    let urgency = steps.extract_if(.., needs_read).map(|step| attempts.urgency(&step)).max();
    let may_read = || attempts.allow(&Step::LiveRead, timer) && !steps.contains(&Step::LiveRead);
    let read = urgency.and_then(|urgency| may_read().then(|| candidate(Step::LiveRead, urgency)));
    steps.into_iter().map(|step| candidate(step, Urgency::First)).chain(read).collect()
}

/// Starts only the most urgent actions, across all nodes, so that the API server gets them in order.
pub fn select(mut candidates: Vec<Candidate>, recoveries: &Recoveries, timer: &Timer) -> Vec<Action> {
    let prompt_calls = |attempts: &Attempts| {
        let calls = attempts.under_way().filter(|(_, since)| timer.is_before(*since + HANGS_AFTER));
        Vec::from_iter(calls.map(|(urgency, _)| urgency))
    };
    // A live read that has been paid for is used before another is made.
    candidates.sort_by_key(|it| (Reverse(it.urgency), it.action.step == Step::LiveRead));
    let mut counts = BTreeMap::new();
    candidates.retain(|Candidate { action, .. }| {
        let Some(attempts) = recoveries.get(&action.node.uid).map(|it| &it.attempts) else { return false };
        let count = || (prompt_calls(attempts).len(), attempts.under_way().count());
        let (prompt, all) = counts.entry(action.node.uid.clone()).or_insert_with(count);
        let fits = *prompt < MAX_PROMPT_PER_NODE && *all < limit_for(&action.step, attempts);
        (*prompt, *all) = (*prompt + usize::from(fits), *all + usize::from(fits));
        fits
    });
    if candidates.is_empty() {
        return Vec::new();
    }
    let prompt = Vec::from_iter(recoveries.values().flat_map(|it| prompt_calls(&it.attempts)));
    let most_urgent = candidates.iter().map(|it| it.urgency).chain(prompt.iter().copied()).max();
    let starting = candidates.into_iter().filter(|it| Some(it.urgency) == most_urgent);
    starting.take(MAX_PROMPT_CALLS.saturating_sub(prompt.len())).map(|it| it.action).collect()
}

fn limit_for(step: &Step, attempts: &Attempts) -> usize {
    let is_retry = step.object().is_some() && attempts.errors(step) > 0;
    if is_retry { MAX_PER_NODE_FOR_A_RETRY } else { MAX_PER_NODE }
}
