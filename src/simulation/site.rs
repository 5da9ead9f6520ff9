//! Up to nine nodes that witness one another, the API server and the operator, on a network that may do
//! anything. The nodes run the real agent. The operator runs the real placement of witnesses, search for
//! weaknesses and test for proof. These rules hold in every history:
//!
//! - A gate is closed when there is proof, and never opens after it. A paused machine's closes when it wakes.
//! - There is never proof of a machine that runs on. One that slept or was paused is reset when it wakes.
//!   [`proven`] checks that.
//! - A node that reaches the API server or enough witnesses is never reset or closed, unless that was ordered or its
//!   agent was stalled or killed. [`reach`] keeps track of that.
//!
//! [`chaos`] draws any faults. [`operations`] draws ordinary work and then one failure, and asks for more.

mod chaos;
mod faults;
mod gates;
mod histories;
mod network;
mod node;
mod operations;
mod operator;
mod proven;
mod reach;
mod resets;
mod tests;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use fastrand::Rng;

use self::faults::{Fault, Trap};
use self::network::{API, Network};
use self::node::{Node, Refused};
use self::operator::{Operator, Wish};
use super::host::{self, Clock, KEY_ID};
use crate::model::{Moment, Version};
use crate::self_fencing::agent::{Effect, Input, StatusWrite, Written};
use crate::self_fencing::message::Message;

const MOST_NODES: usize = 9;

struct Site {
    seed: u64,
    random: Rng,
    now: Moment,
    agenda: BTreeMap<(Moment, u64), Box<Event>>,
    serial: u64,
    faults: Vec<(Moment, Fault)>,
    nodes: Vec<Node>,
    network: Network,
    operator: Operator,
    traps: Vec<(usize, Trap, Fault)>,
}

enum Event {
    /// For this node, and this process of its agent.
    Agent(usize, u64, AgentEvent),
    Datagram {
        message: Message,
        from: usize,
        to: usize,
    },
    /// From this node, with the write's serial.
    WriteArrives(usize, u64, Box<StatusWrite>),
    /// The kubelet of this node looks after its agent's pod.
    Kubelet(usize),
    Operator(operator::Event),
    Fault(Fault),
}

enum AgentEvent {
    Tick,
    Resume,
    Input(Box<Input>),
    WriteEnds(u64, Written),
}

impl Site {
    /// Each node has these labels, and is asked to arm.
    fn new(seed: u64, labels: &[Vec<(&str, String)>], isolation_timeout: Duration, has_gate: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut clock = || Clock { rate: random.choice([990, 1000, 1010]).unwrap(), ..Clock::TRUE };
        let nodes =
            labels.iter().enumerate().map(|(it, labels)| Node::new(it, labels, clock(), isolation_timeout));
        let nodes = Vec::from_iter(nodes);
        let wish = Wish { arm: true, isolation_timeout: Some(isolation_timeout), has_gate, witnesses: None };
        let operator = Operator::new(clock(), vec![wish; nodes.len()]);
        let mut site = Self {
            seed,
            random,
            now: Moment(0),
            agenda: BTreeMap::new(),
            serial: 0,
            faults: Vec::new(),
            nodes,
            network: Network::default(),
            operator,
            traps: Vec::new(),
        };
        site.all().for_each(|node| site.start_agent(node));
        site.start_operator();
        site
    }

    fn all(&self) -> std::ops::Range<usize> {
        0..self.nodes.len()
    }

    fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            let next = self.agenda.first_key_value().map_or(end, |((at, _), _)| end.min(*at));
            let due = self.all().filter_map(|node| Some((self.nodes[node].host.resets_at?, node))).min();
            let closure = self.next_closure().filter(|(at, _)| *at <= next);
            if let Some((at, node)) = due.filter(|(at, _)| *at <= closure.map_or(next, |it| it.0)) {
                self.now = at;
                self.reset(node);
                continue;
            }
            if let Some((at, node)) = closure {
                self.now = self.now.max(at);
                self.note_closure(node);
                continue;
            }
            self.now = next;
            let Some(event) = self.agenda.first_entry().filter(|it| it.key().0 <= end) else { return };
            let event = event.remove();
            self.handle(*event);
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Datagram { to, .. } if self.now < self.nodes[to].halted_until => {}
            Event::Agent(node, ..) | Event::Datagram { to: node, .. } if self.is_stalled(node) => {
                self.schedule(self.nodes[node].stalled_until, event);
            }
            Event::Agent(node, process, event) if process == self.nodes[node].process => {
                self.handle_for_agent(node, event);
            }
            Event::Agent(..) => {}
            Event::Datagram { message, from, to } => {
                self.tell(to, Input::Message(message, host::address(from)))
            }
            Event::WriteArrives(node, write, content) => self.serve_write(node, write, *content),
            Event::Kubelet(node) => self.tend_pod(node),
            Event::Operator(event) => self.handle_for_operator(event),
            Event::Fault(fault) => self.inflict(fault),
        }
    }

    fn handle_for_agent(&mut self, node: usize, event: AgentEvent) {
        match event {
            AgentEvent::Tick if self.nodes[node].tick_at.take_if(|at| *at <= self.now).is_some() => {
                self.note_reach(node);
                self.tell(node, Input::Tick);
            }
            AgentEvent::Resume => self.carry_out(node),
            AgentEvent::Input(input) => self.tell(node, *input),
            AgentEvent::WriteEnds(write, written) if self.nodes[node].awaited_write == Some(write) => {
                self.nodes[node].awaited_write = None;
                self.nodes[node].reach.note_answer(&written);
                self.tell(node, Input::Written(written));
            }
            AgentEvent::Tick | AgentEvent::WriteEnds(..) => {}
        }
    }

    fn is_stalled(&self, node: usize) -> bool {
        self.now < self.nodes[node].stalled_until
    }

    fn for_agent(&self, node: usize, event: AgentEvent) -> Event {
        Event::Agent(node, self.nodes[node].process, event)
    }

    fn tell(&mut self, node: usize, input: Input) {
        // What was decided before a stall is done first.
        self.carry_out(node);
        if self.is_stalled(node) {
            return self.schedule(self.now, self.for_agent(node, AgentEvent::Input(input.into())));
        }
        self.nodes[node].host.decide(input, self.now);
        self.carry_out(node);
        self.schedule_tick(node);
    }

    fn schedule_tick(&mut self, node: usize) {
        let Node { host, tick_at, .. } = &mut self.nodes[node];
        if let Some(at) = host.next_tick().filter(|at| Some(*at) != *tick_at) {
            *tick_at = Some(at);
            self.schedule(at, self.for_agent(node, AgentEvent::Tick));
        }
    }

    fn carry_out(&mut self, node: usize) {
        while !self.nodes[node].host.undone.is_empty() {
            if self.is_stalled_before_effect(node) {
                return self.schedule(self.now, self.for_agent(node, AgentEvent::Resume));
            }
            let host = &mut self.nodes[node].host;
            let Some(effect) = host.undone.pop_front() else { return };
            let is_about_the_gate = matches!(effect, Effect::Gate(_));
            match host.carry_out(effect, self.now) {
                Some(Effect::Send(message, to)) => self.send_datagram(message, node, host::index_at(to)),
                Some(Effect::Write(write)) => self.send_write(node, write),
                Some(Effect::Gate(command)) => self.carry_out_on_gate(node, command),
                _ if is_about_the_gate => self.follow_gate(node),
                _ => {}
            }
        }
    }

    fn send_write(&mut self, node: usize, content: Box<StatusWrite>) {
        let write = self.next_serial();
        self.nodes[node].awaited_write = Some(write);
        self.nodes[node].reach.note_write(&content.object.status);
        self.note_reach(node);
        let gives_up = self.for_agent(node, AgentEvent::WriteEnds(write, Written::Unknown));
        self.schedule(self.now + content.deadline, gives_up);
        self.send(node, API, Event::WriteArrives(node, write, content));
    }

    fn serve_write(&mut self, node: usize, write: u64, content: StatusWrite) {
        let version = Version(self.next_serial());
        let written = if self.nodes[node].refused != Refused::Nothing {
            Written::Unknown
        } else {
            host::store_status(self.nodes[node].stored.as_mut(), content, version)
        };
        if let Written::Stored(_) = written {
            self.spring(node, Trap::WriteIsStored);
            self.announce(node);
        }
        self.send(API, node, self.for_agent(node, AgentEvent::WriteEnds(write, written)));
    }

    /// Tells the watches of the stored object. They may deliver it late, out of order, or not at all.
    fn announce(&mut self, node: usize) {
        if self.nodes[node].refused != Refused::Everything {
            let key = Input::Key(self.operator.is_installed.then(|| KEY_ID.into()));
            for input in [key, Input::Object(self.nodes[node].stored.clone().map(Box::new))] {
                self.send(API, node, self.for_agent(node, AgentEvent::Input(input.into())));
            }
        }
        self.announce_to_operator(node);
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
    fn fail(&self, node: usize, broken_rule: &str) -> ! {
        let mut history = String::new();
        for (at, fault) in &self.faults {
            writeln!(history, "{:8.3}s {fault:?}", at.0 as f64 / 1000.0).unwrap();
        }
        let labels = Vec::from_iter(self.nodes.iter().map(|it| &it.labels));
        let (seconds, stored) = (self.now.0 as f64 / 1000.0, &self.nodes[node].stored);
        panic!(
            "{broken_rule}\nnode {node} in seed {} at {seconds:.3}s\n{labels:?}\n{history}{stored:?}",
            self.seed
        );
    }
}

fn millis(most: u64, random: &mut fastrand::Rng) -> Duration {
    Duration::from_millis(random.u64(..most))
}

fn witnesses_in(status: &crate::api::NodeWatchdogStatus) -> Vec<usize> {
    status.witnesses.iter().map(|witness| super::host::index_at(witness.address)).collect()
}
