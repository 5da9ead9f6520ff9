//! What a record says once its recovery has ended.

use super::fates;
use crate::api::{Mode, Phase, PodFate, Reason, RecordStatus, VolumeFate};
use crate::plan::History;
use crate::report::some_of;

pub fn history(status: &RecordStatus) -> History {
    // The first release did not record the taint, but reached these only with it.
    let implies_taint =
        |reason| matches!(reason, Reason::Cleared | Reason::DetachingVolumes | Reason::DetachFailing);
    History {
        was_tainted: status.tainted_at.is_some()
            || status.timeline.iter().any(|step| implies_taint(step.reason)),
        was_cleared: status.phase == Phase::OutOfService,
        was_releasing: status.phase == Phase::Releasing,
    }
}

/// Corrects what was last said of the pods and volumes, which the planner reports no more.
pub fn settle(status: &mut RecordStatus) {
    if status.phase == Phase::Retired {
        status.message = "The node was cleared, and its Node has been deleted.".to_owned();
        for pod in status.pods.iter_mut().filter(|pod| is_awaited(pod.fate)) {
            *pod = fates::gone(std::mem::take(pod));
        }
        for volume in status.volumes.iter_mut().filter(|volume| volume.fate == VolumeFate::Detaching) {
            (volume.fate, volume.message) = (VolumeFate::Detached, String::new());
        }
    } else if status.mode == Mode::Observe {
        status.message = format!("{} {}", what_enforce_would_have_done(status), status.message);
    }
}

/// The list is made once, because a person or Kubernetes may remove these pods later.
pub fn note_what_enforce_would_delete(status: &mut RecordStatus) {
    if status.reason == Reason::ObserveMode && status.would_delete.is_empty() {
        let pods = status.pods.iter().filter(|pod| is_awaited(pod.fate));
        status.would_delete = pods.take(fates::MAX_LISTED).map(|pod| pod.name.clone()).collect();
    }
}

fn is_awaited(fate: PodFate) -> bool {
    matches!(fate, PodFate::Pending | PodFate::AwaitingEviction | PodFate::LeftToCollector)
}

pub fn what_enforce_would_have_done(status: &RecordStatus) -> String {
    let Some(due) = status.timeline.iter().find(|step| step.reason == Reason::ObserveMode) else {
        return "The policy was in Observe mode. Enforce would have held the node too.".to_owned();
    };
    let pods = Vec::from_iter(status.would_delete.iter().map(String::as_str));
    let deletes = match pods.len() {
        0 if status.stranded.is_none() => "pods that this record does not list".to_owned(),
        0 => "no pod".to_owned(),
        fates::MAX_LISTED => format!("at least {} pods", fates::MAX_LISTED),
        _ => some_of(&pods, str::to_owned),
    };
    format!(
        "The policy was in Observe mode. Enforce would have begun to recover the node at {}, and clearing it \
         would have deleted {deletes}.",
        due.time.0.strftime("%FT%TZ")
    )
}
