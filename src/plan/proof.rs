//! Is the node proven off? An error is never proof, and life or a later answer of On voids it.

use super::{pulse::Pulse, timer::Timer, view::Tracked};
use crate::{
    api::{Evidence, FencingSpec, Method},
    model::{Checkpoint, Moment, Policy, Readiness, Silence},
};

impl Tracked {
    /// Brings [`Self::silence`] and [`Self::proof`] up to date.
    pub fn weigh_evidence(
        &mut self,
        policy: Option<&Policy>,
        pulse: Option<&Pulse>,
        in_sight_since: Moment,
        timer: &Timer,
    ) {
        self.readings.recall_off_behind_checkpoint(&self.node, timer.now());
        self.readings.hold_against(pulse, &self.node);
        let last_life = pulse.and_then(Pulse::last_life);
        self.confirmed_since.take_if(|since| Some(*since) <= last_life);
        self.shut_down_since.take_if(|since| Some(*since) <= last_life);

        let fencing = policy.and_then(|policy| policy.spec.fencing.as_ref());
        let probe_after = fencing.map_or(FencingSpec::USUAL_PROBE_AFTER, |it| it.probe_after).0;
        let checkpoint = self.standing_checkpoint(policy, pulse);
        let could_be_proven = fencing.is_some() || self.confirmed_since.is_some();
        let silent_long_enough = |since: Moment| timer.has_reached(since.max(in_sight_since) + probe_after);
        let silent = checkpoint.is_some()
            || could_be_proven && self.silent_since(pulse).is_some_and(silent_long_enough);

        let silence = silent.then(|| pulse.map_or(Silence::default(), |pulse| pulse.silence));
        // With no life since, what an earlier leader proved still holds.
        let inherited =
            checkpoint.and_then(Checkpoint::proof).filter(|it| !self.readings.distrusts_source_of(*it));
        let last_on = silence.and_then(|silence| self.readings.last_on(silence));
        self.confirmed_since.take_if(|since| Some(*since) <= last_on);
        self.proof = silence.and_then(|silence| {
            let undisputed = inherited.filter(|_| last_on.is_none());
            undisputed.or_else(|| self.find_proof(silence, last_life))
        });
        self.silence = silence;
    }

    pub fn follow_deletion(&mut self, now: Moment) {
        if self.deleted != self.deleted_since.is_some() {
            self.deleted_since = self.deleted.then_some(now);
            self.deleted_in_silence = self.silence;
        }
    }

    /// A missing Lease is silent only while Ready is Unknown, or the Node is gone with it.
    pub fn silent_since(&self, pulse: Option<&Pulse>) -> Option<Moment> {
        match pulse {
            Some(pulse) if !pulse.missing || self.deleted => Some(pulse.silent_since),
            _ if self.node.ready != Readiness::Unknown => None,
            Some(pulse) => Some(pulse.silent_since.max(self.readiness_since)),
            None => Some(self.readiness_since),
        }
    }

    fn find_proof(&self, silence: Silence, last_life: Option<Moment>) -> Option<Evidence> {
        let by_methods = self.readings.each.iter().enumerate().map(|(place, reading)| {
            let shown_at = match reading.method {
                Method::CloudShutdownTaint => self.shut_down_since,
                Method::NodeDeleted => {
                    self.deleted_since.filter(|_| self.deleted_in_silence == Some(silence))
                }
                _ => self.readings.off_at(place, silence),
            };
            (reading.method.evidence(), shown_at)
        });
        let for_this_boot = self.node.confirmed_off.as_ref() == Some(&self.node.boot_id);
        let by_a_person = (Evidence::Confirmed, self.confirmed_since.filter(|_| for_this_boot));
        let voided_until = last_life.max(self.readings.last_on(silence));
        let mut proofs = by_methods.chain([by_a_person]);
        proofs.find(|(_, shown_at)| *shown_at > voided_until).map(|(evidence, _)| evidence)
    }
}
