//! A machine's real agent, with a watchdog device and a gate that behave as the kernel's do. Both simulations use it.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::names;
use crate::api::Witness;
use crate::model::{Moment, Version, Watchdog};
use crate::self_fencing::Agent;
use crate::self_fencing::agent::{Effect, Identity, Input, Memory, StatusWrite, Written};
use crate::self_fencing::caller::{Caller, Heard};
use crate::self_fencing::mechanism::gate;
use crate::self_fencing::mechanism::watchdog::{
    Command, DEVICE_TIMEOUT, DeviceProblem, Event, OpenDevice, ResetCause,
};
use crate::self_fencing::message::{Message, Question, Testimony, WitnessAnswer};
use crate::self_fencing::proof::Hearing;

pub const KEY_ID: &str = "key-1";

pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Clone, Copy)]
pub struct Clock {
    /// How many milliseconds it counts in a true second.
    pub rate: i64,
    /// For how long it has stood still.
    pub lag: Duration,
}

impl Clock {
    pub const TRUE: Self = Self { rate: 1000, lag: Duration::ZERO };

    pub fn read(self, now: Moment) -> Moment {
        Moment((now - self.lag).0 * self.rate / 1000)
    }

    /// The true time at which it shows this moment.
    pub fn when(self, moment: Moment) -> Moment {
        Moment((moment.0 * 1000 + self.rate - 1) / self.rate) + self.lag
    }
}

pub struct Host {
    pub witness: Witness,
    pub clock: Clock,
    pub agent: Option<Agent>,
    /// What the agent has decided, and not done yet.
    pub undone: VecDeque<Effect>,
    /// An agent without one sends and hears nothing.
    pub has_key: bool,
    /// What the agent keeps on the machine, and whether that has the key.
    saved: Option<(Box<Memory>, bool)>,
    pub device_timeout: Duration,
    pub longest_timeout: Duration,
    /// What the device is set to now. It keeps that when it is closed.
    present_timeout: Duration,
    pub device_problem: Option<DeviceProblem>,
    /// When the device will reset the machine, in true time.
    pub resets_at: Option<Moment>,
    is_open: bool,
    pub has_heard_an_order: bool,
    pub gate: Option<gate::Setting>,
    scratch: Vec<Effect>,
}

pub fn address(index: usize) -> SocketAddr {
    SocketAddr::from(([10, 0, 0, index as u8], 9473))
}

pub fn index_at(address: SocketAddr) -> usize {
    let SocketAddr::V4(address) = address else { unreachable!() };
    address.ip().octets()[3].into()
}

impl Host {
    pub fn new(index: usize, clock: Clock) -> Self {
        Self {
            witness: Witness { node: Arc::from(&*names::name(index)), address: address(index) },
            clock,
            agent: None,
            undone: VecDeque::new(),
            device_timeout: DEVICE_TIMEOUT,
            longest_timeout: SHUTDOWN_TIMEOUT * 10,
            has_key: false,
            saved: None,
            present_timeout: DEVICE_TIMEOUT,
            device_problem: None,
            resets_at: None,
            is_open: false,
            has_heard_an_order: false,
            gate: None,
            scratch: Vec::new(),
        }
    }

    pub fn start_agent(&mut self, boot: u64, process: u64, now: Moment) {
        let Witness { node, address } = self.witness.clone();
        let (boot_id, now) = (boot.to_string().into(), self.clock.read(now));
        let identity =
            Identity { node: node.into(), boot_id, address, process, shutdown_timeout: SHUTDOWN_TIMEOUT };
        (self.agent, self.has_key) = match self.saved.clone() {
            Some((memory, has_key)) => (Some(Agent::resume(identity, *memory, now)), has_key),
            None => (Some(Agent::new(identity, now)), false),
        };
        self.gate.take_if(|gate| !gate.stops_traffic);
        if let Some(gate) = self.gate {
            self.decide(Input::Gate(gate::Event::Found(gate.deadline)), self.clock.when(now));
        }
    }

    /// When the gate closes or did close, in true time. `None` unless there is one that stops traffic.
    pub fn closes_at(&self) -> Option<Moment> {
        self.gate.filter(|gate| gate.stops_traffic).map(|gate| self.clock.when(gate.deadline))
    }

    pub fn is_closed(&self, now: Moment) -> bool {
        self.closes_at().is_some_and(|at| at <= now)
    }

    /// Closing the device feeds it.
    pub fn kill_agent(&mut self, now: Moment) {
        if std::mem::take(&mut self.is_open) {
            self.feed(now);
        }
        self.agent = None;
        self.undone.clear();
    }

    pub fn lose_power(&mut self) {
        (self.agent, self.resets_at, self.is_open, self.has_heard_an_order) = (None, None, false, false);
        (self.saved, self.gate) = (None, None);
        self.undone.clear();
    }

