//! Which of a dead node's pods are deleted?
//!
//! [`treatment`] decides. A pod that the policy selects is force-deleted if its owner is in
//! `forceDeleteOwners`, and otherwise deleted if `others` is Delete. [`Skip`] lists the exceptions.
//!
//! When in doubt we delete: a pod that cannot move waits either way, and one that could would stay down.
//! That has two limits. A pod that cannot move is deleted too if it holds the volume of one that can.
//! And a pod of an owner that we do not know is deleted only if it holds a volume, or Kubernetes would
//! evict it.
//!
//! `kept.rs` says which skipped pods must stay on the node, `recovery/arrivals.rs` adds the rule for
//! pods that reach the node after clearing began, and `recovery/work/pods.rs` times each delete.

use super::NodeInfo;
use crate::api::{Others, PodFate, PodsSpec, Selector};
use crate::model::{Access, Pod, Tolerance, Volume};

pub fn treatment(info: &NodeInfo, pod: &Pod) -> Treatment {
    match usual_treatment(info, pod) {
        Treatment::Skip(skip) if blocks_a_volume(info, pod, skip) => Treatment::DeleteToFreeVolume,
        usual => usual,
    }
}

/// What the pod gets if its volumes are nobody else's.
fn usual_treatment(info: &NodeInfo, pod: &Pod) -> Treatment {
    let owning_pod = pod.owner.as_ref().filter(|owner| owner.is("Pod") && !pod.excluded);
    let Some(owner) = owning_pod else { return own_treatment(info, pod) };
    match info.pods.and_then(|pods| pods.get(&owner.uid)).map(|owner| own_treatment(info, owner)) {
        Some(Treatment::Skip(skip)) => Treatment::Skip(Skip::WithOwner(skip.fate())),
        Some(Treatment::Delete) if holds_attached_volume(info, pod) => Treatment::MarkAndForceDelete,
        Some(shared) => shared,
        // The owning pod has been deleted from this node, so this one is only waiting for the garbage
        // collector.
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
        (_, Some(rules)) if has_forced_owner(rules, pod) => return Treatment::ForceDelete,
        _ if pod.finished => Skip::Finished,
        (_, Some(rules)) if rules.others == Others::Leave => Skip::LeftByPolicy,
        (_, Some(_)) if holds_attached_volume(info, pod) => return Treatment::MarkAndForceDelete,
        (_, Some(_)) if is_meant_to_stay(pod) => Skip::MeantToStay,
        (_, Some(_)) => return Treatment::Delete,
        (_, None) => Skip::NotSelected,
    })
}

fn has_forced_owner(rules: &PodsSpec, pod: &Pod) -> bool {
    rules.force_delete_owners.iter().any(|named| pod.is_owned_by(named))
}

/// Whether the pod's controller makes a replacement only once the pod itself is gone.
pub fn has_fixed_identity(info: &NodeInfo, pod: &Pod) -> bool {
    let is_forced = info.policy.is_some_and(|policy| has_forced_owner(&policy.spec.pods, pod));
    pod.is_owned_by("StatefulSet") || is_forced && !pod.is_interchangeable()
}

/// An example is the pod that another operator runs on each node, much as a DaemonSet would.
fn is_meant_to_stay(pod: &Pod) -> bool {
    let is_owner_known = pod.is_interchangeable() || pod.is_owned_by("StatefulSet");
    !is_owner_known && pod.claims.is_empty() && pod.unreachable_toleration.is_none()
}

/// Whether the pod cannot move, and would keep a volume on this node that a pod which moves needs. A
/// backup Job that is pinned to its database's node does that.
fn blocks_a_volume(info: &NodeInfo, pod: &Pod, skip: Skip) -> bool {
    let cannot_move = match skip {
        Skip::NoController | Skip::DaemonSet | Skip::PinnedByAffinity | Skip::PinnedByVolume => true,
        // A database would start again with a part of its data, which is worse than the wait.
        Skip::PinnedByDataAlone => !has_fixed_identity(info, pod),
        _ => false,
    };
    let Some(rules) = info.policy.map(|policy| &policy.spec.pods) else { return false };
    if !cannot_move || pod.claims.is_empty() || pod.finished {
        return false;
    }
    let is_spared = pod.excluded
        || pod.out_of_service == Tolerance::ByName
        || !is_selected(info, rules, pod)
        || rules.others == Others::Leave && !has_forced_owner(rules, pod);
    if is_spared {
        return false;
    }
    // The pod that needs the volume may be gone by now, so the checkpoint remembers the answer.
    let mut recorded = info.node.checkpoint().into_iter().flat_map(|checkpoint| &checkpoint.pods);
    let is_needed = |volume: &Volume| {
        let mut users =
            info.each_pod().filter(|other| other.claims.contains(&volume.claim) && !other.finished);
        users.any(|other| usual_treatment(info, other).deletes()) && is_held_exclusively(info, volume)
    };
    recorded.any(|it| it.uid == pod.uid && it.blocks_volume) || lasting_volumes(info, pod).any(is_needed)
}

