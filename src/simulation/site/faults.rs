//! What can go wrong at the site, and what people do there.

use std::time::Duration;

use super::network::{API, Link, Network, PARTIES};
use super::node::{Pod, Refused};
use super::{Event, Site};
use crate::model::{Version, Watchdog};
use crate::self_fencing::agent::{Effect, Input};
use crate::self_fencing::mechanism::gate;
use crate::self_fencing::mechanism::watchdog::Command;

/// The first number of each is a node, unless it says otherwise.
#[derive(Clone, Debug)]
pub enum Fault {
    /// One direction of the link between two parties.
    Link(usize, usize, Link),
    /// These parties reach each other, and none of the rest.
    Partition(Vec<usize>),
    Heal,
    /// Mends the links of the API server that these parties have.
    ApiReturnsTo(Vec<usize>),
    /// These three are about the agent. It is started if it is not running, and the machine first if that is off.
    Stall(usize, Duration),
    Kill(usize),
    Start(usize),
    /// The kubelet starts an agent that has crashed, which takes no API server.
    RestartContainer(usize),
    DeletePod(usize),
    ReplacePod(usize),
    /// The kubelet stops the agent, and deletes nothing.
    ShutDown(usize),
    PowerCut(usize),
    Sleep(usize, Duration),
    Pause(usize, Duration),
    RestartOperator,
    /// The operator gives the node these witnesses from now on.
    SetWitnesses(usize, Vec<usize>),
    SetArm(usize, bool),
    SetTimeout(usize, Duration),
    /// The policy gives the node a gate, or else a watchdog.
    SetGate(usize, bool),
    /// The agent cannot put the gate on a new device.
    GateFails(usize),
    OrderReset(usize, bool),
    /// The object is deleted, and the operator makes it anew.
    ReplaceObject(usize),
    /// The same, when an order is lost with it, as it is until the operator has restored that.
    ReplaceObjectWithoutOrder(usize),
    Refuse(usize, Refused),
    /// The operator and the key go, and perhaps the CRD. An operator that had both would still find no proof.
    Uninstall {
        keeps_crd: bool,
    },
    After(Duration, Box<Fault>),
    When(usize, Trap, Box<Fault>),
    All(Vec<Fault>),
}

/// The moments at which a fault does the most harm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trap {
    /// The agent has checked its permit, and is about to feed, or to move the gate's deadline.
    BeforeFeed,
    BeforeOpen,
    /// The agent does not know that yet.
    WriteIsStored,
}

pub fn after(delay: Duration, fault: Fault) -> Fault {
    Fault::After(delay, Box::new(fault))
}

