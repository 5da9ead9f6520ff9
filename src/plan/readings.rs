//! What each fence method has said of one node, and how far it can be believed.

use std::time::Duration;

use super::{pulse::Pulse, sharing::Shared, timer::Timer, trust::Trust};
use crate::{
    api::{Evidence, Method},
    model::{Moment, Name, Node, Policy, Power, Silence, Uid, Version},
};

/// How long a machine gets to go off before the next method is tried.
pub const SWITCH_TIME: Duration = Duration::from_secs(60);
/// How long a method that failed to switch a machine off is left alone.
const REST: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Readings {
    /// The policy, its generation, and which of its methods are for this node.
    source: Option<(Uid, i64, u32)>,
    /// The Node's annotation, as it was when the methods' trust was last read from it.
    distrusted: Option<Name>,
    /// The Lease's version in the latest checkpoint whose proof we have noted as an answer of Off.
    recalled_checkpoint: Option<Version>,
    /// In the policy's order.
    pub each: Vec<Reading>,
    /// The latest answer of On from any method, those that the policy has since lost included.
    last_on: Option<(Moment, Silence)>,
}

pub struct Reading {
    pub method: Method,
    pub address: Option<crate::api::Device>,
    pub shared: Option<Shared>,
    pub trust: Trust,
    /// Since when a probe has been under way.
    pub asking: Option<Moment>,
    pub answer: Option<Answer>,
    /// How our last request to power off went.
    switch: Option<Answer>,
    off: Option<OffSpell>,
    /// The latest silence in which a probe has got to the method, and in which one has succeeded.
    pub asked_in: Option<Silence>,
    reached_in: Option<Silence>,
}

#[derive(Clone)]
pub struct Answer {
    pub at: Moment,
    /// The silence that it was asked about; `None` for a check of a healthy node.
    pub silence: Option<Silence>,
    pub result: Result<Power, String>,
    /// False if the call failed before it got to the method.
    pub was_asked: bool,
}

/// Answers of Off, with no On between them.
struct OffSpell {
    first: Moment,
    last: Moment,
    silence: Option<Silence>,
    boot_id: Name,
}

/// How far a power-off by one method has got.
#[derive(PartialEq)]
pub enum Switch<'a> {
    Untried,
    AwaitingOff,
    Failed(&'a str),
}

impl Readings {
    /// Returns whether the node's methods have changed.
    pub fn follow(&mut self, policy: Option<&Policy>, node: &Node) -> bool {
        let changed = self.follow_policy(policy, node);
        if self.distrusted != node.distrusted || changed && node.distrusted.is_some() {
            self.distrusted.clone_from(&node.distrusted);
            let methods = Vec::from_iter(self.each.iter().map(|reading| reading.method.clone()));
            for reading in &mut self.each {
                reading.change_trust(|trust, method| trust.follow_annotation(method, &methods, node));
            }
        }
        changed
    }

    fn follow_policy(&mut self, policy: Option<&Policy>, node: &Node) -> bool {
        let methods = policy.and_then(|it| it.spec.fencing.as_ref()).map_or(&[][..], |it| &it.methods);
        let selected = methods.iter().enumerate().filter(|(_, it)| node.labels.satisfy(&it.node_selector));
        let chosen = selected.fold(0, |chosen, (index, _)| chosen | 1 << index);
        let source = policy.filter(|_| chosen != 0).map(|policy| (&policy.uid, policy.generation, chosen));
        if self.source.as_ref().map(|(uid, generation, chosen)| (uid, *generation, *chosen)) == source {
            return false;
        }
        self.source = source.map(|(uid, generation, chosen)| (uid.clone(), generation, chosen));
        let mut earlier = std::mem::take(&mut self.each);
        for method in policy.into_iter().flat_map(|policy| policy.methods_for(node)) {
            if self.of(&method).is_none() {
                let known = earlier.extract_if(.., |reading| reading.method == method).next();
                self.each.push(known.unwrap_or_else(|| Reading::new(method, node)));
            }
        }
        self.each.shrink_to_fit();
        true
    }