/// Whether the pod has data on this node, and nothing that keeps its replacement here.
pub fn could_leave_its_data(info: &NodeInfo, pod: &Pod) -> bool {
    let mut demands =
        lasting_volumes(info, pod).map(|volume| &volume.required_labels).chain([&pod.required_labels]);
    has_local_data(info, pod) && !demands.any(|labels| info.alone_has_any(labels))
}

/// A CSI attacher's host path is the folder of its socket, and no volume moves until the attacher has.
pub fn has_local_data(info: &NodeInfo, pod: &Pod) -> bool {
    pod.has_data_on_host && !pod.rank.attaches_volumes
        || lasting_volumes(info, pod).any(|volume| volume.is_local)
}

fn holds_attached_volume(info: &NodeInfo, pod: &Pod) -> bool {
    !pod.inline_volumes.is_empty() || lasting_volumes(info, pod).any(|volume| has_attachment(info, volume))
}

/// An attachment that has gone since clearing began still counts, as the watch of the pods may lag.
pub fn has_attachment(info: &NodeInfo, volume: &Volume) -> bool {
    let mut recorded = info.clearing_checkpoint().into_iter().flat_map(|checkpoint| &checkpoint.volumes);
    info.cache.attachments_on(&info.node.name).any(|it| it.volume.as_ref() == Some(&volume.name))
        || recorded.any(|it| it.name == volume.name)
}

/// Whether Kubernetes gives the volume to no other node while this one has it.
pub fn is_held_exclusively(info: &NodeInfo, volume: &Volume) -> bool {
    volume.access == Access::OneNode && (volume.is_attached_in_tree || has_attachment(info, volume))
}

pub fn lasting_volumes<'a>(info: &NodeInfo<'a>, pod: &Pod) -> impl Iterator<Item = &'a Volume> {
    pod.lasting_claims().filter_map(|claim| info.cache.volumes.get(claim))
}

fn is_selected(info: &NodeInfo, rules: &PodsSpec, pod: &Pod) -> bool {
    let in_namespace = match info.cache.namespaces.get(pod.namespace()) {
        Some(labels) => labels.satisfy(&rules.namespace_selector),
        None => rules.namespace_selector == Selector::default(),
    };
    in_namespace && pod.labels.satisfy(&rules.selector)
}

/// Whether `pods.requireProof` says that the pod must never be deleted on a timer alone.
pub fn needs_proof_by_policy(info: &NodeInfo, pod: &Pod) -> bool {
    let selector = info.policy.and_then(|policy| policy.spec.pods.require_proof.as_ref());
    !pod.finished && selector.is_some_and(|selector| pod.labels.satisfy(selector))
}

/// Whether the pod has data or an identity that its replacement takes over. Only such pods are followed
/// until they serve again.
pub fn is_stateful(pod: &Pod, treatment: Treatment) -> bool {
    let has_state = pod.is_owned_by("StatefulSet") || pod.lasting_claims().next().is_some() && !pod.finished;
    let is_part_of_another = pod.mirror || pod.is_owned_by("DaemonSet") || pod.is_owned_by("Pod");
    !is_part_of_another && (has_state || treatment == Treatment::ForceDelete)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    /// Delete the pod with no grace period, so that its controller can reuse its name at once.
    ForceDelete,
    /// As `Delete`, but with no grace period. The pod holds an attached volume, and PodGC would force it
    /// later anyway.
    MarkAndForceDelete,
    /// Delete the pod as an eviction would. It stays Terminating until PodGC removes it.
    Delete,
    /// As `MarkAndForceDelete`, for a pod that cannot move but holds the volume of one that can.
    DeleteToFreeVolume,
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
    /// The pod's data is on this node, but nothing tells the scheduler so.
    PinnedByDataAlone,
    Excluded,
    /// The pod's owner is another pod that stays, with this fate.
    WithOwner(PodFate),
    Finished,
    NotSelected,
    LeftByPolicy,
    /// The pod has an owner that we do not know and holds no volume, and Kubernetes would never evict it.
    MeantToStay,
}

impl Treatment {
    pub fn deletes(self) -> bool {
        !matches!(self, Self::Skip(_))
    }

    pub fn is_forced(self) -> bool {
        matches!(self, Self::ForceDelete | Self::MarkAndForceDelete | Self::DeleteToFreeVolume)
    }

    /// Whether we would delete the pod now, or could after an edit to the policy.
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

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Mirror => "It is a static pod.",
            Self::NoController => "It has no controller to replace it.",
            Self::DaemonSet => "It belongs to a DaemonSet.",
            Self::ToleratesByName => "It tolerates the out-of-service taint by name.",
            Self::PinnedByAffinity => "Its affinity names this node alone.",
            Self::PinnedByVolume => "One of its volumes is on this node alone.",
            Self::PinnedByDataAlone => {
                "Its data is on this node, in a hostPath, a local volume or a write-back cache."
            }
            Self::Excluded => "It is excluded by the label or annotation noderecovery.dev/exclude.",
            Self::WithOwner(_) => "It stays with the pod that owns it.",
            Self::Finished => "It has finished.",
            Self::NotSelected => "The policy's selectors leave it out.",
            Self::LeftByPolicy => "Its owner is not in forceDeleteOwners, and pods.others is Leave.",
            Self::MeantToStay => {
                "It holds no volume and tolerates an unreachable node without limit, so its owner means it to stay."
            }
        }
    }
}
