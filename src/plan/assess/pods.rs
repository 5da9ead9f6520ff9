//! Which of a dead node's pods are deleted?
//!
//! [`treatment`] decides. A pod that the policy selects is force-deleted if its owner is in
//! `forceDeleteOwners`, and otherwise deleted if `others` is Delete. [`Skip`] lists the exceptions.
//! When in doubt we delete: a pod that cannot move waits either way, and one that could would stay down.
//!
//! `recovery/work/arrivals.rs` adds the rule for pods that reach the node after clearing began, and
//! `recovery/work/pods.rs` times each delete.

use std::borrow::Cow;

use super::NodeInfo;
use crate::{
    api::{Others, PodFate, PodsSpec, Selector},
    model::{Pod, Tolerance, Volume},
};

pub fn treatment(info: &NodeInfo, pod: &Pod) -> Treatment {
    let owning_pod = pod.owner.as_ref().filter(|owner| owner.is("Pod") && !pod.excluded);
    let Some(owner) = owning_pod else { return own_treatment(info, pod) };
    match info.pods.and_then(|pods| pods.get(&owner.uid)).map(|owner| own_treatment(info, owner)) {
        Some(Treatment::Skip(skip)) => Treatment::Skip(Skip::WithOwner(skip.fate())),
        Some(Treatment::Delete) if holds_attached_volume(info, pod) => Treatment::MarkAndForceDelete,
        Some(shared) => shared,
        // Its owner has been deleted from this node, so it is only waiting for the garbage collector.
        None if info.node.checkpoint().is_some_and(|it| it.has_pod(&owner.uid)) => Treatment::ForceDelete,
        None => own_treatment(info, pod),
    }
}

fn own_treatment(info: &NodeInfo, pod: &Pod) -> Treatment {
    let rules = info.policy.map(|policy| &policy.spec.pods).filter(|rules| is_selected(info, rules, pod));
    Treatment::Skip(match (&pod.owner, rules) {
        _ if pod.mirror => Skip::Mirror,
        (None, _) => Skip::NoController,
        (Some(owner), _) if owner.is("DaemonSet") => Skip::DaemonSet,
        _ if pod.out_of_service == Tolerance::ByName => Skip::ToleratesByName,
        _ if info.alone_has_any(&pod.required_labels) => Skip::PinnedByAffinity,
        _ if lasting_volumes(info, pod).any(|volume| info.alone_has_any(&volume.required_labels)) => {
            Skip::PinnedByVolume
        }
        _ if could_leave_its_data(info, pod) => Skip::PinnedByDataAlone,
        _ if pod.excluded => Skip::Excluded,
        (Some(owner), Some(rules)) if rules.force_delete_owners.iter().any(|named| owner.is(named)) => {
            return Treatment::ForceDelete;
        }
        _ if pod.finished => Skip::Finished,
        (_, Some(rules)) if rules.others == Others::Leave => Skip::LeftByPolicy,
        (_, Some(_)) if holds_attached_volume(info, pod) => return Treatment::MarkAndForceDelete,
        (_, Some(_)) => return Treatment::Delete,
        (_, None) => Skip::NotSelected,
    })
}

/// Whether the pod has data on this node, and nothing that keeps its replacement here.
pub fn could_leave_its_data(info: &NodeInfo, pod: &Pod) -> bool {
    let mut demands =
        lasting_volumes(info, pod).map(|volume| &volume.required_labels).chain([&pod.required_labels]);
    lasting_volumes(info, pod).any(|volume| volume.is_local)
        && !demands.any(|labels| info.alone_has_any(labels))
}

fn holds_attached_volume(info: &NodeInfo, pod: &Pod) -> bool {
    let attached = || info.cache.attachments_on(&info.node.name).filter_map(|it| it.volume.as_ref());
    !pod.inline_volumes.is_empty()
        || lasting_volumes(info, pod).any(|volume| attached().any(|name| *name == volume.name))
}

fn lasting_volumes<'a>(info: &NodeInfo<'a>, pod: &Pod) -> impl Iterator<Item = &'a Volume> {
    pod.lasting_claims().filter_map(|claim| info.cache.volumes.get(claim))
}

fn is_selected(info: &NodeInfo, rules: &PodsSpec, pod: &Pod) -> bool {
    let in_namespace = match info.cache.namespaces.get(pod.namespace()) {
        Some(labels) => labels.satisfy(&rules.namespace_selector),
        None => rules.namespace_selector == Selector::default(),
    };
    in_namespace && pod.labels.satisfy(&rules.selector)
}

