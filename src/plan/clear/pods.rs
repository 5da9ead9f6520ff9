//! How far each pod of a dead node has got, and its next step.

use std::{borrow::Cow, collections::BTreeSet};

use super::Work;
use crate::{
    api::{PodFate, Reason},
    model::{Deletion, Effect, Pod, Tolerance, Uid},
    plan::{
        PodReport, Step, Target, action::Kind, attempts::Attempts, case::Case, episode::Episode,
        pulse::has_lived_since, triage::Treatment,
    },
};

/// The pod is deleted without its condition after this many errors.
const MAX_MARK_ERRORS: usize = 2;

type Fate = (PodFate, Cow<'static, str>);

impl<'a> Case<'a> {
    /// Returns the pods that are on their way out.
    pub(super) fn survey_pods(&self, work: &mut Work, episode: &mut Episode) -> BTreeSet<&'a Uid> {
        let checkpoint = self.node.checkpoint();
        // After a relapse the pods that are there now are judged afresh, whenever they came.
        let arrivals_close = checkpoint
            .filter(|checkpoint| checkpoint.evidence.is_some() && !has_lived_since(checkpoint, self.pulse));
        let mut leaving = BTreeSet::new();
        for pod in self.each_pod() {
            let treatment = self.treatment(pod);
            let late =
                treatment.deletes() && arrivals_close.is_some_and(|checkpoint| !checkpoint.has_pod(&pod.uid));
            let (fate, note) = match treatment {
                _ if late => (PodFate::LateArrival, late_arrival_note(pod).into()),
                // The pod collector marks a deleted pod Failed, after which it looks like one to skip.
                Treatment::Skip(skip) => match departure(&pod.uid, &episode.attempts) {
                    PodFate::Gone => (skip.fate(), skip.note(pod)),
                    deleted => (deleted, unmarked_note(&pod.uid, episode)),
                },
                Treatment::ForceDelete => self.force_delete(pod, work, episode),
                Treatment::Delete => delete(pod, work, episode),
            };
            leaving.extend((treatment.deletes() && !late).then_some(&pod.uid));
            work.details.pods.push(PodReport { name: pod.name.clone(), uid: pod.uid.clone(), fate, note });
        }

        let checkpointed = checkpoint.iter().flat_map(|checkpoint| &checkpoint.pods);
        let gone = checkpointed.filter(|pod| self.pods.is_some_and(|pods| !pods.contains_key(&pod.uid)));
        work.details.pods.extend(gone.map(|pod| PodReport {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            fate: departure(&pod.uid, &episode.attempts),
            note: unmarked_note(&pod.uid, episode),
        }));
        leaving
    }

    fn force_delete(&self, pod: &Pod, work: &mut Work, episode: &mut Episode) -> Fate {
        // It is being deleted already, so nothing will show when eviction's own delete is through.
        let threatened = self.eviction_threatens(pod, episode);
        if pod.deletion != Deletion::None && !pod.being_evicted && threatened {
            episode.left_to_collector.insert(pod.uid.clone());
        }
        let attempts = &episode.attempts;
        let step = Step::ForceDelete(Target::new(&pod.name, &pod.uid), pod.rank, pod.version);
        let sent = attempts.has_done_to(Kind::ForceDelete, &pod.uid)
            || attempts.found_gone(Kind::ForceDelete, &pod.uid);
        let must_stay = threatened && episode.left_to_collector.contains(&pod.uid);
        match pod.deletion {
            Deletion::Forced if !pod.finalizers.is_empty() => {
                return self.free_from_finalizers(pod, must_stay, work);
            }
            _ if sent || pod.deletion == Deletion::Forced => {
                work.waits.push(Reason::DeletingPods);
                work.unconfirmed |= !pod.finalizers.is_empty();
                return (departure(&pod.uid, attempts), "".into());
            }
            Deletion::None if threatened => {
                work.waits.push(Reason::AwaitingEviction);
                return (PodFate::AwaitingEviction, "Kubernetes is about to evict it.".into());
            }
            _ if self.collector_is_after(pod) || episode.left_to_collector.contains(&pod.uid) => {
                work.waits.push(Reason::AwaitingCollector);
                let note =
                    "Kubernetes may be deleting it by name already, so it is left to the pod collector.";
                return (PodFate::LeftToCollector, note.into());
            }
            Deletion::None => work.after_taint.push(step),
            _ => work.before_taint.push(step),
        }
        work.waits.push(Reason::DeletingPods);
        pending(attempts.error_on(Kind::ForceDelete, &pod.uid), "To be force-deleted, in order of priority.")
    }

    /// It needs a tainted node that is not Ready, or a deleted one, and marks a pod Failed as it
    /// begins. A taint that someone has just taken off may have set it going.
    fn collector_is_after(&self, pod: &Pod) -> bool {
        match pod.deletion {
            Deletion::None => pod.finished && self.tracked.deleted,
            _ => pod.finished || self.node.has_our_taint(Effect::NoSchedule) && !self.node.is_ready(),
        }
    }

    fn free_from_finalizers(&self, pod: &Pod, must_stay: bool, work: &mut Work) -> Fate {
        let kept = pod.finalizers_kept(self.policy);
        let frees_some = kept.len() < pod.finalizers.len();
        if frees_some && must_stay {
            work.waits.push(Reason::AwaitingEviction);
        } else if frees_some {
            // The collector goes for a kept pod too, by name, so this is best done before the taint.
            work.before_taint.push(Step::KeepOnlyFinalizers {
                pod: Target::new(&pod.name, &pod.uid),
                version: pod.version,
                finalizers: kept,
            });
        }
        work.waits.push(Reason::FinalizerBlocks);
        let note = format!("Force-deleted, but kept by {}.", pod.finalizers.join(", "));
        (PodFate::KeptByFinalizer, note.into())
    }
}

