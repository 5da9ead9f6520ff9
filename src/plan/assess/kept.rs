//! Which of the pods that we skip must stay on the node?
//!
//! Kubernetes evicts a pod once its toleration of an unreachable node runs out. By itself that moves
//! nothing, because the pod stays Terminating. But under our taint PodGC removes it, and its volumes are
//! detached. So we *keep* a stateful pod that we skip, by taking the time limit off its tolerations.

use std::borrow::Cow;

use super::NodeInfo;
use super::pods::{
    Skip, Treatment, could_leave_its_data, has_fixed_identity, has_local_data, is_held_exclusively,
    lasting_volumes, treatment,
};
use crate::model::{Deletion, Pod, Tolerance};

pub fn is_kept(info: &NodeInfo, pod: &Pod, treatment: Treatment) -> bool {
    let Treatment::Skip(skip) = treatment else { return false };
    if matches!(skip, Skip::Mirror | Skip::DaemonSet) || pod.finished || pod.deletion != Deletion::None {
        false
    } else if has_fixed_identity(info, pod) {
        true
    } else if skip == Skip::LeftByPolicy {
        false
    } else if pod.is_interchangeable() {
        // The pod's replacement starts on the eviction, with or without our taint. Only a volume would follow
        // because of us.
        !pod.inline_volumes.is_empty() || lasting_volumes(info, pod).any(|it| is_held_exclusively(info, it))
    } else {
        pod.lasting_claims().next().is_some()
            || !pod.written_inline_volumes.is_empty()
            || has_local_data(info, pod)
    }
}

/// Why the pod is skipped, and what becomes of it.
pub fn note(pod: &Pod, skip: Skip, is_kept: bool) -> Cow<'static, str> {
    let why = skip.meaning();
    if is_kept {
        let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
        let stays = "It stays on the node: the operator removes the tolerationSeconds of its unreachable and \
                     not-ready tolerations.";
        format!("{why} {stays} To let it go, once the node is off: kubectl delete pod -n {namespace} {name}")
            .into()
    } else if pod.finished {
        why.into()
    } else if pod.deletion != Deletion::None {
        format!("{why} It is being deleted already, which cannot be undone.").into()
    } else if pod.unreachable_toleration.is_some() {
        format!("{why} Kubernetes still removes it once its unreachable toleration runs out.").into()
    } else {
        why.into()
    }
}

/// What would go wrong if a NoExecute taint had Kubernetes evict this pod.
pub fn harm_of_eviction(info: &NodeInfo, pod: &Pod) -> Option<&'static str> {
    match treatment(info, pod) {
        _ if pod.tolerates_no_execute || pod.finished => None,
        treatment if is_kept(info, pod, treatment) => {
            Some("It is a stateful pod that must stay on its node.")
        }
        Treatment::Skip(Skip::Mirror | Skip::NoController | Skip::DaemonSet) => None,
        _ if could_leave_its_data(info, pod) => Some("It would restart on another node, without its data."),
        _ if pod.excluded && pod.unreachable_toleration.is_none() => {
            Some("It is excluded, and meant to stay.")
        }
        _ if pod.out_of_service == Tolerance::Blanket => Some(
            "It tolerates NoSchedule but not NoExecute, so its replacements could be evicted in an endless loop.",
        ),
        _ if pod.bypassed_scheduler => {
            Some("It was created with nodeName set, so its replacements would be evicted in an endless loop.")
        }
        _ => None,
    }
}
