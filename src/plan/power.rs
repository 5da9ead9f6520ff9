//! Switching a machine off to get proof, and on again afterwards. The intent goes on the Node first.

use super::{
    NodePatch, Status, Step,
    action::Kind,
    annotations,
    case::{Case, Decision},
    episode::Episode,
    guard::Guards,
    pulse::Pulse,
    readings::{Reading, Switch},
    schedule::LOOK_IS_GOOD_FOR,
};
use crate::{
    api::{FencingSpec, Phase, Reason, keys},
    model::{Checkpoint, Policy, Power, PowerOff, control_plane_survives},
};

enum Choice<'a> {
    /// A method has yet to answer.
    Wait,
    Use(&'a Reading),
    /// This one has been asked to, and the machine should go off any moment.
    Switching,
    None,
}

impl<'a> Case<'a> {
    /// For a node that is due, and that nothing but the want of proof holds.
    pub fn fence(
        &self,
        policy: &Policy,
        fencing: &FencingSpec,
        episode: &Episode,
        guards: &mut Guards,
    ) -> Decision {
        let under_way = episode.attempts.is_under_way(Kind::PowerOff);
        let choice = if under_way { Choice::Switching } else { self.choose_method() };
        let powering_off = Status::new(Phase::Fencing, Reason::PoweringOff);
        let refusal = self.refusal(policy, fencing, episode, guards);
        let (status, step) = match (&choice, refusal) {
            (Choice::Wait, _) => (Status::new(Phase::Fencing, Reason::ReadingPower), None),
            (Choice::None, _) => (Status::held(Reason::NoProof), self.note_still_on(policy, fencing)),
            (_, Some(reason)) => (Status::held(reason), self.note_still_on(policy, fencing)),
            (Choice::Switching, None) => (powering_off, None),
            (Choice::Use(reading), None) => (powering_off, Some(self.power_off(reading, policy))),
        };
        if status == powering_off {
            guards.count_powered_off(policy, &self.node.uid);
        }
        // A new leader has yet to get its answers and its lists, and can then adopt the Job.
        let keeps_fence_job =
            !matches!(choice, Choice::None) && refusal.is_none_or(|it| it == Reason::ViewIncomplete);
        let can_be_called_off = under_way || keeps_fence_job && self.may_have_running_job(episode);
        Decision {
            steps: Vec::from_iter(step.or_else(|| self.look_for_life(episode).filter(|_| can_be_called_off))),
            destructive_allowed: status == powering_off,
            keeps_fence_job,
            error: self.fence_error(),
            ..status.into()
        }
    }

    /// A restarted operator must not fall back on the timer for a machine that was seen to be on,
    /// nor take it for its own doing if a person switches that machine off.
    fn note_still_on(&self, policy: &Policy, fencing: &FencingSpec) -> Option<Step> {
        let silence = self.tracked.silence.filter(|_| !self.tracked.deleted)?;
        if self.standing_checkpoint().is_none() && (fencing.fallback_after.is_none() || !self.has_said_on()) {
            return None;
        }
        let mut checkpoint = self.checkpoint_to_fence(policy);
        let mut switches = self.tracked.readings.usable().filter(|reading| reading.method.powers_on());
        let failed = switches.any(|reading| reading.is_on_after_switch(silence, self.timer));
        checkpoint.power_off.iter_mut().for_each(|intent| intent.then_on &= !failed);
        (self.node.checkpoint() != Some(&checkpoint))
            .then(|| Step::UpdateCheckpoint(NodePatch::to(Some(checkpoint), self.node)))
    }

    /// Whether a method has answered On in this silence, to us or to an earlier leader.
    pub fn has_said_on(&self) -> bool {
        self.tracked.silence.is_some_and(|silence| self.tracked.readings.last_on(silence).is_some())
            || self.standing_checkpoint().is_some_and(|checkpoint| checkpoint.said_on)
            || annotations::is_seen_on(self.tracked, self.pulse)
    }

    fn checkpoint_to_fence(&self, policy: &Policy) -> Checkpoint {
        let mut checkpoint =
            self.standing_checkpoint().cloned().unwrap_or_else(|| self.bare_checkpoint(policy));
        checkpoint.forget_removed_taints(self.node);
        checkpoint.said_on |= self.has_said_on();
        checkpoint.void_proof();
        checkpoint
    }

    /// While a power-off can still be called off, a dead watch must not hide that the node is back.
    fn look_for_life(&self, episode: &Episode) -> Option<Step> {
        let is_due = |looked_at| self.timer.has_reached(looked_at + LOOK_IS_GOOD_FOR);
        episode.looked_at.is_none_or(is_due).then_some(Step::LiveRead)
    }

