//! Which of a node's pods we delete, and which of its volumes that frees.

use std::{borrow::Cow, collections::BTreeSet};

use super::case::Case;
use crate::{
    api::{Others, PodFate, PodsSpec, Selector},
    model::{Attachment, InUseName, Name, Pod, Tolerance},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    ForceDelete,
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

/// The volumes that some set of pods uses.
#[derive(Default)]
pub struct Usage<'a> {
    /// Their PersistentVolumes.
    names: BTreeSet<&'a Name>,
    in_use_names: Vec<&'a InUseName>,
    has_inline: bool,
    has_unbound_claim: bool,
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

impl<'a> Case<'a> {
    pub fn treatment(&self, pod: &Pod) -> Treatment {
        let names_node = |values: &[Name]| values.iter().any(|value| self.node.is_named_by(value));
        let mut volumes = pod.claims.iter().filter_map(|claim| self.view.volumes.get(claim));
        let rules = self.policy.map(|policy| &policy.spec.pods);
        Treatment::Skip(match (&pod.owner, rules) {
            _ if pod.mirror => Skip::Mirror,
            (None, _) => Skip::NoController,
            (Some(owner), _) if owner.is("DaemonSet") => Skip::DaemonSet,
            _ if pod.out_of_service == Tolerance::ByName => Skip::ToleratesByName,
            _ if names_node(&pod.required_label_values) => Skip::PinnedByAffinity,
            _ if volumes.any(|volume| names_node(&volume.required_label_values)) => Skip::PinnedByVolume,
            (Some(owner), Some(rules)) if self.selects(rules, pod) => {
                if rules.force_delete_owners.iter().any(|named| owner.is(named)) {
                    return Treatment::ForceDelete;
                }
                match rules.others {
                    _ if pod.finished => Skip::Finished,
                    Others::Delete => return Treatment::Delete,
                    Others::Leave => Skip::LeftByPolicy,
                }
            }
            _ if pod.finished => Skip::Finished,
            _ => Skip::NotSelected,
        })
    }

    fn selects(&self, rules: &PodsSpec, pod: &Pod) -> bool {
        let in_namespace = match self.view.namespaces.get(pod.namespace()) {
            Some(labels) => labels.satisfy(&rules.namespace_selector),
            None => rules.namespace_selector == Selector::default(),
        };
        in_namespace && pod.labels.satisfy(&rules.selector)
    }

    /// A finished pod holds no volume, to us as to Kubernetes.
    pub fn usage(&self, pods: impl Iterator<Item = &'a Pod>) -> Usage<'a> {
        let mut usage = Usage::default();
        for pod in pods.filter(|pod| !pod.finished) {
            usage.has_inline |= !pod.inline_volumes.is_empty();
            usage.in_use_names.extend(&pod.inline_volumes);
            for volume in pod.claims.iter().map(|claim| self.view.volumes.get(claim)) {
                usage.has_unbound_claim |= volume.is_none();
                usage.names.extend(volume.map(|volume| &volume.name));
                usage.in_use_names.extend(volume.and_then(|volume| volume.in_use_name.as_ref()));
            }
        }
        usage
    }

    /// The node's attached volumes that an unbound claim could mean: those that are bound to no claim.
    pub fn unaccounted_volumes(&self, usage: &Usage) -> BTreeSet<&'a Name> {
        if !usage.has_unbound_claim {
            return BTreeSet::new();
        }
        let attached = self.view.attachments_on(&self.node.name).filter_map(|it| it.volume.as_ref());
        let mut unaccounted = BTreeSet::from_iter(attached);
        self.view.volumes.values().for_each(|bound| _ = unaccounted.remove(&bound.name));
        unaccounted
    }
}

impl Usage<'_> {
    pub fn is_known_to_use(&self, attachment: &Attachment) -> bool {
        attachment.volume.as_ref().is_some_and(|volume| self.names.contains(volume))
    }

    /// Whether it must not be deleted. An inline volume cannot be traced to its pod, so it always may be in use.
    pub fn may_use(&self, attachment: &Attachment, unaccounted: &BTreeSet<&Name>) -> bool {
        attachment.volume.as_ref().is_none_or(|it| self.names.contains(it) || unaccounted.contains(it))
    }

    /// Whether these pods are a reason for it to stay, so that nobody need wait for it to go.
    pub fn explains(&self, attachment: &Attachment) -> bool {
        attachment.volume.as_ref().map_or(self.has_inline, |volume| self.names.contains(volume))
    }

    pub fn accounts_for(&self, listed_in_use: &Name) -> bool {
        self.in_use_names.iter().any(|name| name.matches(listed_in_use))
    }
}