    pub fn next_tick(&self) -> Option<Moment> {
        Some(self.clock.when(self.agent.as_ref()?.next_tick()))
    }

    pub fn decide(&mut self, input: Input, now: Moment) {
        self.has_key |= matches!(input, Input::Key(Some(_)));
        if let Some(agent) = &mut self.agent
            && (self.has_key || !matches!(input, Input::Message(..)))
        {
            agent.step(input, self.clock.read(now), &mut self.scratch);
            self.undone.extend(self.scratch.drain(..));
        }
    }

    /// Carries out an effect on the machine itself, and returns any other.
    pub fn carry_out(&mut self, effect: Effect, now: Moment) -> Option<Effect> {
        match effect {
            Effect::Watchdog(Command::Open | Command::TakeOver) if self.device_problem.is_none() => {
                (self.is_open, self.present_timeout) = (true, self.device_timeout);
                self.feed(now);
                self.decide(
                    Input::Watchdog(Event::Opened(OpenDevice {
                        driver: "sim".into(),
                        timeout: self.device_timeout,
                    })),
                    now,
                );
            }
            Effect::Watchdog(Command::Open | Command::TakeOver | Command::Inspect) => {
                self.decide(Input::Watchdog(Event::Checked(self.device_problem.clone())), now)
            }
            Effect::Watchdog(Command::Feed) => self.feed(now),
            Effect::Watchdog(Command::SetTimeout(timeout)) => {
                self.present_timeout = timeout.min(self.longest_timeout);
                self.feed(now);
                if self.present_timeout < timeout {
                    self.decide(Input::Watchdog(Event::TimeoutFellShort), now);
                }
            }
            Effect::Save(memory) => self.saved = memory.map(|memory| (memory, self.has_key)),
            Effect::Send(..) if !self.has_key => {}
            Effect::Watchdog(Command::Disarm) => (self.is_open, self.resets_at) = (false, None),
            Effect::Watchdog(Command::LetReset(cause)) => {
                self.has_heard_an_order = cause == ResetCause::Ordered
            }
            Effect::Gate(gate::Command::Tend(_)) => {
                self.gate.get_or_insert(gate::Setting { deadline: Moment(0), stops_traffic: false });
            }
            Effect::Gate(gate::Command::Set(setting)) => {
                *self.gate.as_mut().expect("it is attached") = setting
            }
            Effect::Gate(gate::Command::Remove) => self.gate = None,
            Effect::Exit => self.kill_agent(now),
            Effect::Send(..) | Effect::Write(_) | Effect::Gate(_) => return Some(effect),
        }
        None
    }

    fn feed(&mut self, now: Moment) {
        self.resets_at = Some(self.clock.when(self.clock.read(now) + self.present_timeout));
    }

    /// What its agent tells the operator about the object's node, over a network that takes no time.
    pub fn testify(&mut self, object: &Watchdog, now: Moment) -> Option<Testimony> {
        let question = Question::testify(object);
        let mut caller = Caller::new(object.node.clone(), 0);
        let mut request = caller.call(&self.witness, question, now);
        loop {
            let earlier = self.undone.len();
            self.decide(Input::Message(Message::Request(request), self.witness.address), now);
            let has_replied = self.undone.len() > earlier;
            let Effect::Send(Message::Reply(reply), _) = self.undone.pop_back_if(|_| has_replied)? else {
                unreachable!()
            };
            match caller.hear(reply, now)? {
                Heard::AskAgain(again) => request = again,
                Heard::Answer(WitnessAnswer::Testimony(testimony)) => return Some(testimony),
                Heard::Answer(answer) => unreachable!("{answer:?}"),
            }
        }
    }
}

/// What the API server does with an agent's write.
pub fn store_status(stored: Option<&mut Watchdog>, write: StatusWrite, version: Version) -> Written {
    match stored {
        None => Written::Gone,
        Some(stored) if stored.version != write.object.version => Written::Conflict(Box::new(stored.clone())),
        Some(stored) => {
            (stored.status, stored.version) = (write.object.status, version);
            Written::Stored(Box::new(stored.clone()))
        }
    }
}

/// What a probe brings back. `ask` gets the index of each witness.
pub fn hearing(object: Watchdog, mut ask: impl FnMut(usize, &Watchdog) -> Option<Testimony>) -> Hearing {
    let (mut testimonies, mut unheard) = (Vec::new(), Vec::new());
    for witness in &object.status.witnesses {
        match ask(index_at(witness.address), &object) {
            Some(testimony) => testimonies.push(testimony),
            None => unheard.push(witness.node.clone()),
        }
    }
    Hearing { object, key_id: KEY_ID.into(), testimonies, unheard, kubelet_answers: false }
}
