//! One node in trouble, and which part of the planner has the say over it.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Details, NodePatch, NodeReport, Status, Step,
    action::Kind,
    annotations,
    episode::Episode,
    guard::Guards,
    pulse::{Life, Pulse, has_lived_since},
    timer::Timer,
    view::{Tracked, View},
};
use crate::{
    api::{Evidence, Mode, Phase, Reason, Warning},
    model::{Checkpoint, CheckpointState, Effect, Moment, Name, Node, Pod, Policy, Rank, Readiness, Uid},
};

/// By then Kubernetes has removed a deleted Node's pods and forced its volumes off by itself.
const GIVE_UP_ON_DELETED: Duration = Duration::from_secs(600);

pub struct Case<'a> {
    pub view: &'a View,
    pub tracked: &'a Tracked,
    pub node: &'a Node,
    pub pulse: Option<&'a Pulse>,
    pub policy: Option<&'a Policy>,
    pub pods: Option<&'a BTreeMap<Uid, Pod>>,
    pub timer: &'a Timer,
}

pub struct Decision {
    pub status: Status,
    pub steps: Vec<Step>,
    /// Destructive steps are allowed.
    pub destructive_allowed: bool,
    /// A fence Job that may be running is still wanted, though no call of ours may be waiting for it.
    pub keeps_fence_job: bool,
    /// A deleted Node has nowhere to keep its checkpoint.
    pub checkpoint_in_memory: Option<Checkpoint>,
    pub error: Option<String>,
    pub details: Option<Details>,
    pub warnings: Vec<Warning>,
}

/// Who gets a pod watch when there are not enough for all; the least comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Acting,
    Preparing(Option<Moment>),
    Retrying,
    Reporting,
}

impl From<Status> for Decision {
    fn from(status: Status) -> Self {
        Self {
            status,
            steps: Vec::new(),
            destructive_allowed: false,
            keeps_fence_job: false,
            checkpoint_in_memory: None,
            error: None,
            details: None,
            warnings: Vec::new(),
        }
    }
}

impl<'a> Case<'a> {
    pub fn open(view: &'a View, name: &Name, timer: &'a Timer) -> Option<Self> {
        let tracked = view.nodes.get(name)?;
        Some(Self {
            view,
            tracked,
            node: &tracked.node,
            pulse: view.pulses.get(name),
            policy: tracked.governor.as_ref().and_then(|name| view.policies.get(name)),
            pods: view.pods_on(name),
            timer,
        })
    }

    /// `None` once there is nothing more to do or to say.
    pub fn decide(&self, episode: &mut Episode, guards: &mut Guards) -> Option<Decision> {
        if self
            .node
            .checkpoint()
            .and_then(|checkpoint| checkpoint.power_off)
            .is_some_and(|it| it.needs_calling_off)
        {
            episode.remember_fence_job(self.node, self.timer.now());
        }
        let mut decision = match self.node.checkpoint() {
            _ if self.tracked.deleted => self.finish_deleted(episode, guards)?,
            Some(checkpoint) if self.is_back(checkpoint) => {
                episode.note_life();
                self.release(checkpoint, episode)
            }
            None if self.node.checkpoint == CheckpointState::FromLaterRelease => {
                Status::held(Reason::UpgradeRequired).into()
            }
            None if self.node.has_orphaned_taint() => Status::held(Reason::ClaimUnreadable).into(),
            _ => self.clear(episode, guards),
        };
        if !self.tracked.deleted && decision.steps.iter().all(|step| step.kind() != Kind::Patch) {
            let annotation = annotations::next_write(self.tracked, self.policy, self.pulse, self.timer);
            decision.steps.extend(annotation.or_else(|| self.update_checkpoint()));
        }
        decision.warnings.extend(self.tracked.taint_removals.warning(self.timer));
        let intent_is_on_its_way = episode.powering_off && episode.attempts.is_under_way(Kind::Patch);
        episode.powering_off = decision.status.reason == Reason::PoweringOff || intent_is_on_its_way;
        if !decision.keeps_fence_job {
            decision.steps.extend(episode.cancel_power_off(self.timer));
        }
        episode.attempts.forget_failures(&decision.steps);
        Some(decision)
    }

    /// A deleted Node's clearing is finished. One is begun only on proof.
    fn finish_deleted(&self, episode: &mut Episode, guards: &mut Guards) -> Option<Decision> {
        let deleted_since = self.tracked.deleted_since?;
        let is_proof = self.tracked.proof.is_some();
        let delay = self.policy?.spec.volumes.delete_attachments_after.0;
        if !is_proof && self.clearing_checkpoint().is_none()
            || self.timer.has_reached(deleted_since + delay + GIVE_UP_ON_DELETED)
        {
            return None;
        }
        let decision = self.clear(episode, guards);
        (!episode.cleared && (is_proof || episode.active)).then_some(decision)
    }

    /// Ready is a sign too, unless it is left over from before the node was proven off.
    pub fn is_back(&self, checkpoint: &Checkpoint) -> bool {
        let lived = has_lived_since(checkpoint, self.pulse);
        let was_not_ready = checkpoint.evidence.is_none_or(|evidence| evidence == Evidence::Assumed);
        let shows_life = self.node.is_ready() && (lived || was_not_ready) || lived && self.life().is_some();
        shows_life && self.tracked.proof.is_none()
    }

