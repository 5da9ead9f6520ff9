//! The agent's decisions, as one step function: an input and the time go in, and effects come out.
//!
//! The order of things is what makes the proof true:
//!
//! - The agent starts its mechanism only under a permit, and says that it is armed only after that.
//! - The mechanism lets the node run only under a permit.
//! - The agent stops the mechanism only after its *withdrawal*, a status that says not armed, is stored.
//! - Witnesses keep an open gate open. Only a write that finds no order opens a closed one.
//! - The agent saves what its next process must know before it acts on that.

mod arming;
mod guarding;
mod memory;
mod stopping;
mod writes;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use self::arming::Isolations;
pub use self::memory::Memory;
pub use self::stopping::StopCause;
use self::stopping::Stopping;
use self::writes::Writes;
pub use self::writes::{StatusWrite, Written};
use super::caller::{Caller, Heard};
use super::mechanism::{Mechanism, gate, watchdog};
use super::message::{Alarm, Message, Plea, Question, Reply, Request, WitnessAnswer};
use super::permit::Permit;
use super::rules::{self, ROUND};
use super::witness::WitnessBook;
use crate::api::{NodeWatchdogSpec, Witness};
use crate::model::{Moment, Name, Watchdog};

pub struct Identity {
    pub node: Name,
    pub boot_id: Name,
    pub address: SocketAddr,
    /// A random number, which tells this process's messages from those of any other.
    pub process: u64,
    /// How long the node may take to shut down once the agent has gone.
    pub shutdown_timeout: Duration,
}

pub enum Input {
    /// [`Agent::next_tick`] has come.
    Tick,
    /// A message whose seal is good, and where it came from.
    Message(Message, SocketAddr),
    /// The watch shows the node's NodeWatchdog, or that there is none.
    Object(Option<Box<Watchdog>>),
    /// The watch has begun anew, and may show another past: etcd may have been restored from a backup.
    Listed(Box<Watchdog>),
    /// The ID of the key that seals messages from now on, or `None` if the key has been taken away.
    Key(Option<Arc<str>>),
    Written(Written),
    Watchdog(watchdog::Event),
    Gate(gate::Event),
    /// The agent is being stopped. This comes again if its cause was unknown at first.
    Stop(StopCause),
}

/// Effects are carried out in order.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(Message, SocketAddr),
    Write(Box<StatusWrite>),
    /// Keep this on the node for the next process, or nothing.
    Save(Option<Box<Memory>>),
    Watchdog(watchdog::Command),
    Gate(gate::Command),
    Exit,
}

impl Effect {
    fn call(request: Request) -> Self {
        let address = request.witness.address;
        Self::Send(Message::Request(request), address)
    }
}

pub struct Agent {
    identity: Identity,
    book: WitnessBook,
    caller: Caller,
    object: Option<Watchdog>,
    /// When the spec got its present witnesses.
    witnesses_since: Moment,
    key_id: Option<Arc<str>>,
    permit: Permit,
    mechanism: Mechanism,
    writes: Writes,
    isolations: Isolations,
    next_round: Moment,
    next_tick: Moment,
    /// The agent has stored that its witnesses are silent or that it has no key, so it stops writing for permits.
    awaits_witnesses: bool,
    stopping: Option<Stopping>,
    /// The agent will take no more permits in this boot. Nothing takes that back.
    is_resetting: bool,
    /// Why a gate's node is to reboot.
    reboot_cause: Option<gate::RebootCause>,
}

impl Agent {
    pub fn new(identity: Identity, now: Moment) -> Self {
        Self {
            book: WitnessBook::new(identity.process, now),
            caller: Caller::new(identity.node.clone(), identity.process),
            identity,
            object: None,
            witnesses_since: now,
            key_id: None,
            permit: Permit::default(),
            mechanism: Mechanism::new(false),
            writes: Writes::default(),
            isolations: Isolations::default(),
            next_round: now,
            next_tick: now,
            awaits_witnesses: false,
            stopping: None,
            is_resetting: false,
            reboot_cause: None,
        }
    }

    pub fn next_tick(&self) -> Moment {
        self.next_tick
    }

