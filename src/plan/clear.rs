//! Clearing a dead node, in the one order that never kills a replacement pod:
//!
//! 1. Checkpoint it, and let the pods that Kubernetes is about to evict turn Terminating.
//! 2. Force-delete the Terminating pods. The pod collector, which deletes by name, cannot start
//!    on them yet: it needs the taint.
//! 3. Taint it. From here on, a pod that turns Terminating is the collector's.
//! 4. Delete the other pods, and then any attachment that Kubernetes leaves behind.

mod checkpoints;
mod pods;
mod volumes;

use std::time::Duration;

use super::{
    Details, NodePatch, Status, Step,
    case::{Case, Decision},
    detect::{Grounds, Warrant},
    episode::Episode,
    guard::Guards,
};
use crate::{
    api::{Evidence, Phase, Reason, Warning},
    model::{Effect, Policy},
};

/// Time for taint eviction to hear of our deletes before NoExecute sets it going.
const NO_EXECUTE_DELAY: Duration = Duration::from_secs(5);
const WATCHES_KEEP_BREAKING: &str = "the operator's watches keep breaking, which stops the grace period or starts \
                                     it over. Look for a proxy or load balancer that drops its connections to the API server.";

/// What is left to do on a node.
#[derive(Default)]
pub struct Work {
    /// Steps that the taint waits for, if it is not on yet.
    before_taint: Vec<Step>,
    after_taint: Vec<Step>,
    /// A force-deleted pod may turn out to be kept by a finalizer.
    unconfirmed: bool,
    /// One entry for each pod or attachment that is not done with.
    waits: Vec<Reason>,
    pub details: Details,
    pub warnings: Vec<Warning>,
}