impl Site {
    pub(super) fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::After(delay, fault) => self.schedule(self.now + delay, Event::Fault(*fault)),
            Fault::When(node, trap, fault) => self.traps.push((node, trap, *fault)),
            Fault::All(faults) => faults.into_iter().for_each(|fault| self.inflict(fault)),
            fault => {
                self.faults.push((self.now, fault.clone()));
                self.all().for_each(|node| self.note_reach(node));
                self.apply(fault);
                self.all().for_each(|node| self.note_reach(node));
            }
        }
    }

    fn apply(&mut self, fault: Fault) {
        let now = self.now;
        match fault {
            Fault::Link(from, to, link) => {
                self.network.set(from, to, link);
                // A watch that comes back lists again.
                if (from, link) == (API, Link::Good) && to < self.nodes.len() {
                    self.announce(to);
                }
            }
            Fault::Partition(side) => {
                for (inside, outside) in side.iter().flat_map(|it| (0..PARTIES).map(|other| (*it, other))) {
                    let link = if side.contains(&outside) { Link::Good } else { Link::Cut };
                    self.network.set(inside, outside, link);
                    self.network.set(outside, inside, link);
                }
                self.all().for_each(|node| self.announce(node));
            }
            Fault::Heal => {
                self.network = Network::default();
                self.all().for_each(|node| self.announce(node));
            }
            Fault::ApiReturnsTo(parties) => {
                for party in parties {
                    self.network.set(API, party, Link::Good);
                    self.network.set(party, API, Link::Good);
                }
                self.all().for_each(|node| self.announce(node));
            }
            Fault::Stall(node, length) => {
                let node = &mut self.nodes[node];
                node.stalled_until = node.stalled_until.max(now + length);
                node.reach.excuse(node.stalled_until);
            }
            Fault::Kill(node) | Fault::Start(node) | Fault::RestartContainer(node)
                if now < self.nodes[node].halted_until => {}
            Fault::Kill(node) => {
                self.nodes[node].host.kill_agent(now);
                self.nodes[node].reach.excuse(now);
            }
            Fault::Start(node) | Fault::RestartContainer(node) if self.nodes[node].host.agent.is_some() => {}
            Fault::RestartContainer(node) if !self.nodes[node].is_running => {}
            Fault::Start(node) | Fault::RestartContainer(node) => self.start_agent(node),
            Fault::DeletePod(node) => self.stop_pod(node, Pod::Deleted { is_replaced: false }),
            Fault::ReplacePod(node) => self.stop_pod(node, Pod::Deleted { is_replaced: true }),
            Fault::ShutDown(node) => self.stop_pod(node, Pod::ShutsDown),
            Fault::PowerCut(node) => self.lose_power(node),
            Fault::Sleep(node, length) => self.halt(node, length, false),
            Fault::Pause(node, length) => self.halt(node, length, true),
            Fault::RestartOperator => self.operator.forget(),
            Fault::SetWitnesses(node, list) => self.change_wish(node, |wish| wish.witnesses = Some(list)),
            Fault::SetArm(node, arm) => self.change_wish(node, |wish| wish.arm = arm),
            Fault::SetTimeout(node, timeout) => {
                self.nodes[node].reach.note_timeout(timeout);
                self.change_wish(node, |wish| wish.isolation_timeout = Some(timeout));
            }
            Fault::SetGate(node, has_gate) => self.change_wish(node, |wish| wish.has_gate = has_gate),
            Fault::GateFails(node) => {
                let problem = gate::GateProblem::Fails("a new device".to_owned());
                self.tell(node, Input::Gate(gate::Event::Failed(problem)));
            }
            Fault::ReplaceObjectWithoutOrder(node) => {
                if let Some(stored) = self.nodes[node].stored.as_mut().filter(|it| it.has_gate()) {
                    (stored.spec.reset_boot_id, stored.spec.proven_off) = (None, false);
                    self.apply(Fault::ReplaceObject(node));
                }
            }
            Fault::OrderReset(node, stands) => {
                let boot_id = stands.then(|| self.nodes[node].boot.to_string().into());
                if !self.nodes[node].is_proven_off() {
                    self.edit_spec(node, |spec| (spec.reset_boot_id, spec.proven_off) = (boot_id, false));
                }
            }
            Fault::ReplaceObject(index) => {
                let Some(Watchdog { node, spec, .. }) = self.nodes[index].stored.take() else { return };
                self.announce(index);
                let (uid, version) = (self.next_serial().to_string().into(), Version(self.next_serial()));
                self.nodes[index].stored = Some(Watchdog { node, uid, version, spec, ..Watchdog::default() });
                self.announce(index);
            }
            Fault::Refuse(node, refused) => {
                self.nodes[node].refused = refused;
                self.announce(node);
            }
            Fault::Uninstall { keeps_crd } => {
                self.operator.is_installed = false;
                for node in self.all() {
                    self.nodes[node].stored.take_if(|_| !keeps_crd);
                    self.announce(node);
                }
            }
            Fault::After(..) | Fault::When(..) | Fault::All(_) => unreachable!(),
        }
    }

    pub(super) fn spring(&mut self, node: usize, trap: Trap) {
        let sprung = Vec::from_iter(self.traps.extract_if(.., |(at, it, _)| (*at, *it) == (node, trap)));
        sprung.into_iter().for_each(|(_, _, fault)| self.inflict(fault));
    }

    pub(super) fn is_stalled_before_effect(&mut self, node: usize) -> bool {
        match self.nodes[node].host.undone.front() {
            Some(Effect::Watchdog(Command::Feed | Command::SetTimeout(_))) => {
                self.spring(node, Trap::BeforeFeed)
            }
            Some(Effect::Gate(gate::Command::Set(_))) => self.spring(node, Trap::BeforeFeed),
            Some(
                Effect::Watchdog(Command::Open | Command::TakeOver) | Effect::Gate(gate::Command::Tend(_)),
            ) => self.spring(node, Trap::BeforeOpen),
            _ => {}
        }
        self.is_stalled(node)
    }
}