    pub fn of(&mut self, method: &Method) -> Option<&mut Reading> {
        self.each.iter_mut().find(|reading| reading.method == *method)
    }

    /// The methods that there is somebody to ask for, and no reason to doubt.
    pub fn usable(&self) -> impl Iterator<Item = &Reading> {
        self.each.iter().filter(|reading| !reading.method.is_passive() && reading.is_trusted())
    }

    pub fn record_probe(&mut self, method: &Method, answer: Answer, node: &Node) {
        if let (Ok(Power::On), Some(silence)) = (&answer.result, answer.silence) {
            self.last_on = Some((answer.at, silence));
        }
        if let Some(reading) = self.of(method) {
            reading.note_power(&answer, node);
            reading.trust.note_check(answer.silence.is_none() && answer.result == Ok(Power::On));
            reading.asked_in = answer.silence.filter(|_| answer.was_asked).or(reading.asked_in);
            reading.reached_in = answer.silence.filter(|_| answer.result.is_ok()).or(reading.reached_in);
            reading.answer = Some(answer);
        }
    }

    pub fn record_switch(&mut self, method: &Method, answer: Answer, node: &Node) {
        if let Some(reading) = self.of(method) {
            reading.note_power(&answer, node);
            reading.switch = Some(answer);
        }
    }

    pub fn last_on(&self, silence: Silence) -> Option<Moment> {
        self.last_on.filter(|(_, of)| *of == silence).map(|(at, _)| at)
    }

    /// When the method at this place last said Off, unless one that comes before it disagrees.
    pub fn off_at(&self, place: usize, silence: Silence) -> Option<Moment> {
        let reading = self.each.get(place).filter(|reading| reading.is_trusted())?;
        let off = reading.off.as_ref().filter(|off| off.silence == Some(silence))?;
        let switched = reading.switch.as_ref().is_some_and(|switch| switch.silence == Some(silence));
        let mut earlier = self.each[..place].iter().filter_map(|earlier| earlier.answer_in(silence));
        let disputed = earlier.any(|it| it.result == Ok(Power::On) && !(switched && it.at < off.first));
        (!disputed).then_some(off.last)
    }

    /// Holds what each method has said against what the node has done since.
    pub fn hold_against(&mut self, pulse: Option<&Pulse>, node: &Node) {
        for reading in &mut self.each {
            reading.off.take_if(|off| off.boot_id != node.boot_id);
            let lived = pulse.and_then(Pulse::last_life);
            reading.shared.take_if(|it| matches!(it, Shared::WithDeleted(_, since) if lived > Some(*since)));
            reading.change_trust(|trust, method| trust.follow_heartbeats(method, pulse, node));
        }
    }

    /// Whether the node has methods with this evidence, and none of them can be believed.
    pub fn distrusts_source_of(&self, evidence: Evidence) -> bool {
        let mut methods = self.each.iter().filter(|it| it.method.evidence() == evidence).peekable();
        methods.peek().is_some() && !methods.any(Reading::is_trusted)
    }

    /// A checkpoint's proof is a method's answer of Off, which heartbeats of the same boot refute even if
    /// an earlier leader got it. This is done once for each checkpoint, so that a person can overrule it.
    pub fn recall_off_behind_checkpoint(&mut self, node: &Node, now: Moment) {
        let checkpoint =
            node.checkpoint().filter(|it| it.boot_id == node.boot_id && it.lease != self.recalled_checkpoint);
        let Some((evidence, lease)) =
            checkpoint.and_then(|checkpoint| Some((checkpoint.proof()?, checkpoint.lease)))
        else {
            return;
        };
        self.recalled_checkpoint = lease;
        let is_source = |it: &Reading| it.method.evidence() == evidence && !it.method.is_passive();
        if !self.each.iter().any(|it| is_source(it) && it.trust.has_said_off()) {
            self.each.iter_mut().filter(|it| is_source(it)).for_each(|it| it.trust.note_off(now, node));
        }
    }
}

