//! The agent's decisions, as one step function: an input and the time go in, and effects come out.
//!
//! The order of things is what makes it safe:
//!
//! - It opens the device only under a permit, and says that it is armed only after that.
//! - It feeds the device only under a permit.
//! - It disarms the device only after its withdrawal is stored.

mod arming;
mod device;
mod writes;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub use self::writes::{StatusWrite, Written};
use self::{
    arming::Isolations,
    device::{Device, Hold},
    writes::Writes,
};
use super::{
    DeviceProblem, OpenDevice,
    caller::{Caller, Heard},
    message::{Answer, Message, Question, Reply, Request},
    permit::Permit,
    rules::ROUND,
    witness::WitnessBook,
};
use crate::{
    api::{NodeWatchdogSpec, Witness},
    model::{Moment, Name, Watchdog},
};

/// An agent that is stopped stays for some rounds, so that those who ask it learn that it is leaving.
const LINGER: Duration = Duration::from_secs(3);

pub struct Identity {
    pub node: Name,
    pub boot_id: Name,
    pub address: SocketAddr,
    /// A random number, which tells this process's messages from those of any other.
    pub process: u64,
}

pub enum Input {
    /// [`Agent::next_round`] has come.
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
    Opened(OpenDevice),
    /// What is wrong with the device, after it was inspected or could not be opened or fed.
    DeviceChecked(Option<DeviceProblem>),
    /// The pod is being stopped.
    Stop,
}

