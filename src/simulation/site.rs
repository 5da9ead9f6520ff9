//! One node, its witnesses, the API server and the operator, on a network that may do anything.
//!
//! The node and the witnesses run the real agent, and the operator the real test for proof. Two rules must
//! hold in every history:
//!
//! - There is never proof while the machine runs.
//! - A node that reaches the API server or enough witnesses is never reset, unless that was ordered or its
//!   agent was stalled or killed. [`reach`] keeps track of that.

mod faults;
mod histories;
mod network;
mod operator;
mod reach;
mod tests;

use std::{collections::BTreeMap, fmt::Write, time::Duration};

use fastrand::Rng;

use self::{
    faults::{Fault, Trap},
    network::{API, Network},
    operator::Operator,
    reach::Reach,
};
use super::{
    host::{self, Clock, Host, KEY_ID},
    machine,
};
use crate::{
    api::{GoDuration, NodeWatchdogSpec},
    model::{Moment, Version, Watchdog},
    watchdog::{
        agent::{Effect, Input, StatusWrite, Written},
        message::Message,
    },
};

/// The index of the node among the hosts. The others are witnesses.
const NODE: usize = 0;
const HOSTS: usize = 8;

struct Site {
    seed: u64,
    random: Rng,
    now: Moment,
    agenda: BTreeMap<(Moment, u64), Box<Event>>,
    serial: u64,
    faults: Vec<(Moment, Fault)>,
    hosts: Vec<Host>,
    network: Network,
    /// The node's NodeWatchdog in the API server.
    stored: Option<Watchdog>,
    api_refuses: bool,
    operator: Operator,
    reach: Reach,
    /// The node's boot, and whether that is running.
    boot: u64,
    is_running: bool,
    /// Tells the node's present agent from earlier ones.
    process: u64,
    /// The write that it waits for.
    awaited_write: Option<u64>,
    stalled_until: Moment,
    traps: Vec<(Trap, Fault)>,
    resets: usize,
}

enum Event {
    /// Each of these is for one process of the node's agent.
    Tick(u64),
    Resume(u64),
    Input(u64, Input),
    WriteEnds(u64, Written),

    Datagram {
        message: Message,
        from: usize,
        to: usize,
    },
    WriteArrives(u64, StatusWrite),
    Operator(operator::Event),
    Fault(Fault),
}

