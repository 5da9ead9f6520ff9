//! Which of the wanted steps start now. Nothing is queued, so nothing is sent on an old decision.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::{
    Action, Step, Target,
    action::{Kind, Urgency},
    episode::Episode,
    timer::Timer,
};
use crate::model::Uid;

/// How long a live read vouches for a node. A watch can be dead for far longer without a sign.
pub const LOOK_IS_GOOD_FOR: Duration = Duration::from_secs(2);
/// A call that takes longer than this hangs, and no longer keeps others waiting.
pub const PROMPT: Duration = Duration::from_millis(250);
const MAX_PROMPT_CALLS: usize = 32;
const MAX_PROMPT_PER_NODE: usize = 16;
/// With the calls that hang. Every pod gets a first try, but a dead webhook gets only a few retries at once.
const MAX_PER_NODE: usize = 128;
const MAX_PER_NODE_FOR_A_RETRY: usize = 16;

/// An action that could start now.
pub struct Candidate {
    pub action: Action,
    pub urgency: Urgency,
}

/// The steps on one node that are neither under way nor backing off, or the look that they need.
pub fn ready(node: &Target, mut steps: Vec<Step>, episode: &Episode, timer: &Timer) -> Vec<Candidate> {
    let attempts = &episode.attempts;
    if attempts.is_under_way(Kind::LiveRead) || attempts.is_under_way(Kind::Patch) {
        return Vec::new();
    }
    let under_way = attempts.under_way().count();
    steps.retain(|step| attempts.allow(step, timer) && under_way < limit_for(step, episode));
    let candidate = |step: Step, at_most: Urgency| Candidate {
        urgency: attempts.urgency(&step).min(at_most),
        action: Action { node: node.clone(), step },
    };

    let vouched_for = episode.looked_at.is_some_and(|at| timer.now() < at + LOOK_IS_GOOD_FOR);
    let unvouched = |step: &mut Step| step.is_destructive() && !vouched_for;
    // A look is only as urgent as the steps that need it. Otherwise, at a low request limit, the
    // looks at many nodes would take turns for ever.
    let look_for = steps.extract_if(.., unvouched).map(|step| attempts.urgency(&step)).max();
    let look =
        look_for.filter(|_| attempts.allow(&Step::LiveRead, timer) && !steps.contains(&Step::LiveRead));
    let look = look.map(|urgency| candidate(Step::LiveRead, urgency));
    steps.into_iter().map(|step| candidate(step, Urgency::First)).chain(look).collect()
}

/// Only the most urgent actions start, across all nodes, so that the API server gets them in order.
pub fn order(
    mut candidates: Vec<Candidate>,
    episodes: &BTreeMap<Uid, Episode>,
    timer: &Timer,
) -> Vec<Action> {
    let prompt = |episode: &Episode| {
        let calls = episode.attempts.under_way();
        Vec::from_iter(
            calls.filter_map(|(urgency, since)| timer.is_before(since + PROMPT).then_some(urgency)),
        )
    };
    // A look that has been paid for is used before another is made.
    candidates.sort_by_key(|it| (Reverse(it.urgency), it.action.step == Step::LiveRead));
    let mut counts = BTreeMap::new();
    candidates.retain(|Candidate { action, .. }| {
        let Some(episode) = episodes.get(&action.node.uid) else {
            return false;
        };
        let count = || (prompt(episode).len(), episode.attempts.under_way().count());
        let (prompt, all) = counts.entry(action.node.uid.clone()).or_insert_with(count);
        let fits = *prompt < MAX_PROMPT_PER_NODE && *all < limit_for(&action.step, episode);
        (*prompt, *all) = (*prompt + usize::from(fits), *all + usize::from(fits));
        fits
    });
    if candidates.is_empty() {
        return Vec::new();
    }
    let prompt = Vec::from_iter(episodes.values().flat_map(prompt));
    let most_urgent = candidates.iter().map(|it| it.urgency).chain(prompt.iter().copied()).max();
    let starting = candidates.into_iter().filter(|it| Some(it.urgency) == most_urgent);
    starting.take(MAX_PROMPT_CALLS.saturating_sub(prompt.len())).map(|it| it.action).collect()
}

fn limit_for(step: &Step, episode: &Episode) -> usize {
    let is_retry = step.object().is_some() && episode.attempts.errors(step) > 0;
    if is_retry { MAX_PER_NODE_FOR_A_RETRY } else { MAX_PER_NODE }
}