/// Effects are carried out in order. What comes of one on the device must be the next input.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(Message, SocketAddr),
    Write(Box<StatusWrite>),
    /// Look at the device without starting it.
    Inspect,
    Open,
    Feed,
    /// Stop the device and close it. If an earlier process left it running, that takes an open first.
    Disarm,
    /// The device will not be fed again.
    LetReset,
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
    device: Device,
    writes: Writes,
    isolations: Isolations,
    next_round: Moment,
    /// It is not armed and has stored that its witnesses are silent, so it has nothing more to measure.
    awaits_witnesses: bool,
    stopping_since: Option<Moment>,
    /// It has disarmed although the API server refused its withdrawal.
    owes_farewell: bool,
    /// It has heard a reset order while it held the device. Nothing takes that back.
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
            device: Device::default(),
            writes: Writes::default(),
            isolations: Isolations::default(),
            next_round: now,
            awaits_witnesses: false,
            stopping_since: None,
            owes_farewell: false,
            is_resetting: false,
        }
    }

    pub fn next_round(&self) -> Moment {
        self.next_round
    }

    pub fn step(&mut self, input: Input, now: Moment, effects: &mut Vec<Effect>) {
        match input {
            Input::Message(Message::Request(request), from) => {
                if *request.witness.node == *self.identity.node {
                    effects.push(Effect::Send(Message::Reply(self.book.reply(request, now)), from));
                }
                return;
            }
            Input::Message(Message::Reply(reply), _) => return self.hear(reply, now, effects),
            Input::Tick => self.begin_round(now, effects),
            Input::Object(Some(object)) => self.follow_object(*object, now),
            // Only the answer to a write shows for certain that it is gone. An empty spec brings one about.
            Input::Object(None) => {
                self.object.iter_mut().for_each(|it| it.spec = NodeWatchdogSpec::default())
            }
            Input::Listed(object) => {
                self.writes.is_in_doubt |= self.is_behind(&object);
                self.follow_object(*object, now);
            }
            Input::Key(id) => self.key_id = id,
            Input::Written(written) => self.finish_write(written, now),
            Input::Opened(device) => self.device.note_opened(device, now),
            Input::DeviceChecked(problem) => self.device.note_closed(problem),
            Input::Stop => {
                self.stopping_since.get_or_insert(now);
                self.book.is_leaving = true;
                self.writes.hurry();
            }
        }
        self.act(now, effects);
    }

    fn act(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        if self.is_ordered_to_reset() {
            self.obey_order(effects);
            effects.extend(self.stopping_since.map(|_| Effect::Exit));
            return;
        }
        if !self.wants_permits() {
            self.permit.give_up();
        }
        self.feed(now, effects);
        self.disarm_if_needed(now, effects);
        self.write_if_needed(now, effects);
        self.open_or_inspect(now, effects);
        let has_nothing_to_say = self.object.is_none() || self.writes.has_said_stopped;
        let has_lingered = self.stopping_since.is_some_and(|since| now >= since + LINGER);
        if has_lingered && self.device.hold == Hold::None && has_nothing_to_say {
            effects.push(Effect::Exit);
        }
    }

    fn begin_round(&mut self, now: Moment, effects: &mut Vec<Effect>) {
        self.next_round = now + ROUND;
        self.book.forget_old_entries(now);
        if self.owes_farewell {
            self.call_witnesses(Question::Farewell, now, effects);
        } else if !self.is_ordered_to_reset() {
            self.call_witnesses(Question::Vouch { boot_id: self.identity.boot_id.clone() }, now, effects);
        }
    }

    /// Calls those in use, and those of the spec, which must answer before they come into use.
    fn call_witnesses(&mut self, question: Question, now: Moment, effects: &mut Vec<Effect>) {
        let mut witnesses = Vec::new();
        for witness in self.permit.witness_lists().flatten().chain(self.witnesses_of_spec()) {
            witnesses.extend((!witnesses.contains(witness)).then(|| witness.clone()));
        }
        self.caller.keep_only(&witnesses);
        effects.extend(witnesses.iter().map(|it| Effect::call(self.caller.call(it, question.clone(), now))));
    }

    fn hear(&mut self, reply: Reply, now: Moment, effects: &mut Vec<Effect>) {
        match self.caller.hear(reply, now).filter(|_| !self.is_ordered_to_reset()) {
            Some(Heard::AskAgain(request)) => effects.push(Effect::call(request)),
            Some(Heard::Answer(Answer::Reset)) => self.obey_order(effects),
            Some(Heard::Answer(_)) => {
                self.awaits_witnesses = self.awaits_witnesses && !self.hears_witnesses_of_spec(now);
                if let Some(asked_at) = self.vouched_at() {
                    self.take_permit(asked_at, now);
                    self.feed(now, effects);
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
            self.device.hold = Hold::Inherited;
        }
        if self.object.as_ref().is_none_or(|known| known.uid != object.uid) {
            self.isolations = Isolations::of(&object.status);
        }
        if self.witnesses_of_spec() != object.spec.witnesses {
            self.witnesses_since = now;
        }
        if self.object.as_ref().is_none_or(|known| known.spec != object.spec) {
            self.device.hurry();
            self.writes.hurry();
        }
        self.object = Some(object);
    }

    fn vouched_at(&self) -> Option<Moment> {
        self.permit.vouched_at(&self.caller).filter(|_| self.wants_permits())
    }

    fn take_permit(&mut self, asked_at: Moment, now: Moment) {
        if let Some((gap, timeout)) = self.permit.grant(asked_at, now).zip(self.isolation_timeout()) {
            self.isolations.note(gap, timeout, self.device.is_open());
        }
    }

    /// An agent that is not armed asks for permits too, to measure how long its node is ever cut off.
    fn wants_permits(&self) -> bool {
        self.device.is_open() || !self.witnesses_of_spec().is_empty() && !self.awaits_witnesses
    }

    fn is_ordered_to_reset(&self) -> bool {
        self.is_resetting || self.object.as_ref().is_some_and(|it| it.orders_reset_of(&self.identity.boot_id))
    }

    /// An agent that does not hold the device can only keep from opening it.
    fn obey_order(&mut self, effects: &mut Vec<Effect>) {
        self.permit.give_up();
        if self.device.is_open() && !std::mem::replace(&mut self.is_resetting, true) {
            effects.push(Effect::LetReset);
        }
    }

    fn witnesses_of_spec(&self) -> &[Witness] {
        self.object.as_ref().map_or(&[], |object| &object.spec.witnesses)
    }

    fn isolation_timeout(&self) -> Option<Duration> {
        Some(self.object.as_ref()?.spec.isolation_timeout?.0)
    }
}
