//! An operator that probes all the time, and also at the very moment at which it expects proof.

use std::sync::Arc;

use super::{
    Clock, KEY_ID, Site, host,
    network::{API, OPERATOR},
};
use crate::{
    model::{Moment, Watchdog},
    watchdog::proof::{Hearing, Quiet, Sighting},
};

pub struct Operator {
    clock: Clock,
    pub sighting: Option<Sighting>,
    pub key_id: Arc<str>,
    /// When it first had proof of a boot that was over.
    pub proven_at: Option<Moment>,
}

pub enum Event {
    Watched(Box<Watchdog>),
    ProbeBegins,
    /// Both have the moment at which the probe began, by the operator's clock.
    WitnessesAreAsked(Moment, Box<Watchdog>),
    ProbeEnds(Moment, Box<Hearing>),
}

impl Operator {
    pub fn new(clock: Clock) -> Self {
        Self { clock, sighting: None, key_id: KEY_ID.into(), proven_at: None }
    }

    fn see(&mut self, object: Watchdog, now: Moment) -> &Sighting {
        let now = self.clock.read(now);
        let sighting = self.sighting.get_or_insert_with(|| Sighting::new(object.clone(), now));
        if object.version > sighting.object.version {
            sighting.update(object, now, false);
        }
        sighting
    }
}

impl Site {
    pub(super) fn announce_to_operator(&mut self) {
        if let Some(object) = self.stored.clone() {
            self.send(API, OPERATOR, super::Event::Operator(Event::Watched(Box::new(object))));
        }
    }

    pub(super) fn handle_for_operator(&mut self, event: Event) {
        match event {
            Event::Watched(object) => _ = self.operator.see(*object, self.now),
            Event::ProbeBegins => self.begin_probe(),
            Event::WitnessesAreAsked(began, object) => self.ask_witnesses(began, *object),
            Event::ProbeEnds(began, hearing) => self.end_probe(began, *hearing),
        }
    }

    pub(super) fn begin_probe(&mut self) {
        match self.transit(API, OPERATOR).zip(self.stored.clone()) {
            Some((delay, object)) => {
                let event = Event::WitnessesAreAsked(self.operator.clock.read(self.now), Box::new(object));
                self.schedule(self.now + delay, super::Event::Operator(event));
            }
            None => self.probe_again(None),
        }
    }

    fn ask_witnesses(&mut self, began: Moment, object: Watchdog) {
        let (mut testimonies, mut ends) = (Vec::new(), self.now);
        for witness in object.status.witnesses.iter().map(|it| host::index_at(it.address)) {
            let Some(_) = self.transit(OPERATOR, witness) else { continue };
            let testimony = self.hosts[witness].testify(&object, self.now);
            if let Some((testimony, delay)) = testimony.zip(self.transit(witness, OPERATOR)) {
                testimonies.push(testimony);
                ends = ends.max(self.now + delay);
            }
        }
        let hearing = Hearing { object, key_id: self.operator.key_id.clone(), testimonies };
        self.schedule(ends, super::Event::Operator(Event::ProbeEnds(began, Box::new(hearing))));
    }

    /// The Node may report any boot, so the worst is assumed: that it is the one in the status.
    fn end_probe(&mut self, began: Moment, hearing: Hearing) {
        let boot_id = hearing.object.status.boot_id.clone().unwrap_or_default();
        let now = self.operator.clock.read(self.now);
        let finding = self.operator.see(hearing.object.clone(), self.now).judge(&hearing, &boot_id, now);
        let Ok(Quiet { from, takes }) = finding else { return self.probe_again(None) };
        if began < from + takes {
            return self.probe_again(Some(self.operator.clock.when(from + takes)));
        }
        if self.is_running && *boot_id == self.boot.to_string() {
            self.fail("there is proof while the machine runs");
        }
        self.operator.proven_at.get_or_insert(self.now);
        self.probe_again(None);
    }

    fn probe_again(&mut self, proof_at: Option<Moment>) {
        let routine = self.now + self.up_to(8000);
        self.schedule(
            proof_at.map_or(routine, |at| at.min(routine)),
            super::Event::Operator(Event::ProbeBegins),
        );
    }
}