/// A pod on the node that must never be deleted on a timer alone.
pub fn requiring_proof<'a>(info: &NodeInfo<'a>) -> Option<&'a Pod> {
    let selector = info.policy?.spec.pods.require_proof.as_ref()?;
    info.each_pod().find(|pod| !pod.finished && pod.labels.satisfy(selector))
}

/// Whether the pod has data or an identity that its replacement takes over. Only such pods are followed
/// until they serve again.
pub fn is_stateful(pod: &Pod, treatment: Treatment) -> bool {
    let has_state = pod.is_owned_by("StatefulSet") || pod.lasting_claims().next().is_some() && !pod.finished;
    let is_part_of_another = pod.mirror || pod.is_owned_by("DaemonSet") || pod.is_owned_by("Pod");
    !is_part_of_another && (has_state || treatment == Treatment::ForceDelete)
}

/// What would go wrong if a NoExecute taint had Kubernetes evict this pod.
pub fn harm_of_eviction(info: &NodeInfo, pod: &Pod) -> Option<&'static str> {
    match treatment(info, pod) {
        _ if pod.tolerates_no_execute || pod.finished => None,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    /// Delete it with no grace period, so that its controller can reuse its name at once.
    ForceDelete,
    /// As `Delete`, but with no grace period. It holds an attached volume, and PodGC would force it later anyway.
    MarkAndForceDelete,
    /// Delete it as an eviction would. It stays Terminating until PodGC removes it.
    Delete,
    Skip(Skip),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Skip {
    Mirror,
    NoController,
    DaemonSet,
    ToleratesByName,
    PinnedByAffinity,
    PinnedByVolume,
    /// Its data is on this node, but nothing tells the scheduler so.
    PinnedByDataAlone,
    Excluded,
    /// Its owner is a pod that stays, with this fate.
    WithOwner(PodFate),
    Finished,
    NotSelected,
    LeftByPolicy,
}

impl Treatment {
    pub fn deletes(self) -> bool {
        !matches!(self, Self::Skip(_))
    }

    pub fn is_forced(self) -> bool {
        matches!(self, Self::ForceDelete | Self::MarkAndForceDelete)
    }

    /// Whether we would delete it now, or could after an edit to the policy.
    pub fn may_be_deleted(self) -> bool {
        self.deletes() || matches!(self, Self::Skip(Skip::NotSelected | Skip::LeftByPolicy | Skip::Excluded))
    }
}

impl Skip {
    pub fn fate(self) -> PodFate {
        match self {
            Self::PinnedByAffinity | Self::PinnedByVolume | Self::PinnedByDataAlone => PodFate::Pinned,
            Self::WithOwner(fate) => fate,
            _ => PodFate::Skipped,
        }
    }

    pub fn note(self, pod: &Pod) -> Cow<'static, str> {
        let why = match self {
            Self::Mirror => "It is a static pod.",
            Self::NoController => "It has no controller to replace it.",
            Self::DaemonSet => "It belongs to a DaemonSet.",
            Self::ToleratesByName => "It tolerates the out-of-service taint by name.",
            Self::PinnedByAffinity => "Its affinity names this node alone.",
            Self::PinnedByVolume => "One of its volumes is on this node alone.",
            Self::PinnedByDataAlone => "Its data is in a hostPath or local volume on this node.",
            Self::Excluded => "It is excluded by the label or annotation noderecovery.dev/exclude.",
            Self::WithOwner(_) => "It stays with the pod that owns it.",
            Self::Finished => "It has finished.",
            Self::NotSelected => "The policy's selectors leave it out.",
            Self::LeftByPolicy => "Its owner is not in forceDeleteOwners, and pods.others is Leave.",
        };
        let later = match self {
            _ if pod.unreachable_toleration.is_none() => return why.into(),
            Self::PinnedByDataAlone => {
                "Once its unreachable toleration runs out, Kubernetes restarts it on another node, without \
                 that data. To prevent that, give the PersistentVolume a nodeAffinity for this node."
            }
            Self::Excluded => {
                "Kubernetes still removes it, unless it tolerates node.kubernetes.io/unreachable without limit."
            }
            _ => "Kubernetes still removes it once its unreachable toleration runs out.",
        };
        format!("{why} {later}").into()
    }
}