    pub fn standing_checkpoint(&self) -> Option<&'a Checkpoint> {
        self.tracked.standing_checkpoint(self.policy, self.pulse)
    }

    /// The standing checkpoint, once it is for clearing and not only for getting proof.
    pub fn clearing_checkpoint(&self) -> Option<&'a Checkpoint> {
        self.standing_checkpoint().filter(|checkpoint| checkpoint.evidence.is_some())
    }

    /// Keeps the checkpoint current: its copy of the release settings, for the day that the policy is
    /// gone, and whether its proof still holds, for the next leader.
    fn update_checkpoint(&self) -> Option<Step> {
        let checkpoint = self.node.checkpoint()?;
        let release = self.release_settings(checkpoint);
        let is_voided =
            self.standing_checkpoint().and_then(Checkpoint::proof).is_some() && self.tracked.proof.is_none();
        let taints_stand = checkpoint.taints.iter().all(|taint| self.node.taints.contains(taint));
        (release != checkpoint.release && taints_stand || is_voided).then(|| {
            let mut checkpoint = Checkpoint { release, ..checkpoint.clone() };
            checkpoint.forget_removed_taints(self.node);
            if is_voided {
                checkpoint.said_on |= self.has_said_on();
                checkpoint.void_proof();
            }
            Step::UpdateCheckpoint(NodePatch::to(Some(checkpoint), self.node))
        })
    }

    pub fn life(&self) -> Option<Life> {
        self.pulse?.life(self.timer)
    }

    pub fn has_place(&self, episode: &Episode) -> bool {
        episode.active || self.clearing_checkpoint().is_some() || self.may_have_running_job(episode)
    }

    /// Ours or an earlier leader's, made in the node's present silence.
    pub fn may_have_running_job(&self, episode: &Episode) -> bool {
        let intent = self.standing_checkpoint().and_then(|checkpoint| checkpoint.power_off);
        intent.is_some_and(|it| it.needs_calling_off) && !episode.attempts.has_done(Kind::CancelPowerOff)
    }

    /// Pods and volumes are costly to list, and of no use while the kubelet keeps renewing.
    pub fn may_be_dead(&self) -> bool {
        let is_quiet = match self.node.ready {
            Readiness::True => false,
            Readiness::False => self.pulse.is_some_and(|pulse| pulse.has_missed_a_beat(self.timer)),
            Readiness::Unknown => true,
        };
        self.tracked.is_in_trouble()
            && (is_quiet
                || self.tracked.silence.is_some()
                || self.node.checkpoint().is_some()
                || self.tracked.deleted)
    }

    pub fn each_pod(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.pods.into_iter().flat_map(BTreeMap::values)
    }

    pub fn top_rank(&self) -> Option<Rank> {
        let movable = self.each_pod().filter(|pod| self.treatment(pod).deletes());
        movable.map(|pod| pod.rank).max()
    }

    pub fn need_for_pods(&self, decision: &Decision, episode: &Episode, guards: &Guards) -> Option<Need> {
        let storm = self.policy.is_some_and(|policy| guards.is_storm(policy));
        let stalled = episode.is_stalled(self.timer);
        let status = decision.status;
        Some(match status.reason {
            _ if !self.may_be_dead() => return None,
            Reason::Storm => return None,
            // The storm would hold it when due, and hand its watch to the next of thousands.
            Reason::LeaseSilent | Reason::GracePeriod if storm => return None,
            Reason::Cleared if self.awaits_last_steps() && !stalled => Need::Acting,
            Reason::Cleared => Need::Reporting,
            _ if decision.destructive_allowed && !stalled => Need::Acting,
            Reason::ViewIncomplete | Reason::VolumesInUse if !stalled => Need::Acting,
            Reason::Untainting => Need::Acting,
            Reason::LeaseSilent
            | Reason::GracePeriod
            | Reason::ReadingPower
            | Reason::Stabilizing
            | Reason::ConcurrencyLimit => Need::Preparing(status.until),
            _ if episode.active => Need::Retrying,
            _ => Need::Reporting,
        })
    }

    fn awaits_last_steps(&self) -> bool {
        let no_execute = self.policy.is_some_and(|it| it.spec.taint.add_no_execute)
            && !self.node.has_our_taint(Effect::NoExecute);
        no_execute
            || self.node.checkpoint().and_then(|checkpoint| checkpoint.power_off).is_some_and(|it| it.then_on)
    }

    pub fn report(&self, decision: &Decision, episode: &Episode) -> NodeReport {
        let checkpoint = self.node.checkpoint();
        let policy = self.policy.map(|policy| &policy.name);
        let observed = self.policy.filter(|_| checkpoint.is_none());
        let mut status = decision.status;
        if checkpoint.is_some() && status.phase == Phase::Waiting {
            status.phase = Phase::Held;
        }
        NodeReport {
            name: self.node.name.clone(),
            uid: self.node.uid.clone(),
            policy: policy.or(checkpoint.map(|checkpoint| &checkpoint.policy)).cloned().unwrap_or_default(),
            mode: observed.map_or(Mode::Enforce, |policy| policy.spec.mode),
            status,
            has_checkpoint: checkpoint.is_some(),
            evidence: checkpoint.map_or(self.tracked.proof, |checkpoint| checkpoint.evidence),
            error: decision.error.clone().or(episode.attempts.any_error().map(str::to_owned)),
            details: decision.details.clone(),
            warnings: decision.warnings.clone(),
        }
    }
}