impl Reading {
    fn new(method: Method, node: &Node) -> Self {
        Self {
            address: method.device(&node.name),
            method,
            shared: None,
            trust: Trust::default(),
            asking: None,
            answer: None,
            switch: None,
            off: None,
            asked_in: None,
            reached_in: None,
        }
    }

    fn note_power(&mut self, answer: &Answer, node: &Node) {
        match answer.result {
            Ok(Power::On) => self.off = None,
            Ok(Power::Off) => {
                self.trust.note_off(answer.at, node);
                let running = self.off.as_ref().filter(|off| off.silence == answer.silence);
                self.off = Some(OffSpell {
                    first: running.map_or(answer.at, |off| off.first),
                    last: answer.at,
                    silence: answer.silence,
                    boot_id: node.boot_id.clone(),
                });
            }
            Ok(Power::Untold) | Err(_) => {}
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.shared.is_none() && self.trust.is_trusted()
    }

    /// Whether the node's next heartbeat could change how far the method is believed.
    pub fn awaits_heartbeat(&self) -> bool {
        self.trust.awaits_heartbeat() || matches!(self.shared, Some(Shared::WithDeleted(..)))
    }

    /// A method that is trusted again is checked at once, and what it said before counts for nothing.
    fn change_trust(&mut self, change: impl FnOnce(&mut Trust, &Method)) {
        let was_trusted = self.trust.is_trusted();
        change(&mut self.trust, &self.method);
        if self.trust.is_trusted() && !was_trusted {
            (self.answer, self.off) = (None, None);
        }
    }

    /// It can power off and has been reached, and no power-off by it has failed in this silence.
    pub fn might_still_switch(&self, silence: Silence) -> bool {
        let has_failed = self
            .switch
            .as_ref()
            .is_some_and(|it| it.silence == Some(silence) && it.was_asked && it.result.is_err());
        self.method.powers_off() && self.reached_in == Some(silence) && !has_failed
    }

    pub fn answer_in(&self, silence: Silence) -> Option<&Answer> {
        self.answer.as_ref().filter(|answer| answer.silence == Some(silence))
    }

    pub fn switch_in(&self, silence: Silence, timer: &Timer) -> Switch<'_> {
        match self.switch.as_ref().filter(|switch| switch.silence == Some(silence)) {
            Some(Answer { at, result: Err(error), .. }) if timer.is_before(*at + REST) => {
                Switch::Failed(error)
            }
            Some(Answer { at, result: Ok(_), .. }) if timer.is_before(*at + SWITCH_TIME) => {
                Switch::AwaitingOff
            }
            Some(Answer { at, result: Ok(_), .. }) if timer.is_before(*at + SWITCH_TIME + REST) => {
                Switch::Failed("the power-off was accepted, but the machine is still on")
            }
            _ => Switch::Untried,
        }
    }

    /// The power-off failed, and the machine has said On since.
    pub fn is_on_after_switch(&self, silence: Silence, timer: &Timer) -> bool {
        let on_since =
            |(switch, answer): (&Answer, &Answer)| answer.at > switch.at && answer.result == Ok(Power::On);
        matches!(self.switch_in(silence, timer), Switch::Failed(_))
            && self.switch.as_ref().zip(self.answer_in(silence)).is_some_and(on_since)
    }

    /// Why the method would fail if it were needed now.
    pub fn problem(&self, node: &Node) -> Option<String> {
        let doubt =
            self.shared.as_ref().map(Shared::to_string).or_else(|| self.trust.problem(&self.method, node));
        doubt.or_else(|| self.answer.as_ref()?.result.clone().err())
    }
}