    fn choose_method(&self) -> Choice<'a> {
        let Some(silence) = self.tracked.silence.filter(|_| !self.tracked.deleted) else {
            return Choice::None;
        };
        let methods = || self.tracked.readings.usable();
        if methods().any(|reading| reading.switch_in(silence, self.timer) == Switch::AwaitingOff) {
            return Choice::Switching;
        }
        for reading in methods() {
            let can_switch =
                reading.method.powers_off() && reading.switch_in(silence, self.timer) == Switch::Untried;
            match reading.answer_in(silence).map(|answer| &answer.result) {
                None => return Choice::Wait,
                Some(Ok(Power::On | Power::Untold)) if can_switch => return Choice::Use(reading),
                // It says Off and is not believed, so the methods disagree: a matter for a person.
                Some(Ok(Power::Off)) => break,
                Some(_) => {}
            }
        }
        Choice::None
    }

    fn refusal(
        &self,
        policy: &Policy,
        fencing: &FencingSpec,
        episode: &Episode,
        guards: &Guards,
    ) -> Option<Reason> {
        if self.node.cordoned {
            Some(Reason::Cordoned)
        } else if episode.nothing_stranded {
            Some(Reason::NothingStranded)
        } else if !self.control_plane_can_spare_it(|pulse| !pulse.has_missed_a_beat(self.timer)) {
            Some(Reason::ControlPlaneAtRisk)
        } else if !guards.may_power_off(policy, &self.node.uid, fencing.max_powered_off, episode.powering_off)
        {
            Some(Reason::PowerOffLimit)
        } else {
            // A Lease that was listed a moment ago may belong to a node that has just died.
            let has_heard_enough = self.control_plane_can_spare_it(|pulse| {
                pulse.life(self.timer).is_some() && !pulse.has_missed_a_beat(self.timer)
            });
            (self.pods.is_none() || !has_heard_enough).then_some(Reason::ViewIncomplete)
        }
    }

    /// Its kubelet may be dead while its etcd member still makes the quorum. Another node counts
    /// only if it is Ready and its heartbeats bear that out.
    fn control_plane_can_spare_it(&self, is_beating: impl Fn(&Pulse) -> bool) -> bool {
        if !self.node.is_control_plane() {
            return true;
        }
        let members = self.view.nodes.values().filter(|it| !it.deleted && it.node.is_control_plane());
        control_plane_survives(members.map(|member| {
            let pulse = self.view.pulses.get(&member.node.name);
            let is_up = member.node.uid != self.node.uid
                && member.node.is_ready()
                && member.proof.is_none()
                && pulse.is_some_and(&is_beating)
                && !member.may_be_switched_off(pulse, self.timer);
            (&member.node, is_up)
        }))
    }

    fn power_off(&self, reading: &Reading, policy: &Policy) -> Step {
        let mut checkpoint = self.checkpoint_to_fence(policy);
        let earlier = checkpoint.power_off.unwrap_or_default();
        let fenced_before = self.node.fenced_boot.as_ref().is_some_and(|boot| *boot != self.node.boot_id);
        checkpoint.power_off = Some(PowerOff {
            needs_calling_off: earlier.needs_calling_off || reading.method.outlives_its_call(),
            then_on: earlier.then_on || reading.method.powers_on() && !fenced_before,
        });
        if self.node.checkpoint() == Some(&checkpoint) {
            return Step::PowerOff(self.tracked.device(reading));
        }
        let mut patch = NodePatch::to(Some(checkpoint), self.node);
        if reading.method.powers_on() {
            // With "again" it matches no boot ID, so a restarted operator also finds it fenced before.
            let boot = &self.node.boot_id;
            patch.annotations.push((
                keys::FENCED,
                Some(if fenced_before { format!("{boot} again").into() } else { boot.clone() }),
            ));
        }
        Step::PrepareToPowerOff(patch)
    }

    /// For a node that is cleared and proven off.
    pub fn power_on(&self, episode: &Episode) -> Option<Step> {
        let checkpoint = self.node.checkpoint().filter(|_| !self.tracked.deleted && !self.node.cordoned)?;
        let intent = checkpoint.power_off.filter(|intent| intent.then_on)?;
        if episode.attempts.has_done(Kind::PowerOn) {
            let checkpoint =
                Checkpoint { power_off: Some(PowerOff { then_on: false, ..intent }), ..checkpoint.clone() };
            return Some(Step::UpdateCheckpoint(NodePatch::to(Some(checkpoint), self.node)));
        }
        let reading = self.tracked.readings.usable().find(|reading| reading.method.powers_on())?;
        Some(Step::PowerOn(self.tracked.device(reading)))
    }

    /// Whether it counts against `maxPoweredOff`.
    pub fn is_powered_off(&self, episode: &Episode) -> bool {
        episode.powering_off || self.tracked.may_be_switched_off(self.pulse, self.timer)
    }

    fn fence_error(&self) -> Option<String> {
        let errors = self.tracked.readings.each.iter().filter_map(|reading| {
            let switch = self.tracked.silence.map(|silence| reading.switch_in(silence, self.timer));
            let error = match switch {
                Some(Switch::Failed(error)) => error.to_owned(),
                _ => reading.problem(self.node)?,
            };
            Some(format!("{:?}: {error}", reading.method.evidence()))
        });
        Some(errors.collect::<Vec<_>>().join("; ")).filter(|errors| !errors.is_empty())
    }
}
