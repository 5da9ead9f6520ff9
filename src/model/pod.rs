//! The fields that the operator uses of a Pod and its Namespace.

use std::time::Duration;

use serde::Deserialize;

use super::{Effect, InUseName, Labels, Name, Policy, Uid, Version};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// `namespace/name`
    pub name: Name,
    pub uid: Uid,
    pub version: Version,
    pub labels: Labels,
    pub owner: Option<Owner>,
    pub mirror: bool,
    pub rank: Rank,
    /// Failed or Succeeded.
    pub finished: bool,
    pub deletion: Deletion,
    pub finalizers: Vec<String>,
    /// Has the DisruptionTarget condition.
    pub disrupted: bool,
    /// Taint eviction has marked it, and is about to delete it by name.
    pub being_evicted: bool,
    /// How long it tolerates an unreachable node; `None` is for ever.
    pub unreachable_toleration: Option<Duration>,
    pub out_of_service: Tolerance,
    pub termination_grace: Duration,
    /// Its PersistentVolumeClaims, as `namespace/name`.
    pub claims: Vec<Name>,
    /// The attachable volumes that it declares itself, with no claim.
    pub inline_volumes: Vec<InUseName>,
    /// Label values that any node must have to run it.
    pub required_label_values: Vec<Name>,
}

/// The pod's controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub kind: Name,
    pub group: Name,
}

/// The order in which pods are deleted, highest first. Kubernetes moves only a few pods a second, so
/// this decides which are back first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// The pod is a CSI attacher. It goes first, because no volume of its driver moves until it runs again.
    pub attaches_volumes: bool,
    pub priority: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deletion {
    #[default]
    None,
    Terminating,
    /// Deleted with no grace period, so that only finalizers can keep it.
    Forced,
}

/// How a pod tolerates the out-of-service taint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tolerance {
    #[default]
    None,
    /// It has a toleration for this taint's key, so its author wants it to stay.
    ByName,
    /// It tolerates every taint.
    Blanket,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    pub key: String,
    operator: String,
    value: String,
    effect: Option<Effect>,
    pub toleration_seconds: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub name: Name,
    pub labels: Labels,
}

impl Pod {
    pub fn namespace(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// The finalizers that the policy does not let us remove.
    pub fn finalizers_kept(&self, policy: Option<&Policy>) -> Vec<String> {
        let removable = policy.map_or(&[][..], |policy| &policy.spec.pods.remove_finalizers);
        self.finalizers.iter().filter(|it| !removable.contains(it)).cloned().collect()
    }
}

impl Toleration {
    pub fn covers(&self, key: &str, value: &str, effect: &Effect) -> bool {
        (self.key.is_empty() || self.key == key)
            && self.effect.as_ref().is_none_or(|own| own == effect)
            && (self.operator == "Exists" || self.value == value)
    }
}

impl Owner {
    /// Whether a policy's `Kind` or `Kind.group` names this owner.
    pub fn is(&self, named: &str) -> bool {
        let (kind, group) = named.split_once('.').unwrap_or((named, &self.group));
        *self.kind == *kind && *self.group == *group
    }
}