    pub fn step(&mut self, input: Input, now: Moment, effects: &mut Vec<Effect>) {
        self.reset_if_in_doubt(now, effects);
        match input {
            Input::Message(Message::Request(request), from) => {
                if *request.witness.node == *self.identity.node {
                    effects.push(Effect::Send(Message::Reply(self.book.reply(request, now)), from));
                }
                return;
            }
            Input::Message(Message::Reply(reply), _) => return self.hear(reply, now, effects),
            Input::Message(Message::Listen, from) => {
                self.book.add_listener(from, now);
                return effects.push(Effect::Send(Message::Listening(self.identity.node.clone()), from));
            }
            Input::Message(Message::Listening(_) | Message::Alarm(_), _) => return,
            Input::Tick => self.tick(now, effects),
            Input::Object(Some(object)) => self.follow_object(*object, now),
            // Clear the spec to force a status write, whose answer confirms that the object is gone.
            Input::Object(None) if let Some(object) = &mut self.object => {
                object.spec = NodeWatchdogSpec { hold_reboot: object.spec.hold_reboot, ..Default::default() }
            }
            Input::Object(None) => {}
            Input::Listed(object) => {
                self.writes.is_in_doubt |= self.is_behind(&object);
                self.follow_object(*object, now);
            }
            Input::Key(id) if id != self.key_id => {
                self.key_id = id;
                self.save(effects);
            }
            Input::Key(_) => {}
            Input::Written(written) => self.finish_write(written, now, effects),
            Input::Watchdog(event) => self.follow_watchdog(event, now),
            Input::Gate(event) => self.follow_gate(event, now),
            Input::Stop(cause) => self.begin_to_stop(cause, now, effects),
        }
        self.act(now, effects);
    }

    fn act(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        self.reset_if_in_doubt(now, effects);
        if self.is_ordered_to_reset() {
            self.obey_order(now, effects);
            if self.stopping.is_some() {
                effects.push(Effect::Exit);
            }
            return;
        }
        if !self.wants_permits() {
            self.permit.give_up();
        }
        self.disarm_if_needed(now, effects);
        self.change_mechanism_if_asked();
        self.use_permit(now, effects);
        self.take_over(now, effects);
        self.write_if_needed(now, effects);
        self.arm_or_inspect(now, effects);
        self.exit_if_free(now, effects);
    }

    fn tick(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if now >= self.next_round {
            self.begin_round(now, effects);
        }
        for (node, listener) in self.book.take_alarms(now) {
            let alarm = Alarm { node, witness: self.identity.node.clone() };
            effects.push(Effect::Send(Message::Alarm(alarm), listener));
        }
        let for_mechanism = match &self.mechanism {
            Mechanism::Watchdog(watchdog) => watchdog.last_chance_to_feed(&self.permit),
            // The shortest permit leaves no time to wait for the next round.
            Mechanism::Gate(_) => self.permit.write_at(),
        };
        let sooner = [for_mechanism, self.book.next_alarm()].into_iter().flatten().filter(|at| *at > now);
        self.next_tick = sooner.fold(self.next_round, Moment::min);
    }

    /// Calls the witnesses in use, and all those of the spec, which must answer before they come into use.
    fn begin_round(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        self.next_round = now + ROUND;
        self.book.forget_old_entries(now);
        if self.is_ordered_to_reset() {
            return;
        }
        let mut witnesses = Vec::new();
        let of_spec = self.witnesses_of_spec().iter().chain(self.unreachable_witnesses());
        for witness in self.permit.witness_lists().flatten().chain(of_spec) {
            if !witnesses.contains(witness) {
                witnesses.push(witness.clone());
            }
        }
        self.caller.keep_only(&witnesses);

        let has_gate = self.mechanism.gate().is_some_and(|gate| gate.may_run);
        let plea = Plea {
            boot_id: self.identity.boot_id.clone(),
            needs_witnesses: self.needs_witnesses(now),
            alarm_after: self.isolation_timeout().filter(|_| has_gate).map(rules::alarm_after),
        };
        let is_slow = self.stopping.is_some() || self.may_be_slow(now);
        let question = if is_slow { Question::VouchSlow(plea) } else { Question::Vouch(plea) };
        effects.extend(witnesses.iter().map(|it| Effect::call(self.caller.call(it, question.clone(), now))));
    }