impl Case<'_> {
    pub fn clear(&self, episode: &mut Episode, guards: &mut Guards) -> Decision {
        let now = self.timer.now();
        if self.pods.is_some() {
            episode.requires_proof = self.runs_pod_that_requires_proof();
        }
        let no_execute = self.node.has_our_taint(Effect::NoExecute);
        episode.no_execute_since = no_execute.then(|| episode.no_execute_since.unwrap_or(now));
        let warrant = self.warrant(episode, guards);
        let is_dead = warrant.as_ref().is_ok_and(|it| matches!(it.grounds, Grounds::Dead(_)));
        // A gap in the watch of its pods does not start the waits before the taint over.
        episode.clearing_since = episode.clearing_since.or(self.pods.map(|_| now)).filter(|_| is_dead);
        episode.cleared &= self.volumes_are_unlocked();
        let mut work = self.pods.map(|_| self.survey(episode)).unwrap_or_default();
        if self.pods.is_some() {
            episode.nothing_stranded = work.waits.is_empty();
            episode.cleared = work.waits.is_empty() && self.volumes_are_unlocked();
            episode.deletes_done_at =
                (!work.has_deletes_left()).then(|| episode.deletes_done_at.unwrap_or(now));
        }

        let mut decision = match &warrant {
            Err(status) if *status == Status::held(Reason::GracePeriod) => {
                Decision { error: Some(WATCHES_KEEP_BREAKING.to_owned()), ..(*status).into() }
            }
            Err(status) => (*status).into(),
            Ok(Warrant { policy, grounds: Grounds::Unproven { fencing, fallback_at } }) => {
                let mut decision = self.fence(policy, fencing, episode, guards);
                decision.status.until = *fallback_at;
                decision
            }
            Ok(_) if self.pods.is_none() => Status::held(Reason::ViewIncomplete).into(),
            Ok(Warrant { policy, grounds: Grounds::Dead(evidence) }) => {
                self.proceed(policy, *evidence, &mut work, episode)
            }
        };
        episode.set_active(
            decision.destructive_allowed || decision.status.reason == Reason::ViewIncomplete,
            now,
        );
        if self.pods.is_some() {
            episode.note_work_left(work.waits.len(), now);
        }
        if episode.cleared {
            decision.status = Status::new(Phase::OutOfService, Reason::Cleared);
        } else if let Ok(warrant) = &warrant
            && episode.active
            && !episode.is_stalled(self.timer)
        {
            guards.take_place(warrant.policy);
        }
        decision.details = self.pods.map(|_| work.details);
        decision.warnings = work.warnings;
        decision
    }

    pub fn survey(&self, episode: &mut Episode) -> Work {
        let mut work = Work::default();
        let leaving = self.survey_pods(&mut work, episode);
        self.survey_volumes(&mut work, &leaving, episode);
        work
    }

    /// A deleted Node cannot be tainted, so nothing waits for that.
    fn volumes_are_unlocked(&self) -> bool {
        self.node.has_our_taint(Effect::NoSchedule) || self.tracked.deleted
    }

    fn proceed(&self, policy: &Policy, evidence: Evidence, work: &mut Work, episode: &Episode) -> Decision {
        let tainted = self.node.has_our_taint(Effect::NoSchedule);
        let evictions_first = work.unconfirmed
            || !work.before_taint.is_empty()
            || work.waits.contains(&Reason::AwaitingEviction);
        // While the node says Ready the collector is idle, and only the taint keeps replacements off it.
        let holding_back = !tainted
            && !self.node.is_ready()
            && evictions_first
            && self.timer.is_before(self.waits_end(episode));

        let mut checkpoint = self.checkpoint_for(policy, evidence);
        if self.tracked.deleted && self.clearing_checkpoint().is_none() {
            return Decision {
                checkpoint_in_memory: Some(checkpoint),
                ..Status::new(Phase::Clearing, Reason::DeletingPods).into()
            };
        }
        let removals = &self.tracked.taint_removals;
        let may_taint = removals.may_restore(self.timer);
        if !holding_back {
            self.add_taint(&mut checkpoint, Effect::NoSchedule);
        }
        let settled = |done_at| self.timer.has_reached(done_at + NO_EXECUTE_DELAY);
        if tainted
            && may_taint
            && policy.spec.taint.add_no_execute
            && episode.deletes_done_at.is_some_and(settled)
        {
            self.add_taint(&mut checkpoint, Effect::NoExecute);
        }

        // A taint that is put back within the same second leaves the checkpoint as it was.
        let is_stored = self.node.checkpoint() == Some(&checkpoint)
            && checkpoint.taints.iter().all(|it| self.node.taints.contains(it));
        let taint_stands = self.tracked.deleted || tainted && removals.has_settled(self.timer);
        let steps = if !self.tracked.deleted && !is_stored {
            let may_write = may_taint || tainted || holding_back;
            Vec::from_iter(
                may_write.then(|| Step::PrepareToClear(NodePatch::to(Some(checkpoint), self.node))),
            )
        } else if holding_back {
            std::mem::take(&mut work.before_taint)
        } else if !taint_stands {
            Vec::new()
        } else if episode.cleared && evidence != Evidence::Assumed {
            Vec::from_iter(self.power_on(episode))
        } else {
            work.before_taint.drain(..).chain(work.after_taint.drain(..)).collect()
        };
        let reason = match work.waits.iter().min() {
            _ if holding_back && !work.waits.contains(&Reason::AwaitingEviction) => Reason::DeletingPods,
            _ if !holding_back && !taint_stands => Reason::Tainting,
            _ if work.waits.contains(&Reason::DetachFailing) => Reason::DetachFailing,
            first => first.copied().unwrap_or(Reason::Cleared),
        };
        Decision { steps, destructive_allowed: true, ..Status::new(Phase::Clearing, reason).into() }
    }
}

impl Work {
    fn has_deletes_left(&self) -> bool {
        !self.before_taint.is_empty()
            || self.waits.iter().any(|wait| matches!(wait, Reason::DeletingPods | Reason::AwaitingEviction))
    }
}
