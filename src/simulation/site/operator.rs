//! An operator that places the witnesses, and probes each node at the very moment at which it expects proof.

use std::time::Duration;

use super::network::{API, OPERATOR};
use super::{Clock, Site, host};
use crate::api::{Arming, GateSettings, GoDuration, NodeWatchdogSpec, keys};
use crate::model::{Moment, Version, Watchdog};
use crate::self_fencing::placement::{Placement, Placer};
use crate::self_fencing::proof::{Hearing, Sighting};
use crate::self_fencing::rules::alarm_after;
use crate::self_fencing::topology::{Member, Presence, Topology};
use crate::self_fencing::vigil::Vigil;
use crate::self_fencing::weakness::{self, Weakness};
use crate::simulation::seconds;

pub const RACK: &str = "example.com/rack";

pub struct Operator {
    clock: Clock,
    pub is_installed: bool,
    topology_keys: [String; 2],
    /// These four are by node.
    sightings: Vec<Option<Sighting>>,
    vigils: Vec<Option<Vigil>>,
    pub wishes: Vec<Wish>,
    /// When it first stored proof.
    pub proven_at: Vec<Option<Moment>>,
    has_news: bool,
}

/// What the policy asks of a node.
#[derive(Clone)]
pub struct Wish {
    pub arm: bool,
    /// `None` for a node that is only a witness.
    pub isolation_timeout: Option<Duration>,
    pub has_gate: bool,
    /// In place of those that the operator would choose.
    pub witnesses: Option<Vec<usize>>,
}

/// The first number of each is a node.
pub enum Event {
    Place,
    Watched(usize, Box<Watchdog>),
    ProbeBegins(usize),
    /// Both have the moment at which the probe began, by the operator's clock.
    WitnessesAreAsked(usize, Moment, Box<Watchdog>),
    ProbeEnds(usize, Moment, Box<Hearing>),
    /// With the object that stood through the quiet.
    OrderArrives(usize, Box<Watchdog>),
}

impl Operator {
    pub fn new(clock: Clock, wishes: Vec<Wish>) -> Self {
        Self {
            clock,
            is_installed: true,
            topology_keys: [keys::ZONE, RACK].map(str::to_owned),
            sightings: wishes.iter().map(|_| None).collect(),
            vigils: vec![None; wishes.len()],
            proven_at: vec![None; wishes.len()],
            wishes,
            has_news: true,
        }
    }

    pub fn forget(&mut self) {
        self.sightings.fill_with(|| None);
        self.vigils.fill(None);
    }

    fn see(&mut self, node: usize, object: Watchdog, now: Moment) -> &Sighting {
        let now = self.clock.read(now);
        let sighting = self.sightings[node].get_or_insert_with(|| Sighting::new(object.clone(), now));
        if object.version > sighting.object.version {
            self.has_news |= sighting.update(object, now, false);
        }
        sighting
    }
}

impl Site {
    pub(super) fn start_operator(&mut self) {
        self.schedule(self.now + Duration::from_millis(100), super::Event::Operator(Event::Place));
        self.all().for_each(|node| self.probe_again(node, None));
    }

    pub(super) fn announce_to_operator(&mut self, node: usize) {
        if let Some(object) = self.nodes[node].stored.clone() {
            self.send(API, OPERATOR, super::Event::Operator(Event::Watched(node, Box::new(object))));
        }
    }

    pub(super) fn handle_for_operator(&mut self, event: Event) {
        match event {
            Event::Place => {
                let can_write = self.operator.is_installed && self.network.is_good_between(OPERATOR, API);
                if can_write && std::mem::take(&mut self.operator.has_news) {
                    self.write_specs();
                }
                self.all().for_each(|node| self.check_proven_machine(node));
                self.schedule(self.now + seconds(2), super::Event::Operator(Event::Place));
            }
            Event::Watched(node, object) => _ = self.operator.see(node, *object, self.now),
            Event::ProbeBegins(node) => self.begin_probe(node),
            Event::WitnessesAreAsked(node, began, object) => self.ask_witnesses(node, began, *object),
            Event::ProbeEnds(node, began, hearing) => self.end_probe(node, began, *hearing),
            Event::OrderArrives(node, heard) => self.store_order(node, *heard),
        }
    }

    pub(super) fn change_wish(&mut self, node: usize, change: impl FnOnce(&mut Wish)) {
        change(&mut self.operator.wishes[node]);
        if self.operator.is_installed {
            self.write_specs();
        }
    }

    /// What `FencingReady` would say of the node.
    pub(super) fn weaknesses(&self, node: usize) -> Vec<Weakness> {
        weakness::of(&self.topology(), node)
    }

