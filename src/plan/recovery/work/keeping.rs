//! When do we cancel a pod's eviction? `assess/kept.rs` says why, and for which of the skipped pods.
//!
//! - A pod that is kept: once its node is due or proven off, or sooner if its eviction draws near.
//! - A pod that may move only on proof: while its node has our taint and is not known to be dead. That
//!   happens when a node returns before its pods were deleted, or when its proof is voided.

use std::time::Duration;

use super::WorkMemory;
use crate::model::{Deletion, Pod, Policy};
use crate::plan::assess::kept::is_kept;
use crate::plan::assess::pods::{needs_proof_by_policy, treatment};
use crate::plan::assess::{eviction, writers};
use crate::plan::recovery::Verdict;
use crate::plan::recovery::objections::cannot_be_kept;
use crate::plan::{Attempts, NodeInfo, Step, StepKind, Target};

/// A grace period can be longer than a toleration, so a kept pod cannot always wait until its node is due.
const AHEAD_OF_EVICTION: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Keeping {
    pub steps: Vec<Step>,
    pub delays_taint: bool,
}

impl Keeping {
    /// `verdict` is `None` for a node that is back.
    pub fn of(
        info: &NodeInfo,
        verdict: Option<&Verdict>,
        attempts: &Attempts,
        memory: &mut WorkMemory,
    ) -> Self {
        let mut keeping = Self::default();
        // PodGC removes the pods of a deleted Node whatever they tolerate.
        if info.is_deleted() {
            return keeping;
        }
        let NodeInfo { node, timer, .. } = info;
        let is_tainted = node.checkpoint().is_some_and(|checkpoint| checkpoint.was_tainted);
        let may_taint = info.is_enforced() && !node.has_foreign_taint();
        let is_due = !matches!(verdict, None | Some(Verdict::NotDue(_)));
        let may_still_run = info.proof().is_none() && !verdict.is_some_and(Verdict::is_dead);

        for pod in info.each_pod().filter(|it| it.can_be_evicted() && it.deletion == Deletion::None) {
            let must_stay = if is_kept(info, pod, treatment(info, pod)) {
                is_tainted || may_taint && (is_due || is_eviction_near(info, pod))
            } else {
                is_tainted && may_still_run && moves_only_on_proof(info, pod)
            };
            if !must_stay {
                continue;
            }
            let (target, tolerations) = (Target::new(&pod.name, &pod.uid), pod.tolerations_without_limit());
            keeping.steps.push(Step::CancelEviction { pod: target, version: pod.version, tolerations });
            let is_over = attempts.has_done_to(StepKind::CancelEviction, &pod.uid)
                || attempts.found_gone(StepKind::CancelEviction, &pod.uid)
                || cannot_be_kept(pod, attempts);
            keeping.delays_taint |= !is_over;
            let (first_seen, stop_waiting_at) =
                (memory.first_seen(pod, timer), memory.stop_waiting_at(timer));
            if !is_over && eviction::is_imminent(info, pod, first_seen, None, stop_waiting_at) {
                memory.kept_pod_faced_eviction_at = Some(timer.now());
            }
        }
        // If that eviction was queued before our edit, the verdict must see the pod turn Terminating.
        let may_be_queued = |at| timer.is_before(at + eviction::HORIZON);
        keeping.delays_taint |= memory.kept_pod_faced_eviction_at.is_some_and(may_be_queued);
        keeping
    }
}

fn is_eviction_near(info: &NodeInfo, pod: &Pod) -> bool {
    let Some(toleration) = pod.unreachable_toleration else { return false };
    let counted_from = info.cached.eviction_timer.map_or(info.cached.readiness_since, |it| it.earliest);
    !info.node.is_ready()
        && info.streak().is_none()
        && info.timer.has_reached(counted_from + toleration - AHEAD_OF_EVICTION)
}

fn moves_only_on_proof(info: &NodeInfo, pod: &Pod) -> bool {
    let has_volume_at_risk =
        || info.policy.is_none_or(Policy::checks_storage) && !writers::risks_of(info, pod).is_empty();
    (needs_proof_by_policy(info, pod) || has_volume_at_risk()) && writers::leaves(info, pod, false)
}
