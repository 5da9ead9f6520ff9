//! Which of a dead node's pods are deleted?
//!
//! [`treatment`] decides. A pod that the policy selects is force-deleted if its owner is in
//! `forceDeleteOwners`, and otherwise deleted normally if `others` is Delete. [`Skip`] lists the
//! exceptions, most of which are pods that could not be replaced on another node.
//!
//! We delete only the pods that the checkpoint recorded when clearing began, 512 at most, and leave to
//! PodGC any that Kubernetes may be deleting already. `recovery/work/pods.rs` sees to that, and to the
//! timing of each delete.

use std::borrow::Cow;

use super::NodeInfo;
use crate::{
    api::{Others, PodFate, PodsSpec, Selector},
    model::{Name, Pod, Tolerance},
};

pub fn treatment(info: &NodeInfo, pod: &Pod) -> Treatment {
    let names_node = |values: &[Name]| values.iter().any(|value| info.node.is_named_by(value));
    let mut volumes = pod.claims.iter().filter_map(|claim| info.cache.volumes.get(claim));
    let rules = info.policy.map(|policy| &policy.spec.pods).filter(|rules| is_selected(info, rules, pod));
    Treatment::Skip(match (&pod.owner, rules) {
        _ if pod.mirror => Skip::Mirror,
        (None, _) => Skip::NoController,
        (Some(owner), _) if owner.is("DaemonSet") => Skip::DaemonSet,
        _ if pod.out_of_service == Tolerance::ByName => Skip::ToleratesByName,
        _ if names_node(&pod.required_label_values) => Skip::PinnedByAffinity,
        _ if volumes.any(|volume| names_node(&volume.required_label_values)) => Skip::PinnedByVolume,
        (Some(owner), Some(rules)) if rules.force_delete_owners.iter().any(|named| owner.is(named)) => {
            return Treatment::ForceDelete;
        }
        _ if pod.finished => Skip::Finished,
        (_, Some(rules)) if rules.others == Others::Delete => return Treatment::Delete,
        (_, Some(_)) => Skip::LeftByPolicy,
        (_, None) => Skip::NotSelected,
    })
}

fn is_selected(info: &NodeInfo, rules: &PodsSpec, pod: &Pod) -> bool {
    let in_namespace = match info.cache.namespaces.get(pod.namespace()) {
        Some(labels) => labels.satisfy(&rules.namespace_selector),
        None => rules.namespace_selector == Selector::default(),
    };
    in_namespace && pod.labels.satisfy(&rules.selector)
}

/// Whether the node runs a pod that must never be deleted on a timer alone.
pub fn any_requires_proof(info: &NodeInfo) -> bool {
    let selector = info.policy.and_then(|policy| policy.spec.pods.require_proof.as_ref());
    selector.is_some_and(|selector| info.each_pod().any(|pod| !pod.finished && pod.labels.satisfy(selector)))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    /// Delete it with no grace period, so that its controller can reuse its name at once.
    ForceDelete,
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
    Finished,
    NotSelected,
    LeftByPolicy,
}

impl Treatment {
    pub fn deletes(self) -> bool {
        !matches!(self, Self::Skip(_))
    }

    /// Whether we would delete it now, or could after an edit to the policy.
    pub fn may_be_deleted(self) -> bool {
        self.deletes() || matches!(self, Self::Skip(Skip::NotSelected | Skip::LeftByPolicy))
    }
}

impl Skip {
    pub fn fate(self) -> PodFate {
        match self {
            Self::PinnedByAffinity | Self::PinnedByVolume => PodFate::Pinned,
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
            Self::Finished => "It has finished.",
            Self::NotSelected => "The policy's selectors leave it out.",
            Self::LeftByPolicy => "Its owner is not in forceDeleteOwners, and pods.others is Leave.",
        };
        match pod.unreachable_toleration {
            Some(_) => {
                format!("{why} Kubernetes still removes it once its unreachable toleration runs out.").into()
            }
            None => why.into(),
        }
    }
}
