//! Is the node dead, and may we act on that?

use std::time::Duration;

use super::{Status, action::Kind, case::Case, episode::Episode, guard::Guards};
use crate::{
    api::{Evidence, FencingSpec, Mode, Phase, Reason},
    model::{Checkpoint, CheckpointState, Lease, Moment, Policy},
};

/// Covers the time that Kubernetes takes to call a silent node not Ready.
const OVERDUE_MARGIN: Duration = Duration::from_secs(60);

/// Leave to act on a node: every destructive step needs one.
pub struct Warrant<'a> {
    pub policy: &'a Policy,
    pub grounds: Grounds<'a>,
}

pub enum Grounds<'a> {
    /// Leave to clear the node.
    Dead(Evidence),
    /// Leave to get proof and no more, until the node is cleared even without.
    Unproven { fencing: &'a FencingSpec, fallback_at: Option<Moment> },
}

impl<'a> Case<'a> {
    pub fn warrant(&self, episode: &Episode, guards: &Guards) -> Result<Warrant<'a>, Status> {
        let hold_if = |held: bool, reason| if held { Err(Status::held(reason)) } else { Ok(()) };
        let policy = self.policy.ok_or(Status::held(Reason::NoPolicy))?;
        let proof = self.tracked.proof;
        if proof.is_none() {
            self.sit_out_grace(policy, guards)?;
        }
        hold_if(self.node.excluded, Reason::Excluded)?;
        hold_if(policy.stalled.is_some(), Reason::PolicyStalled)?;
        hold_if(self.node.has_foreign_taint(), self.foreign_taint_reason())?;
        hold_if(policy.is_suspended(), Reason::Suspended)?;
        hold_if(proof.is_none() && guards.is_storm(policy), Reason::Storm)?;
        let can_get_no_proof = proof.is_none() && policy.spec.fencing.is_none();
        hold_if(episode.requires_proof && can_get_no_proof, Reason::ProofRequired)?;
        hold_if(policy.spec.mode == Mode::Observe, Reason::ObserveMode)?;
        let has_place = self.has_place(episode) || guards.has_free_place(policy);
        hold_if(!has_place, Reason::ConcurrencyLimit)?;

        let grounds = match (proof, &policy.spec.fencing) {
            (Some(proof), _) => Grounds::Dead(proof),
            (None, None) => Grounds::Dead(Evidence::Assumed),
            (None, Some(fencing)) => {
                let may_fall_back =
                    !episode.requires_proof && !self.has_said_on() && self.can_ask_every_method();
                let fallback = fencing.fallback_after.filter(|_| may_fall_back);
                let at = fallback.zip(self.due_moment(policy, guards)).map(|(after, due)| due + after.0);
                // An earlier leader may have fallen back already.
                let has_begun =
                    self.standing_checkpoint().is_some_and(|it| it.evidence == Some(Evidence::Assumed));
                let is_time = has_begun
                    || at.is_some_and(|at| self.timer.has_reached(at)) && self.nothing_can_switch(episode);
                if fallback.is_some() && is_time && self.every_method_was_asked() {
                    Grounds::Dead(Evidence::Assumed)
                } else {
                    Grounds::Unproven { fencing, fallback_at: at.filter(|at| self.timer.is_before(*at)) }
                }
            }
        };
        Ok(Warrant { policy, grounds })
    }

    /// Dead means not Ready and silent, for a whole grace period that we witnessed.
    fn sit_out_grace(&self, policy: &Policy, guards: &Guards) -> Result<(), Status> {
        if self.node.is_ready() {
            return Err(Status::new(Phase::Waiting, Reason::LeaseSilent));
        }
        let waiting = Status::new(Phase::Waiting, Reason::GracePeriod);
        let wait_for = |due| if self.timer.has_reached(due) { Ok(()) } else { Err(waiting.until(due)) };
        if self.standing_checkpoint().is_some_and(Checkpoint::shows_node_was_due) {
            let owed_from = self.grace_owed_from(policy, guards);
            return owed_from.map_or(Ok(()), |from| wait_for(from + policy.spec.grace_period.0));
        }

        let hold_when_due =
            |reason| wait_for(self.down_long_enough_at(policy, guards)).and(Err(Status::held(reason)));
        if self.life().is_some() {
            return hold_when_due(Reason::KubeletAlive);
        }
        let Some(due) = self.due_moment(policy, guards) else {
            return hold_when_due(Reason::LeaseMissing);
        };
        wait_for(due).map_err(|status| {
            if self.is_kept_waiting_by_gaps(policy) { Status::held(status.reason) } else { status }
        })
    }

    /// When the node has been both not Ready and silent for long enough. No checkpoint moves this moment.
    /// `None` while a missing Lease does not count as silence.
    fn due_moment(&self, policy: &Policy, guards: &Guards) -> Option<Moment> {
        let silent_since = self.tracked.silent_since(self.pulse)?.max(self.view.sight.since);
        Some(self.down_long_enough_at(policy, guards).max(silent_since + self.silence_needed(policy)))
    }

    fn down_long_enough_at(&self, policy: &Policy, guards: &Guards) -> Moment {
        let in_sight_since = self.view.sight.since;
        self.grace_owed_from(policy, guards).map_or(in_sight_since, |it| it.max(in_sight_since))
            + policy.spec.grace_period.0
    }

    fn grace_owed_from(&self, policy: &Policy, guards: &Guards) -> Option<Moment> {
        self.tracked.grace_from.max(guards.grace_from(policy, &self.node.name))
    }

    fn silence_needed(&self, policy: &Policy) -> Duration {
        policy.spec.grace_period.0.max(self.pulse.map_or(Lease::USUAL_DURATION, |pulse| pulse.duration))
    }

    /// The node has been silent for far longer than it needs to be, and the watches still break.
    fn is_kept_waiting_by_gaps(&self, policy: &Policy) -> bool {
        let silent_since = self.pulse.map_or(self.tracked.readiness_since, |pulse| pulse.unchanged_since);
        let needed = self.silence_needed(policy);
        let overdue_at = silent_since + needed + needed + OVERDUE_MARGIN;
        self.view.sight.last_gap_ended.is_some_and(|ended| ended + needed > overdue_at.max(self.timer.now()))
            && self.timer.has_reached(overdue_at)
    }

    pub fn runs_pod_that_requires_proof(&self) -> bool {
        let selector = self.policy.and_then(|policy| policy.spec.pods.require_proof.as_ref());
        selector
            .is_some_and(|selector| self.each_pod().any(|pod| !pod.finished && pod.labels.satisfy(selector)))
    }

    /// A method that is in doubt is not asked, so nobody knows whether it would say On.
    fn can_ask_every_method(&self) -> bool {
        self.tracked.readings.each.iter().all(|reading| reading.is_trusted())
    }

    fn every_method_was_asked(&self) -> bool {
        let answered = |silence| self.tracked.readings.usable().all(|it| it.asked_in == Some(silence));
        self.tracked.silence.is_some_and(answered)
    }

    /// No power-off is under way, and each method that might manage one has tried and failed.
    fn nothing_can_switch(&self, episode: &Episode) -> bool {
        let untried = |silence| self.tracked.readings.usable().any(|it| it.might_still_switch(silence));
        !episode.attempts.is_under_way(Kind::PowerOff)
            && !self.may_have_running_job(episode)
            && !self.tracked.silence.is_some_and(untried)
    }

    fn foreign_taint_reason(&self) -> Reason {
        match self.node.checkpoint {
            CheckpointState::Broken => Reason::ClaimUnreadable,
            _ => Reason::ForeignTaint,
        }
    }
}
