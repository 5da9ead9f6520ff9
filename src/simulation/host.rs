//! A machine's real agent and its watchdog device, which behaves as the kernel's does. Both simulations use it.

use std::{collections::VecDeque, net::SocketAddr, sync::Arc, time::Duration};

use super::machine;
use crate::{
    api::Witness,
    model::{Moment, Name, Version, Watchdog},
    watchdog::{
        Agent, DeviceProblem, OpenDevice,
        agent::{Effect, Identity, Input, StatusWrite, Written},
        caller::{Caller, Heard},
        message::{Answer, Message, Question, Testimony},
        rules::DEVICE_TIMEOUT,
    },
};

pub const KEY_ID: &str = "key-1";

/// A clock that counts this many milliseconds in a true second.
#[derive(Clone, Copy)]
pub struct Clock(pub i64);

impl Clock {
    pub const TRUE: Self = Self(1000);

    pub fn read(self, now: Moment) -> Moment {
        Moment(now.0 * self.0 / 1000)
    }

    /// The true time at which it shows this moment.
    pub fn when(self, moment: Moment) -> Moment {
        Moment((moment.0 * 1000 + self.0 - 1) / self.0)
    }
}

pub struct Host {
    pub witness: Witness,
    pub clock: Clock,
    pub agent: Option<Agent>,
    /// What the agent has decided, and not done yet.
    pub undone: VecDeque<Effect>,
    pub device_timeout: Duration,
    pub device_problem: Option<DeviceProblem>,
    /// When the device will reset the machine, in true time.
    pub resets_at: Option<Moment>,
    is_open: bool,
    pub has_heard_an_order: bool,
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
            witness: Witness { node: Arc::from(&*machine::name(index)), address: address(index) },
            clock,
            agent: None,
            undone: VecDeque::new(),
            device_timeout: DEVICE_TIMEOUT,
            device_problem: None,
            resets_at: None,
            is_open: false,
            has_heard_an_order: false,
            scratch: Vec::new(),
        }
    }

    pub fn start_agent(&mut self, boot: u64, process: u64, now: Moment) {
        let Witness { node, address } = self.witness.clone();
        let identity = Identity { node: node.into(), boot_id: boot.to_string().into(), address, process };
        self.agent = Some(Agent::new(identity, self.clock.read(now)));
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
        self.undone.clear();
    }

    pub fn next_round(&self) -> Option<Moment> {
        Some(self.clock.when(self.agent.as_ref()?.next_round()))
    }

    pub fn decide(&mut self, input: Input, now: Moment) {
        if let Some(agent) = &mut self.agent {
            agent.step(input, self.clock.read(now), &mut self.scratch);
            self.undone.extend(self.scratch.drain(..));
        }
    }

    /// Carries out an effect on the machine itself, and returns any other.
    pub fn carry_out(&mut self, effect: Effect, now: Moment) -> Option<Effect> {
        match effect {
            Effect::Open if self.device_problem.is_none() => {
                self.is_open = true;
                self.feed(now);
                self.decide(
                    Input::Opened(OpenDevice { driver: "sim".into(), timeout: self.device_timeout }),
                    now,
                );
            }
            Effect::Open | Effect::Inspect => {
                self.decide(Input::DeviceChecked(self.device_problem.clone()), now)
            }
            Effect::Feed => self.feed(now),
            Effect::Disarm => (self.is_open, self.resets_at) = (false, None),
            Effect::LetReset => self.has_heard_an_order = true,
            Effect::Exit => self.kill_agent(now),
            Effect::Send(..) | Effect::Write(_) => return Some(effect),
        }
        None
    }

    fn feed(&mut self, now: Moment) {
        self.resets_at = Some(self.clock.when(self.clock.read(now) + self.device_timeout));
    }

    /// What its agent tells the operator about the object's node, over a network that takes no time.
    pub fn testify(&mut self, object: &Watchdog, now: Moment) -> Option<Testimony> {
        let question = Question::Testify { reset_boot_id: object.spec.reset_boot_id.clone().map(Name::from) };
        let mut caller = Caller::new(object.node.clone(), 0);
        let mut request = caller.call(&self.witness, question, now);
        loop {
            let input = Input::Message(Message::Request(request), self.witness.address);
            self.agent.as_mut()?.step(input, self.clock.read(now), &mut self.scratch);
            let Some(Effect::Send(Message::Reply(reply), _)) = self.scratch.pop() else { unreachable!() };
            match caller.hear(reply, now)? {
                Heard::AskAgain(again) => request = again,
                Heard::Answer(Answer::Testimony(testimony)) => return Some(testimony),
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
