//! When to read a machine's power: at once when its node falls silent, and now and then before.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Action, Step, Target,
    episode::Episode,
    readings::{Reading, Switch},
    timer::Timer,
    view::{Tracked, View},
};
use crate::model::{FenceCall, Moment, Power, Silence, Uid};

const WHILE_SWITCHING: Duration = Duration::from_secs(1);
const WHILE_SILENT: Duration = Duration::from_secs(5);
const WHILE_FAILING: Duration = Duration::from_secs(15);
const WHILE_HEALTHY: Duration = Duration::from_secs(30 * 60);
/// Checks of healthy nodes fall due together, so that a fleet does not wake us for each.
const CHECK_BATCH_MILLIS: i64 = 5000;
/// A probe that has taken this long may be hanging, and no longer keeps others waiting.
const PROMPT: Duration = Duration::from_secs(1);
const MAX_PROMPT: usize = 256;
/// With those that hang. A method that failed the last time must leave most of the room to the others.
const MAX_UNDER_WAY: usize = 1024;
const MAX_UNDER_WAY_FOR_A_RETRY: usize = 256;
const MAX_ROUTINE_PER_SECOND: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Occasion {
    /// A recovery waits for this answer.
    Awaited,
    StillSilent,
    Check,
}

/// Spaces out the probes that no recovery waits for. Methods that fail have an allowance of their
/// own, so that they delay none that works.
#[derive(Default)]
pub struct Pace {
    working: Allowance,
    failing: Allowance,
}

#[derive(Default)]
struct Allowance {
    second_began: Moment,
    offered: usize,
}

impl Pace {
    pub fn probes(&mut self, view: &View, episodes: &BTreeMap<Uid, Episode>, timer: &Timer) -> Vec<Action> {
        let mut under_way = Vec::new();
        let mut due = Vec::new();
        for tracked in view.nodes.values().filter(|tracked| !tracked.deleted) {
            let is_uncleared = |_: &Silence| episodes.get(&tracked.node.uid).is_some_and(|it| !it.cleared);
            let mut in_turn = tracked.silence.filter(is_uncleared);
            // A distrusted method is still checked while its node lives, so that it can earn its trust back.
            let is_worth_asking = |it: &&Reading| {
                !it.method.is_passive()
                    && (it.is_trusted() || it.shared.is_none() && tracked.silence.is_none())
            };
            for reading in tracked.readings.each.iter().filter(is_worth_asking) {
                let switching = |silence: &Silence| reading.switch_in(*silence, timer) == Switch::AwaitingOff;
                let silence = in_turn.or(tracked.silence.filter(|it| is_uncleared(it) && switching(it)));
                let (occasion, at) = next_probe(reading, silence, timer);
                under_way.extend(reading.asking);
                if reading.asking.is_none() && timer.has_reached(at) {
                    let is_retry = occasion != Occasion::Awaited && is_failing(reading);
                    due.push(((is_retry, occasion, at), tracked, reading));
                }
                in_turn = in_turn.filter(|silence| has_nothing_to_offer(reading, *silence, timer));
            }
        }
        if due.is_empty() {
            return Vec::new();
        }

        due.sort_by_key(|(order, ..)| *order);
        let prompt = under_way.iter().filter(|since| timer.is_before(**since + PROMPT)).count();
        let mut probes = Vec::new();
        for ((is_retry, occasion, _), tracked, reading) in due {
            let (limit, allowance) = match is_retry {
                true => (MAX_UNDER_WAY_FOR_A_RETRY, &mut self.failing),
                false => (MAX_UNDER_WAY, &mut self.working),
            };
            if prompt + probes.len() >= MAX_PROMPT || under_way.len() + probes.len() >= limit {
                timer.wake_at(timer.now() + PROMPT);
                break;
            }
            if occasion == Occasion::Awaited || allowance.allows(timer) {
                let node = Target::new(&tracked.node.name, &tracked.node.uid);
                probes.push(Action { node, step: Step::Probe(tracked.device(reading)) });
            }
        }
        probes
    }
}

impl Allowance {
    fn allows(&mut self, timer: &Timer) -> bool {
        if self.offered >= MAX_ROUTINE_PER_SECOND {
            if timer.is_before(self.second_began + Duration::from_secs(1)) {
                return false;
            }
            self.offered = 0;
        }
        if self.offered == 0 {
            self.second_began = timer.now();
        }
        self.offered += 1;
        true
    }
}

fn is_failing(reading: &Reading) -> bool {
    !reading.is_trusted() || reading.answer.as_ref().is_some_and(|answer| answer.result.is_err())
}

fn next_probe(reading: &Reading, silence: Option<Silence>, timer: &Timer) -> (Occasion, Moment) {
    let at_once = Moment(i64::MIN);
    let Some(silence) = silence else {
        let batched = |due: Moment| Moment(due.0 - due.0 % CHECK_BATCH_MILLIS);
        let every = if is_failing(reading) { WHILE_FAILING } else { WHILE_HEALTHY };
        let due = reading.answer.as_ref().map(|answer| batched(answer.at + every));
        return (Occasion::Check, due.unwrap_or(at_once));
    };
    match (reading.answer_in(silence), reading.switch_in(silence, timer)) {
        (None, _) => (Occasion::Awaited, at_once),
        (Some(answer), Switch::AwaitingOff) if answer.result != Ok(Power::Off) => {
            (Occasion::Awaited, answer.at + WHILE_SWITCHING)
        }
        (Some(answer), _) => (Occasion::StillSilent, answer.at + WHILE_SILENT),
    }
}

/// Methods are tried in order: the next is asked only once this holds of the one before.
fn has_nothing_to_offer(reading: &Reading, silence: Silence, timer: &Timer) -> bool {
    match reading.answer_in(silence).map(|answer| &answer.result) {
        None | Some(Ok(Power::Off)) => false,
        Some(Ok(Power::On)) => {
            !reading.method.powers_off() || matches!(reading.switch_in(silence, timer), Switch::Failed(_))
        }
        Some(Ok(Power::Untold) | Err(_)) => true,
    }
}

impl Tracked {
    pub fn device(&self, reading: &Reading) -> Box<FenceCall> {
        Box::new(FenceCall {
            method: reading.method.clone(),
            node: self.node.name.clone(),
            node_uid: self.node.uid.clone(),
            system_uuid: self.node.system_uuid.clone(),
            provider_id: self.node.provider_id.clone(),
            silence: self.silence,
        })
    }
}
