//! How far each pod of a dead node has got, and its next step.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Remaining, Work, WorkMemory};
use crate::api::{Evidence, PodFate, keys};
use crate::model::{Deletion, Effect, Pod, Uid};
use crate::plan::assess::pods::treatment;
use crate::plan::assess::{eviction, kept};
use crate::plan::{Attempts, NodeInfo, PodReport, Skip, Step, StepKind, Target, Treatment};

/// A pod is deleted without its DisruptionTarget condition after this many errors.
const MAX_MARK_ERRORS: usize = 2;

const BLOCKED_A_VOLUME: &str = "It could not move, and it held the volume of a pod that could.";

/// A pod's fate, and the note that explains it.
type Fate = (PodFate, Cow<'static, str>);

/// Adds each pod's next step to the work, and returns the pods' reports.
pub fn add_to(work: &mut Work, info: &NodeInfo, attempts: &Attempts) -> Vec<PodReport> {
    let mut reports = Vec::new();
    work.memory.arrivals.forget_gone_unless_deleted(info);
    for pod in info.each_pod() {
        let treatment = treatment(info, pod);
        if treatment.deletes() {
            work.memory.arrivals.note(info, pod);
        }
        let (fate, note) = match (treatment, work.memory.arrivals.reason_to_leave(info, pod)) {
            // PodGC marks a deleted pod Failed, after which it looks like one to skip.
            (Treatment::Skip(skip), _) => match how_it_left(&pod.uid, attempts) {
                PodFate::Gone => (skip.fate(), skip_note(info, pod, skip, attempts)),
                deleted => (deleted, unmarked_note(&pod.uid, &work.memory)),
            },
            (_, Some(reason)) => (PodFate::LateArrival, reason.into()),
            _ if may_have_a_live_kubelet(info) => {
                work.remaining.push(Remaining::PodGc);
                let note =
                    "Its Node was deleted before it fell silent, so it is left to the pod garbage collector.";
                (PodFate::LeftToCollector, note.into())
            }
            (Treatment::Delete, _) => add_delete(work, pod, attempts),
            (forced, _) => add_force_delete(work, info, pod, forced, attempts),
        };
        reports.push(PodReport { name: pod.name.clone(), uid: pod.uid.clone(), fate, note });
    }

    let recorded = || info.node.checkpoint().into_iter().flat_map(|checkpoint| &checkpoint.pods);
    let blockers = Vec::from_iter(recorded().filter(|pod| pod.blocks_volume).map(|pod| &pod.uid));
    let known = recorded().map(|pod| (&pod.uid, &pod.name)).chain(work.memory.arrivals.all());
    for (uid, name) in
        BTreeMap::from_iter(known.filter(|(uid, _)| info.pods.is_some_and(|pods| !pods.contains_key(*uid))))
    {
        let note =
            if blockers.contains(&uid) { BLOCKED_A_VOLUME.into() } else { unmarked_note(uid, &work.memory) };
        let fate = how_it_left(uid, attempts);
        reports.push(PodReport { name: name.clone(), uid: uid.clone(), fate, note });
    }
    reports
}

fn skip_note(info: &NodeInfo, pod: &Pod, skip: Skip, attempts: &Attempts) -> Cow<'static, str> {
    let is_kept = kept::is_kept(info, pod, Treatment::Skip(skip));
    match attempts.error_on(StepKind::CancelEviction, &pod.uid) {
        Some(error) => {
            format!("{} Its eviction could not be cancelled: {error}", kept::note(pod, skip, false)).into()
        }
        None => kept::note(pod, skip, is_kept && !info.is_deleted()),
    }
}

/// Deleting a Node silences even a healthy kubelet. If nothing else says that the node is off, we free
/// only the volumes that no pod uses.
fn may_have_a_live_kubelet(info: &NodeInfo) -> bool {
    info.cached.deleted.is_some_and(|deleted| !deleted.was_silent)
        && info.proof().is_none_or(|proof| proof == Evidence::NodeDeleted)
}

