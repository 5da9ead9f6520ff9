//! What is left to do on a node: how far each of its pods and attachments has got, and its next step.

mod keeping;
mod pods;
mod volumes;

use std::borrow::Cow;

use self::keeping::Keeping;
use super::memory::WorkMemory;
use super::{Recovery, Remaining, Verdict};
use crate::api::{PodFate, VolumeFate, Warning, WarningReason};
use crate::model::{Effect, Moment, Name, Pod, Uid};
use crate::plan::assess::kept::harm_of_eviction;
use crate::plan::assess::stranded;
use crate::plan::{Attempts, NodeInfo, Step};

#[derive(Default)]
pub struct Work {
    /// The steps that the taint waits for, if it is not on yet.
    pub before_taint: Vec<Step>,
    pub after_taint: Vec<Step>,
    pub keeping: Keeping,
    /// A pod that we have force-deleted may yet turn out to be kept by a finalizer.
    has_unconfirmed_delete: bool,
    /// One entry for each pod or attachment that is not done with.
    remaining: Vec<Remaining>,
    /// `None` while the node's pods are not listed.
    pub details: Option<Details>,
    pub warnings: Vec<Warning>,
    /// What to remember for the next plan.
    pub memory: WorkMemory,
}

#[derive(Clone, Debug, Default)]
pub struct Details {
    pub pods: Vec<PodReport>,
    pub volumes: Vec<VolumeReport>,
}

#[derive(Clone, Debug)]
pub struct PodReport {
    pub name: Name,
    pub uid: Uid,
    pub fate: PodFate,
    pub note: Cow<'static, str>,
}

#[derive(Clone, Debug)]
pub struct VolumeReport {
    pub name: Name,
    pub fate: VolumeFate,
    pub note: Cow<'static, str>,
}

impl Work {
    pub fn on_failed_node(info: &NodeInfo, recovery: &Recovery, verdict: &Verdict) -> Self {
        let since = |earlier: Option<Moment>, holds: bool| holds.then(|| earlier.unwrap_or(info.timer.now()));
        let mut memory = recovery.work.clone();
        memory.no_execute_since = since(memory.no_execute_since, info.node.has_our_taint(Effect::NoExecute));
        memory.dead_since = since(
            memory.dead_since,
            verdict.is_dead() && (info.pods.is_some() || memory.dead_since.is_some()),
        );

        // The pods of a healthy node that a person wants fenced still serve, until it is switched off.
        let still_serves = info.node.is_ready() && info.outage.is_none() && !recovery.is_powering_off;
        if memory.stranded.is_none() && !matches!(verdict, Verdict::NotDue(_)) && !still_serves {
            memory.stranded = stranded::pods(info);
        }

        let mut work = Self::survey(info, &recovery.attempts, memory);
        work.keeping = Keeping::of(info, Some(verdict), &recovery.attempts, &mut work.memory);
        if info.pods.is_some() {
            let has_deletes_left = !work.before_taint.is_empty()
                || work.awaits_eviction()
                || work.remaining.contains(&Remaining::PodDeletion);
            work.memory.deletes_done_at = since(work.memory.deletes_done_at, !has_deletes_left);
            work.memory.nothing_stranded = work.remaining.is_empty();
            work.memory.is_cleared = work.remaining.is_empty();
            work.withhold_no_execute_if_harmful(info);
        }
        work.memory.is_cleared &= info.volumes_can_detach();
        work
    }

    /// Nothing is deleted on a node that is alive, so this is mostly for the report. If the node fails
    /// again, it is judged afresh.
    pub fn on_returned_node(info: &NodeInfo, recovery: &Recovery) -> Self {
        let WorkMemory { left_to_pod_gc, unmarked, first_seen, no_execute_since, .. } = recovery.work.clone();
        let memory =
            WorkMemory { left_to_pod_gc, unmarked, first_seen, no_execute_since, ..WorkMemory::default() };
        let Self { mut details, memory, .. } = Self::survey(info, &recovery.attempts, memory);
        for pod in details.iter_mut().flat_map(|details| &mut details.pods) {
            if matches!(pod.fate, PodFate::Pending | PodFate::AwaitingEviction | PodFate::DeleteFailed) {
                (pod.fate, pod.note) = (PodFate::Skipped, "Its node is alive.".into());
            }
        }
        let mut work = Self { details, memory, ..Self::default() };
        work.keeping = Keeping::of(info, None, &recovery.attempts, &mut work.memory);
        work.withhold_no_execute_if_harmful(info);
        work
    }

    fn survey(info: &NodeInfo, attempts: &Attempts, memory: WorkMemory) -> Self {
        let mut work = Self { memory, ..Self::default() };
        if info.pods.is_some() {
            let seen = |pod: &Pod| (pod.uid.clone(), work.memory.first_seen(pod, info.timer));
            work.memory.first_seen = info.each_pod().map(seen).collect();
            let pods = pods::add_to(&mut work, info, attempts);
            work.details = Some(Details { pods, volumes: volumes::add_to(&mut work, info, attempts) });
        }
        work
    }

    fn withhold_no_execute_if_harmful(&mut self, info: &NodeInfo) {
        let is_wanted = info.policy.is_some_and(|it| it.spec.taint.add_no_execute)
            && info.node.has_our_taint(Effect::NoSchedule);
        if !is_wanted && !info.node.has_our_taint(Effect::NoExecute) {
            self.memory.bars_no_execute = None;
            return;
        }
        let mut pods = info.each_pod();
        self.memory.bars_no_execute =
            pods.find_map(|pod| Some((pod.name.clone(), harm_of_eviction(info, pod)?)));
        // Until our deletes are done, the pod may be one that is about to go.
        if self.remaining.is_empty()
            && let Some((pod, harm)) = &self.memory.bars_no_execute
        {
            let message = format!("The NoExecute taint is left off, because it would evict {pod}. {harm}");
            self.warnings.push(Warning { reason: WarningReason::NoExecuteWithheld, message });
        }
    }

    /// Whether some pod must be dealt with before the taint goes on.
    pub fn must_precede_taint(&self) -> bool {
        self.has_unconfirmed_delete || !self.before_taint.is_empty() || self.awaits_eviction()
    }

    pub fn awaits_eviction(&self) -> bool {
        self.remaining.contains(&Remaining::Eviction)
    }

    pub fn most_pressing(&self) -> Option<Remaining> {
        self.remaining.iter().min().copied()
    }

    pub fn amount_left(&self) -> Option<usize> {
        self.details.is_some().then_some(self.remaining.len())
    }
}
