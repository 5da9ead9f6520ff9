//! The agent's decisions, as one step function: an input and the time go in, and effects come out.
//!
//! The order of things is what makes the proof true:
//!
//! - The agent starts its mechanism only under a permit, and says that it is armed only after that.
//! - The mechanism lets the node run only under a permit.
//! - The agent stops the mechanism only after its *withdrawal*, a status that says not armed, is stored.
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
use super::mechanism::watchdog::{Command, Event, ResetCause, WatchdogMechanism};
use super::message::{Message, Plea, Question, Reply, Request, WitnessAnswer};
use super::permit::Permit;
use super::rules::ROUND;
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
    Watchdog(Event),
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
    Watchdog(Command),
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
    mechanism: WatchdogMechanism,
    writes: Writes,
    isolations: Isolations,
    next_round: Moment,
    next_tick: Moment,
    /// The agent has stored that its witnesses are silent or that it has no key, so it stops writing for permits.
    awaits_witnesses: bool,
    stopping: Option<Stopping>,
    /// The agent will take no more permits in this boot. Nothing takes that back.
    is_resetting: bool,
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
            mechanism: WatchdogMechanism::default(),
            writes: Writes::default(),
            isolations: Isolations::default(),
            next_round: now,
            next_tick: now,
            awaits_witnesses: false,
            stopping: None,
            is_resetting: false,
        }
    }

    pub fn next_tick(&self) -> Moment {
        self.next_tick
    }

    pub fn step(&mut self, input: Input, now: Moment, effects: &mut Vec<Effect>) {
        if self.mechanism.should_have_reset(&self.permit, now) {
            self.let_reset(ResetCause::Slept, now, effects);
        }
        match input {
            Input::Message(Message::Request(request), from) => {
                if *request.witness.node == *self.identity.node {
                    effects.push(Effect::Send(Message::Reply(self.book.reply(request, now)), from));
                }
                return;
            }
            Input::Message(Message::Reply(reply), _) => return self.hear(reply, now, effects),
            Input::Tick => self.tick(now, effects),
            Input::Object(Some(object)) => self.follow_object(*object, now),
            // Clear the spec to force a status write, whose answer confirms that the object is gone.
            Input::Object(None) if let Some(object) = &mut self.object => {
                object.spec = NodeWatchdogSpec::default()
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
            Input::Watchdog(event) => self.follow_mechanism(event, now),
            Input::Stop(cause) => self.begin_to_stop(cause, now, effects),
        }
        self.act(now, effects);
    }

    fn act(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if self.is_ordered_to_reset() {
            self.let_reset(ResetCause::Ordered, now, effects);
            if self.stopping.is_some() {
                effects.push(Effect::Exit);
            }
            return;
        }
        if !self.wants_permits() {
            self.permit.give_up();
        }
        self.use_permit(now, effects);
        self.disarm_if_needed(now, effects);
        self.write_if_needed(now, effects);
        self.take_over(now, effects);
        self.arm_or_inspect(now, effects);
        self.exit_if_free(now, effects);
    }

    fn tick(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if now >= self.next_round {
            self.begin_round(now, effects);
        }
        let last_feed = self.mechanism.last_chance_to_feed(&self.permit).filter(|at| *at > now);
        self.next_tick = last_feed.map_or(self.next_round, |at| at.min(self.next_round));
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

        let plea =
            Plea { boot_id: self.identity.boot_id.clone(), needs_witnesses: self.needs_witnesses(now) };
        // An earlier process may have left the device with the shutdown timeout.
        let is_slow = self.stopping.is_some() || self.mechanism.is_unattended();
        let question = if is_slow { Question::VouchSlow(plea) } else { Question::Vouch(plea) };
        effects.extend(witnesses.iter().map(|it| Effect::call(self.caller.call(it, question.clone(), now))));
    }

    fn hear(&mut self, reply: Reply, now: Moment, effects: &mut Vec<Effect>) {
        match self.caller.hear(reply, now) {
            _ if self.is_ordered_to_reset() => {}
            Some(Heard::AskAgain(request)) => effects.push(Effect::call(request)),
            Some(Heard::Answer(WitnessAnswer::Reset)) => self.let_reset(ResetCause::Ordered, now, effects),
            Some(Heard::Answer(_)) => {
                self.awaits_witnesses = self.awaits_witnesses && !self.hears_witnesses_of_spec(now);
                if let Some(asked_at) = self.vouched_at() {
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
        if self.object.is_none() && object.is_armed_for(&self.identity.boot_id) {
            self.mechanism.may_run = true;
        }
        if self.object.as_ref().is_none_or(|known| known.uid != object.uid) {
            self.isolations = Isolations::of(&object.status);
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

    fn vouched_at(&self) -> Option<Moment> {
        if self.wants_permits() { self.permit.vouched_at(&self.caller) } else { None }
    }

    fn take_permit(&mut self, asked_at: Moment, now: Moment) {
        if let Some((gap, timeout)) = self.permit.grant(asked_at, now).zip(self.isolation_timeout()) {
            self.isolations.note(gap, timeout, self.mechanism.is_open());
        }
    }

    /// An agent that is not armed asks for permits too, to measure how long its node is ever cut off.
    fn wants_permits(&self) -> bool {
        self.mechanism.may_run || !self.witnesses_of_spec().is_empty() && !self.awaits_witnesses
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
