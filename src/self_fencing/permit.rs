//! The permit, without which the agent's mechanism stops the node.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::caller::Caller;
use super::rules;
use crate::api::{NodeWatchdogStatus, Witness};
use crate::model::Moment;

#[derive(Default)]
pub struct Permit {
    /// When the latest permit was asked for. An answer can be late by any time, so its arrival says nothing.
    asked_at: Option<Moment>,
    /// The terms of the stored status, and of each later write that may have been stored. The permit must
    /// satisfy them all. There are none while the agent cannot know what is stored.
    terms: Vec<Terms>,
}

/// What a status tells the operator about permits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    witnesses: Vec<Witness>,
    duration: Duration,
    shutdown_timeout: Option<Duration>,
}

impl Terms {
    fn of(status: &NodeWatchdogStatus) -> Self {
        Self {
            witnesses: status.witnesses.clone(),
            duration: status.permit_duration.map_or(Duration::ZERO, |it| it.0),
            shutdown_timeout: status.shutdown_timeout.map(|it| it.0),
        }
    }
}

impl Permit {
    /// No permit yet, and the terms that an earlier process had.
    pub fn under(terms: Vec<Terms>) -> Self {
        Self { asked_at: None, terms }
    }

    pub fn terms(&self) -> &[Terms] {
        &self.terms
    }

    pub fn is_valid(&self, now: Moment) -> bool {
        self.ends_at() > Some(now)
    }

    pub fn ends_at(&self) -> Option<Moment> {
        Some(self.asked_at? + self.duration())
    }

    pub fn asked_at(&self) -> Option<Moment> {
        self.asked_at
    }

    pub fn was_asked_after(&self, moment: Moment) -> bool {
        self.asked_at > Some(moment)
    }

    /// The longest that the device's timeout may be made, whichever status is stored.
    pub fn shutdown_timeout(&self) -> Option<Duration> {
        self.terms.iter().map(|terms| terms.shutdown_timeout).min().flatten()
    }

    /// Whether the witnesses have failed for so long that it is time to write instead.
    pub fn needs_a_write(&self, now: Moment) -> bool {
        self.write_at().is_none_or(|at| now >= at)
    }

    pub fn write_at(&self) -> Option<Moment> {
        Some(self.asked_at? + self.patience())
    }

    /// How long to wait for the witnesses, and then for each write.
    pub fn patience(&self) -> Duration {
        let duration = Some(self.duration()).filter(|it| !it.is_zero()).unwrap_or(rules::SHORTEST_PERMIT);
        (duration / 2).min(rules::SHORTEST_PERMIT)
    }

    pub fn duration(&self) -> Duration {
        self.terms.iter().map(|terms| terms.duration).min().unwrap_or_default()
    }

    /// Returns for how long the node went without a new permit, if this one is new.
    pub fn grant(&mut self, asked_at: Moment, now: Moment) -> Option<Duration> {
        let earlier = self.asked_at;
        self.asked_at = earlier.max(Some(asked_at));
        earlier.filter(|earlier| *earlier < asked_at).map(|earlier| now.since(earlier))
    }

    pub fn give_up(&mut self) {
        self.asked_at = None;
    }

    /// Only an armed status can give proof, so only its terms bind the permit.
    pub fn note_sent(&mut self, status: &NodeWatchdogStatus) {
        let terms = Terms::of(status);
        if status.armed && !self.terms.contains(&terms) {
            self.terms.push(terms);
        }
    }

    /// Each write carries a resourceVersion, so no earlier write can be stored after this one.
    pub fn note_stored(&mut self, status: &NodeWatchdogStatus) {
        self.terms = vec![Terms::of(status)];
    }

    /// The witnesses of the stored status come first.
    pub fn witness_lists(&self) -> impl Iterator<Item = &[Witness]> {
        self.terms.iter().map(|terms| &*terms.witnesses)
    }

    /// When enough witnesses of every list were last asked, and vouched.
    pub fn vouched_at(&self, caller: &Caller) -> Option<Moment> {
        self.witness_lists().map(|list| caller.vouched_at(list)).min().flatten()
    }
}
