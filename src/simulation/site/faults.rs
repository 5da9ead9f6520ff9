//! What can go wrong at the site.

use std::time::Duration;

use super::{
    Event, HOSTS, NODE, Site,
    network::{Link, Network, PARTIES},
};
use crate::{
    api::{Arming, GoDuration, NodeWatchdogSpec},
    model::{Version, Watchdog},
    simulation::seconds,
    watchdog::agent::{Effect, Input},
};

#[derive(Clone, Debug)]
pub enum Fault {
    /// One direction of one link.
    Link(usize, usize, Link),
    /// These parties reach each other, and none of the rest.
    Partition(Vec<usize>),
    Heal,
    /// These four are about the node's agent.
    Stall(Duration),
    Kill,
    Stop,
    /// Starts it if it is not running, and the machine first if that is off.
    Start,
    PowerCut,
    KillWitness(usize),
    RestartWitness(usize),
    RestartOperator,
    SetWitnesses(Vec<usize>),
    SetArm(bool),
    SetTimeout(Duration),
    OrderReset(bool),
    /// The object is deleted, and the operator makes it anew.
    ReplaceObject,
    /// The API server answers the agent with 401 or 403.
    Refuse(bool),
    /// The key and the agent's permissions go, and all witnesses are stopped.
    Uninstall,
    After(Duration, Box<Fault>),
    When(Trap, Box<Fault>),
    All(Vec<Fault>),
}

/// The moments at which a fault does the most harm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trap {
    /// The agent has checked its permit, and is about to feed.
    BeforeFeed,
    BeforeOpen,
    /// The agent does not know that yet.
    WriteIsStored,
}

impl Site {
    pub(super) fn inflict(&mut self, fault: Fault) {
        self.note_reach();
        if !matches!(fault, Fault::All(_)) {
            self.faults.push((self.now, fault.clone()));
        }
        match fault {
            Fault::Link(from, to, link) => self.network.set(from, to, link),
            Fault::Partition(side) => {
                for (inside, outside) in side.iter().flat_map(|it| (0..PARTIES).map(|other| (*it, other))) {
                    let link = if side.contains(&outside) { Link::Good } else { Link::Cut };
                    self.network.set(inside, outside, link);
                    self.network.set(outside, inside, link);
                }
            }
            Fault::Heal => {
                self.network = Network::default();
                self.announce();
            }
            Fault::Stall(length) => {
                self.stalled_until = self.stalled_until.max(self.now + length);
                self.reach.excuse(self.stalled_until);
            }
            Fault::Kill => {
                self.hosts[NODE].kill_agent(self.now);
                self.reach.excuse(self.now);
            }
            Fault::Stop => self.schedule(self.now, Event::Input(self.process, Input::Stop)),
            Fault::Start if self.hosts[NODE].agent.is_some() => {}
            Fault::Start => {
                self.boot += u64::from(!std::mem::replace(&mut self.is_running, true));
                self.start_agent(NODE);
            }
            Fault::PowerCut => self.lose_power(),
            Fault::KillWitness(witness) => self.hosts[witness].kill_agent(self.now),
            Fault::RestartWitness(witness) => {
                self.inflict(Fault::KillWitness(witness));
                self.start_agent(witness);
            }
            Fault::RestartOperator => self.operator.sighting = None,
            Fault::SetWitnesses(list) => {
                let witnesses = (1..HOSTS)
                    .filter(|it| list.contains(it))
                    .map(|it| self.hosts[it].witness.clone())
                    .collect();
                self.edit_spec(|spec| spec.witnesses = witnesses);
            }
            Fault::SetArm(arm) => {
                self.edit_spec(|spec| (spec.arm, spec.reason) = (arm, (!arm).then_some(Arming::Observe)))
            }
            Fault::SetTimeout(timeout) => {
                self.reach.note_timeout(timeout);
                self.edit_spec(|spec| spec.isolation_timeout = Some(GoDuration(timeout)));
            }
            Fault::OrderReset(stands) => {
                let boot_id = stands.then(|| self.boot.to_string().into());
                self.edit_spec(|spec| spec.reset_boot_id = boot_id);
            }
            Fault::ReplaceObject => {
                let Some(Watchdog { node, spec, .. }) = self.stored.take() else { return };
                self.announce();
                let uid = self.next_serial().to_string().into();
                self.stored = Some(Watchdog { node, uid, ..Watchdog::default() });
                self.edit_spec(|empty| *empty = spec);
            }
            Fault::Refuse(refuses) => self.api_refuses = refuses,
            Fault::Uninstall => {
                (self.api_refuses, self.operator.key_id) = (true, "the next key".into());
                for witness in 1..HOSTS {
                    self.tell(witness, Input::Stop);
                    self.inflict(Fault::After(seconds(3), Fault::KillWitness(witness).into()));
                }
            }
            Fault::After(delay, fault) => self.schedule(self.now + delay, Event::Fault(*fault)),
            Fault::When(trap, fault) => self.traps.push((trap, *fault)),
            Fault::All(faults) => faults.into_iter().for_each(|fault| self.inflict(fault)),
        }
        self.note_reach();
    }

    fn edit_spec(&mut self, edit: impl FnOnce(&mut NodeWatchdogSpec)) {
        let version = Version(self.next_serial());
        if let Some(stored) = &mut self.stored {
            edit(&mut stored.spec);
            stored.version = version;
        }
        self.announce();
    }

    pub(super) fn spring(&mut self, trap: Trap) {
        let sprung = Vec::from_iter(self.traps.extract_if(.., |(it, _)| *it == trap));
        sprung.into_iter().for_each(|(_, fault)| self.inflict(fault));
    }

    pub(super) fn is_stalled_before_effect(&mut self) -> bool {
        match self.hosts[NODE].undone.front() {
            Some(Effect::Feed) => self.spring(Trap::BeforeFeed),
            Some(Effect::Open) => self.spring(Trap::BeforeOpen),
            _ => {}
        }
        self.now < self.stalled_until
    }
}