fn add_force_delete(
    work: &mut Work,
    info: &NodeInfo,
    pod: &Pod,
    how: Treatment,
    attempts: &Attempts,
) -> Fate {
    let memory = &mut work.memory;
    let (first_seen, stop_waiting_at) =
        (memory.first_seen(pod, info.timer), memory.stop_waiting_at(info.timer));
    let faces_eviction =
        eviction::is_imminent(info, pod, first_seen, memory.no_execute_since, stop_waiting_at);
    // Eviction deletes by name, and on a pod that is Terminating already we cannot see when it has
    // done so. If we freed the name first, eviction could delete the replacement.
    if faces_eviction && pod.deletion != Deletion::None && !pod.being_evicted {
        memory.left_to_pod_gc.insert(pod.uid.clone());
    }
    let is_left_to_pod_gc = memory.left_to_pod_gc.contains(&pod.uid);
    let was_sent = attempts.has_done_to(StepKind::ForceDelete, &pod.uid)
        || attempts.found_gone(StepKind::ForceDelete, &pod.uid);
    let (remaining, fate) = match pod.deletion {
        Deletion::Forced if !pod.finalizers.is_empty() => {
            add_finalizer_removal(work, info, pod, faces_eviction && is_left_to_pod_gc);
            let note = format!("Force-deleted, but kept by {}.", pod.finalizers.join(", "));
            // The Job controller lets go once PodGC has marked the pod Failed, so no person is needed.
            let remaining =
                if pod.finalizers == [keys::JOB_FINALIZER] { Remaining::PodGc } else { Remaining::Finalizer };
            (remaining, (PodFate::KeptByFinalizer, note.into()))
        }
        _ if was_sent || pod.deletion == Deletion::Forced => {
            work.has_unconfirmed_delete |= !pod.finalizers.is_empty();
            (Remaining::PodDeletion, (how_it_left(&pod.uid, attempts), "".into()))
        }
        Deletion::None if faces_eviction => {
            (Remaining::Eviction, (PodFate::AwaitingEviction, "Kubernetes is about to evict it.".into()))
        }
        _ if is_left_to_pod_gc || pod_gc_may_have_begun(info, pod) => {
            let note =
                "Kubernetes may be deleting it by name already, so it is left to the pod garbage collector.";
            (Remaining::PodGc, (PodFate::LeftToCollector, note.into()))
        }
        deletion => {
            let wants_mark = how != Treatment::ForceDelete && deletion == Deletion::None;
            let mark = wants_mark.then(|| marking(memory, pod, attempts)).flatten();
            let step =
                mark.unwrap_or(Step::ForceDelete(Target::new(&pod.name, &pod.uid), pod.rank, pod.version));
            let error = attempts.error_on(step.kind(), &pod.uid);
            if deletion == Deletion::None {
                work.after_taint.push(step)
            } else {
                work.before_taint.push(step)
            }
            (Remaining::PodDeletion, pending(error, "To be force-deleted, in order of priority."))
        }
    };
    work.remaining.push(remaining);
    fate
}

/// PodGC deletes the pods of a deleted Node, and the Terminating pods of a tainted node that is not
/// Ready. It marks a pod Failed as it begins, which shows even if someone has since removed the taint.
fn pod_gc_may_have_begun(info: &NodeInfo, pod: &Pod) -> bool {
    match pod.deletion {
        Deletion::None => pod.finished && info.is_deleted(),
        _ => pod.finished || info.node.has_our_taint(Effect::NoSchedule) && !info.node.is_ready(),
    }
}

/// `must_stay` says that an eviction is on its way, which would hit the replacement if the pod went now.
fn add_finalizer_removal(work: &mut Work, info: &NodeInfo, pod: &Pod, must_stay: bool) {
    let finalizers = pod.finalizers_kept(info.policy);
    let removes_some = finalizers.len() < pod.finalizers.len();
    if removes_some && must_stay {
        work.remaining.push(Remaining::Eviction);
    } else if removes_some {
        // PodGC deletes such a pod by name too, so this is best done before the taint.
        let (pod, version) = (Target::new(&pod.name, &pod.uid), pod.version);
        work.before_taint.push(Step::KeepOnlyFinalizers { pod, version, finalizers });
    }
}

fn add_delete(work: &mut Work, pod: &Pod, attempts: &Attempts) -> Fate {
    let is_gone =
        [StepKind::MarkDisrupted, StepKind::Delete].iter().any(|kind| attempts.found_gone(*kind, &pod.uid));
    if is_gone || pod.deletion != Deletion::None || attempts.has_done_to(StepKind::Delete, &pod.uid) {
        return (PodFate::Deleted, unmarked_note(&pod.uid, &work.memory));
    }
    let delete = Step::Delete(Target::new(&pod.name, &pod.uid), pod.rank);
    let step = marking(&mut work.memory, pod, attempts).unwrap_or(delete);
    let error = attempts.error_on(step.kind(), &pod.uid);
    work.after_taint.push(step);
    work.remaining.push(Remaining::PodDeletion);
    pending(error, "To be deleted.")
}

/// The step that gives the pod the DisruptionTarget condition, unless that is done or given up. With the
/// condition, a Job can tell our delete from a failure of its own.
fn marking(memory: &mut WorkMemory, pod: &Pod, attempts: &Attempts) -> Option<Step> {
    let mark = Step::MarkDisrupted(Target::new(&pod.name, &pod.uid), pod.rank);
    if let Some(error) = attempts.error_on(StepKind::MarkDisrupted, &pod.uid)
        && attempts.errors(&mark) >= MAX_MARK_ERRORS
        && !pod.disrupted
    {
        memory.unmarked.insert(pod.uid.clone(), error.to_owned());
    }
    let is_marked = pod.disrupted || attempts.has_done_to(StepKind::MarkDisrupted, &pod.uid);
    (!is_marked && !memory.unmarked.contains_key(&pod.uid)).then_some(mark)
}

fn unmarked_note(pod: &Uid, memory: &WorkMemory) -> Cow<'static, str> {
    let note = |error| format!("It could not be given the DisruptionTarget condition first: {error}").into();
    memory.unmarked.get(pod).map_or("".into(), note)
}

fn pending(error: Option<&str>, intent: &'static str) -> Fate {
    error.map_or((PodFate::Pending, intent.into()), |error| (PodFate::DeleteFailed, error.to_owned().into()))
}

/// A pod's fate is `Gone` unless we deleted it ourselves.
fn how_it_left(pod: &Uid, attempts: &Attempts) -> PodFate {
    if attempts.has_done_to(StepKind::ForceDelete, pod) {
        PodFate::ForceDeleted
    } else if attempts.has_done_to(StepKind::Delete, pod) {
        PodFate::Deleted
    } else {
        PodFate::Gone
    }
}