    fn topology(&self) -> Topology<'_> {
        let members = self.nodes.iter().zip(&self.operator.wishes).map(|(node, wish)| {
            let object = node.stored.as_ref().unwrap();
            let presence = if object.status.address.is_none() || node.is_proven_off() {
                Presence::Gone
            } else if object.status.reason == Arming::Stopped {
                Presence::Away
            } else {
                Presence::Here
            };
            let topology_keys = wish.isolation_timeout.map(|_| &self.operator.topology_keys[..]);
            Member { object, labels: &node.labels, is_control_plane: false, presence, topology_keys }
        });
        Topology::new(members.collect())
    }

    fn write_specs(&mut self) {
        let topology = self.topology();
        let mut placer = Placer::new(&topology);
        let placements = Vec::from_iter(self.all().map(|node| placer.place(node)));
        for (node, placement) in placements.into_iter().enumerate() {
            let Wish { arm, isolation_timeout, has_gate, witnesses } = self.operator.wishes[node].clone();
            let Placement { witnesses, unreachable } = witnesses.map_or(placement, |list| {
                let listed = self.all().filter(|it| list.contains(it) && *it != node);
                Placement {
                    witnesses: listed.map(|it| self.nodes[it].host.witness.clone()).collect(),
                    ..Placement::default()
                }
            });
            if !self.nodes[node].is_proven_off() {
                self.edit_spec(node, |spec| {
                    (spec.arm, spec.reason) = (arm, (!arm).then_some(Arming::Observe));
                    (spec.witnesses, spec.unreachable_witnesses) = (witnesses, unreachable);
                    spec.isolation_timeout = isolation_timeout.map(GoDuration);
                    spec.gate = isolation_timeout.filter(|_| has_gate).map(|_| GateSettings::default());
                });
            }
        }
    }

    pub(super) fn edit_spec(&mut self, node: usize, edit: impl FnOnce(&mut NodeWatchdogSpec)) {
        let version = Version(self.next_serial());
        let holds_reboot = self.nodes[node].holds_reboot;
        let Some(stored) = &mut self.nodes[node].stored else { return };
        let earlier = stored.spec.clone();
        edit(&mut stored.spec);
        stored.spec.hold_reboot |= holds_reboot.is_some() && stored.spec.reset_boot_id.is_some();
        if stored.spec != earlier {
            stored.version = version;
            self.announce(node);
        }
    }

    fn begin_probe(&mut self, node: usize) {
        match self.transit(API, OPERATOR).zip(self.nodes[node].stored.clone()) {
            Some((delay, object)) => {
                let event =
                    Event::WitnessesAreAsked(node, self.operator.clock.read(self.now), Box::new(object));
                self.schedule(self.now + delay, super::Event::Operator(event));
            }
            None => {
                self.operator.vigils[node] = None;
                self.probe_again(node, None);
            }
        }
    }

    fn ask_witnesses(&mut self, node: usize, began: Moment, object: Watchdog) {
        let mut ends = self.now;
        let hearing = host::hearing(object, |witness, object| {
            self.transit(OPERATOR, witness).filter(|_| !self.is_stalled(witness))?;
            let testimony = self.nodes[witness].host.testify(object, self.now)?;
            ends = ends.max(self.now + self.transit(witness, OPERATOR)?);
            Some(testimony)
        });
        self.schedule(ends, super::Event::Operator(Event::ProbeEnds(node, began, Box::new(hearing))));
    }

    /// The Node may report any boot, so the worst is assumed: that it is the one in the status.
    fn end_probe(&mut self, node: usize, began: Moment, hearing: Hearing) {
        let boot_id = hearing.object.status.boot_id.clone().unwrap_or_default();
        let now = self.operator.clock.read(self.now);
        let finding =
            self.operator.see(node, hearing.object.clone(), self.now).judge(&hearing, &boot_id, now);
        let earlier = self.operator.vigils[node].take();
        match finding {
            Ok(quiet) if hearing.object.has_gate() => {
                let vigil = Vigil::after(earlier, &hearing, &quiet, began, now);
                self.operator.vigils[node] = vigil;
                // Before a vigil, that is when the witnesses would raise their alarm.
                let alarm_at = quiet.unvouched_since + alarm_after(quiet.takes);
                match vigil {
                    Some(Vigil { order_on: Some(_), .. }) if hearing.object.proves_off(&boot_id) => {}
                    Some(Vigil { order_on: Some(version), .. }) => {
                        let order =
                            Event::OrderArrives(node, Box::new(Watchdog { version, ..hearing.object }));
                        self.send(OPERATOR, API, super::Event::Operator(order));
                    }
                    _ => {
                        let at = vigil.map_or(alarm_at, |vigil| vigil.ends_at());
                        return self.probe_again(node, Some(self.operator.clock.when(at)));
                    }
                }
            }
            Ok(quiet) if began < quiet.resets_by => {
                return self.probe_again(node, Some(self.operator.clock.when(quiet.resets_by)));
            }
            Ok(_) if !hearing.object.proves_off(&boot_id) => {
                let order = Event::OrderArrives(node, Box::new(hearing.object));
                self.send(OPERATOR, API, super::Event::Operator(order));
            }
            _ => {}
        }
        self.probe_again(node, None);
    }

    fn store_order(&mut self, node: usize, heard: Watchdog) {
        if self.nodes[node].stored.as_ref().is_some_and(|stored| stored.version == heard.version) {
            if heard.has_gate() {
                self.nodes[node].gated_boot = heard.status.boot_id.as_ref().and_then(|it| it.parse().ok());
            }
            self.edit_spec(node, |spec| (spec.reset_boot_id, spec.proven_off) = (heard.status.boot_id, true));
            self.operator.proven_at[node].get_or_insert(self.now);
            self.check_proof(node);
        }
    }

    fn probe_again(&mut self, node: usize, proof_at: Option<Moment>) {
        let routine = self.now + self.up_to(if proof_at.is_some() { 15_000 } else { 5000 });
        let at = proof_at.map_or(routine, |at| at.min(routine));
        self.schedule(at, super::Event::Operator(Event::ProbeBegins(node)));
    }
}