    fn hear(&mut self, reply: Reply, now: Moment, effects: &mut Vec<Effect>) {
        match self.caller.hear(reply, now) {
            _ if self.is_ordered_to_reset() => {}
            Some(Heard::AskAgain(request)) => effects.push(Effect::call(request)),
            Some(Heard::Answer(WitnessAnswer::Wait)) if self.mechanism.gate().is_some() => {
                self.close_gate(effects)
            }
            Some(Heard::Answer(WitnessAnswer::Reset | WitnessAnswer::Wait)) => self.obey_order(now, effects),
            Some(Heard::Answer(_)) => {
                self.awaits_witnesses = self.awaits_witnesses && !self.hears_witnesses_of_spec(now);
                if let Some(asked_at) = self.vouched_at(now) {
                    self.take_permit(asked_at, now);
                    self.use_permit(now, effects);
                    self.take_over(now, effects);
                }
            }
            None => {}
        }
    }

    /// The answers to our own writes can be ahead of the watch.
    fn is_behind(&self, object: &Watchdog) -> bool {
        self.object.as_ref().is_some_and(|known| known.uid == object.uid && known.version > object.version)
    }

    fn follow_object(&mut self, object: Watchdog, now: Moment) {
        if !self.is_behind(&object) {
            self.take_object(object, now);
        }
    }

    fn take_object(&mut self, object: Watchdog, now: Moment) {
        if self.object.is_none()
            && object.has_gate()
            && !self.mechanism.may_run()
            && self.mechanism.gate().is_none()
        {
            self.mechanism = Mechanism::new(true);
        }
        if self.object.is_none() && object.is_armed_for(&self.identity.boot_id) {
            self.mechanism.assume_running();
        }
        if self.object.as_ref().is_none_or(|known| known.uid != object.uid) {
            self.isolations = Isolations::of(&object.status);
            if let Mechanism::Gate(gate) = &mut self.mechanism {
                gate.record = object.status.gate.as_deref().cloned().unwrap_or_default();
            }
        }
        if self.witnesses_of_spec() != object.spec.witnesses {
            self.witnesses_since = now;
        }
        if self.object.as_ref().is_none_or(|known| known.spec != object.spec) {
            self.mechanism.hurry();
            self.writes.hurry();
        }
        self.object = Some(object);
    }

    /// An order may have been stored since a gate closed, and only the API server is sure to know.
    fn vouched_at(&self, now: Moment) -> Option<Moment> {
        if self.wants_permits() && !self.is_gate_closed(now) {
            self.permit.vouched_at(&self.caller)
        } else {
            None
        }
    }

    fn take_permit(&mut self, asked_at: Moment, now: Moment) {
        if let Some((gap, timeout)) = self.permit.grant(asked_at, now).zip(self.isolation_timeout()) {
            let is_unarmed_watchdog = self.mechanism.gate().is_none() && !self.mechanism.is_guarding();
            self.isolations.note(gap, is_unarmed_watchdog && gap >= timeout);
        }
    }

    /// An agent that is not armed asks for permits too, to measure how long its node is ever cut off.
    fn wants_permits(&self) -> bool {
        self.mechanism.may_run() || !self.witnesses_of_spec().is_empty() && !self.awaits_witnesses
    }

    fn is_ordered_to_reset(&self) -> bool {
        self.is_resetting || self.object.as_ref().is_some_and(|it| it.orders_reset_of(&self.identity.boot_id))
    }

    fn witnesses_of_spec(&self) -> &[Witness] {
        self.object.as_ref().map_or(&[], |object| &object.spec.witnesses)
    }

    fn unreachable_witnesses(&self) -> &[Witness] {
        self.object.as_ref().map_or(&[], |object| &object.spec.unreachable_witnesses)
    }

    fn isolation_timeout(&self) -> Option<Duration> {
        Some(self.object.as_ref()?.spec.isolation_timeout?.0)
    }
}