impl Site {
    /// The node is asked to arm, with the first so many witnesses.
    fn new(seed: u64, witnesses: usize, isolation_timeout: Duration) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut clock = || Clock(random.choice([990, 1000, 1010]).unwrap());
        let (hosts, operator) =
            (Vec::from_iter((0..HOSTS).map(|it| Host::new(it, clock()))), Operator::new(clock()));
        let spec = NodeWatchdogSpec {
            arm: true,
            isolation_timeout: Some(GoDuration(isolation_timeout)),
            witnesses: hosts[1..=witnesses].iter().map(|host| host.witness.clone()).collect(),
            ..NodeWatchdogSpec::default()
        };
        let mut site = Self {
            seed,
            random,
            now: Moment(0),
            agenda: BTreeMap::new(),
            serial: 0,
            faults: Vec::new(),
            hosts,
            network: Network::default(),
            stored: Some(Watchdog { node: machine::name(NODE), spec, ..Watchdog::default() }),
            api_refuses: false,
            operator,
            reach: Reach::new(isolation_timeout),
            boot: 0,
            is_running: true,
            process: 0,
            awaited_write: None,
            stalled_until: Moment(0),
            traps: Vec::new(),
            resets: 0,
        };
        (0..HOSTS).for_each(|host| site.start_agent(host));
        site.begin_probe();
        site
    }

    fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            let next = self.agenda.first_key_value().map_or(end, |((at, _), _)| end.min(*at));
            if let Some(at) = self.hosts[NODE].resets_at.filter(|at| *at <= next) {
                self.now = at;
                self.check_reset();
                self.resets += 1;
                self.lose_power();
                continue;
            }
            self.now = next;
            let Some(event) = self.agenda.first_entry().filter(|it| it.key().0 <= end) else { return };
            let event = event.remove();
            self.handle(*event);
        }
    }

    fn handle(&mut self, event: Event) {
        let is_for_the_node = matches!(
            event,
            Event::Tick(_)
                | Event::Resume(_)
                | Event::Input(..)
                | Event::WriteEnds(..)
                | Event::Datagram { to: NODE, .. }
        );
        if is_for_the_node && self.now < self.stalled_until {
            return self.schedule(self.stalled_until, event);
        }
        match event {
            Event::Tick(process) if process == self.process => {
                self.note_reach();
                self.tell(NODE, Input::Tick);
                self.hosts[NODE].next_round().inspect(|at| self.schedule(*at, Event::Tick(process)));
            }
            Event::Resume(process) if process == self.process => self.carry_out(NODE),
            Event::Input(process, input) if process == self.process => self.tell(NODE, input),
            Event::WriteEnds(write, written) if self.awaited_write.take_if(|it| *it == write).is_some() => {
                self.reach.note_answer(&written);
                self.tell(NODE, Input::Written(written));
            }
            Event::Datagram { message, from, to } => {
                self.tell(to, Input::Message(message, host::address(from)))
            }
            Event::WriteArrives(write, content) => self.serve_write(write, content),
            Event::Operator(event) => self.handle_for_operator(event),
            Event::Fault(fault) => self.inflict(fault),
            _ => {}
        }
    }

    fn tell(&mut self, host: usize, input: Input) {
        // What was decided before a stall is done first.
        self.carry_out(host);
        if host == NODE && self.now < self.stalled_until {
            return self.schedule(self.stalled_until, Event::Input(self.process, input));
        }
        self.hosts[host].decide(input, self.now);
        self.carry_out(host);
    }

    fn carry_out(&mut self, host: usize) {
        while !self.hosts[host].undone.is_empty() {
            if host == NODE && self.is_stalled_before_effect() {
                return self.schedule(self.stalled_until, Event::Resume(self.process));
            }
            let Some(effect) = self.hosts[host].undone.pop_front() else { return };
            match self.hosts[host].carry_out(effect, self.now) {
                Some(Effect::Send(message, to)) => self.send_datagram(message, host, host::index_at(to)),
                Some(Effect::Write(write)) => self.send_write(*write),
                _ => {}
            }
        }
    }

    fn send_write(&mut self, content: StatusWrite) {
        let write = self.next_serial();
        self.awaited_write = Some(write);
        self.reach.note_write(&content.object.status);
        self.note_reach();
        self.schedule(self.now + content.deadline, Event::WriteEnds(write, Written::Unknown));
        self.send(NODE, API, Event::WriteArrives(write, content));
    }

    fn serve_write(&mut self, write: u64, content: StatusWrite) {
        let version = Version(self.next_serial());
        let written = match self.api_refuses {
            true => Written::Refused,
            false => host::store_status(self.stored.as_mut(), content, version),
        };
        if let Written::Stored(_) = written {
            self.spring(Trap::WriteIsStored);
            self.announce();
        }
        self.send(API, NODE, Event::WriteEnds(write, written));
    }

    /// Tells the watches of the stored object. They may deliver it late, out of order, or not at all.
    fn announce(&mut self) {
        if !self.api_refuses {
            self.send(
                API,
                NODE,
                Event::Input(self.process, Input::Object(self.stored.clone().map(Box::new))),
            );
        }
        self.announce_to_operator();
    }

    fn start_agent(&mut self, host: usize) {
        let process = self.next_serial();
        self.hosts[host].start_agent(self.boot, process, self.now);
        if host == NODE {
            (self.process, self.awaited_write, self.stalled_until) = (process, None, self.now);
            self.schedule(self.now, Event::Tick(process));
            self.send(API, NODE, Event::Input(process, Input::Key(Some(KEY_ID.into()))));
            self.announce();
        }
    }

    fn lose_power(&mut self) {
        self.hosts[NODE].lose_power();
        self.is_running = false;
    }

    fn schedule(&mut self, at: Moment, event: Event) {
        let serial = self.next_serial();
        self.agenda.insert((at.max(self.now), serial), Box::new(event));
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn up_to(&mut self, millis: u64) -> Duration {
        Duration::from_millis(self.random.u64(..=millis))
    }

    #[track_caller]
    fn fail(&self, broken_rule: &str) -> ! {
        let mut history = String::new();
        for (at, fault) in &self.faults {
            writeln!(history, "{:8.3}s {fault:?}", at.0 as f64 / 1000.0).unwrap();
        }
        panic!(
            "{broken_rule}\nseed {} at {:.3}s\n{history}{:#?}",
            self.seed,
            self.now.0 as f64 / 1000.0,
            self.stored
        );
    }
}