/// The condition comes first, so that a Job can tell this from a failure of its own.
fn delete(pod: &Pod, work: &mut Work, episode: &mut Episode) -> Fate {
    let attempts = &episode.attempts;
    let gone = [Kind::MarkDisrupted, Kind::Delete].iter().any(|kind| attempts.found_gone(*kind, &pod.uid));
    if gone || pod.deletion != Deletion::None || attempts.has_done_to(Kind::Delete, &pod.uid) {
        return (PodFate::Deleted, unmarked_note(&pod.uid, episode));
    }
    let target = Target::new(&pod.name, &pod.uid);
    let mark = Step::MarkDisrupted(target.clone(), pod.rank);
    if let Some(error) = attempts.error_on(Kind::MarkDisrupted, &pod.uid)
        && attempts.errors(&mark) >= MAX_MARK_ERRORS
        && !pod.disrupted
    {
        episode.unmarked.insert(pod.uid.clone(), error.to_owned());
    }
    let is_marked = pod.disrupted || attempts.has_done_to(Kind::MarkDisrupted, &pod.uid);
    let step = if is_marked || episode.unmarked.contains_key(&pod.uid) {
        Step::Delete(target, pod.rank)
    } else {
        mark
    };
    let error = attempts.error_on(step.kind(), &pod.uid);
    work.after_taint.push(step);
    work.waits.push(Reason::DeletingPods);
    pending(error, "To be deleted.")
}

fn unmarked_note(pod: &Uid, episode: &Episode) -> Cow<'static, str> {
    let note = |error| format!("It could not be given the DisruptionTarget condition first: {error}").into();
    episode.unmarked.get(pod).map_or("".into(), note)
}

fn pending(error: Option<&str>, intent: &'static str) -> Fate {
    match error {
        Some(error) => (PodFate::DeleteFailed, error.to_owned().into()),
        None => (PodFate::Pending, intent.into()),
    }
}

fn departure(pod: &Uid, attempts: &Attempts) -> PodFate {
    if attempts.has_done_to(Kind::ForceDelete, pod) {
        PodFate::ForceDeleted
    } else if attempts.has_done_to(Kind::Delete, pod) {
        PodFate::Deleted
    } else {
        PodFate::Gone
    }
}

fn late_arrival_note(pod: &Pod) -> &'static str {
    match pod.out_of_service {
        Tolerance::Blanket => {
            "It landed on the dead node after clearing began, because its toleration with no key \
             (operator: Exists) tolerates every taint. Deleting it would only repeat that: narrow the toleration."
        }
        _ => "It was not among the node's pods when clearing began, so it is left to Kubernetes.",
    }
}
