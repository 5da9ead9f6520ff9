//! The fields that the operator uses of a Pod and its Namespace.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Effect, InUseName, InlineVolume, Label, Labels, Name, Policy, Uid, Version};
use crate::api::keys;

/// The NoExecute taints that Kubernetes puts on a node that is down.
const EVICTING_TAINTS: [&str; 2] = [keys::UNREACHABLE, keys::NOT_READY];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// `namespace/name`
    pub name: Name,
    pub uid: Uid,
    pub version: Version,
    /// Empty while the pod waits for a node.
    pub node: Name,
    pub labels: Labels,
    pub owner: Option<Owner>,
    pub mirror: bool,
    /// The pod has the label or the annotation `noderecovery.dev/exclude`.
    pub excluded: bool,
    /// The pod was created with its `nodeName` set, so no taint keeps its replacement off the node.
    pub bypassed_scheduler: bool,
    /// The pod's name was made up by the API server, so its replacement will have another.
    pub has_generated_name: bool,
    pub rank: Rank,
    /// The pod's phase is Pending, so only its init containers can have run.
    pub pending: bool,
    /// The pod's phase is Failed or Succeeded.
    pub finished: bool,
    pub deletion: Deletion,
    pub finalizers: Vec<String>,
    /// The pod has the DisruptionTarget condition.
    pub disrupted: bool,
    /// Taint eviction has marked the pod, and is about to delete it by name.
    pub being_evicted: bool,
    pub tolerations: Vec<Toleration>,
    /// How long the pod tolerates an unreachable node; `None` is for ever.
    pub unreachable_toleration: Option<Duration>,
    pub out_of_service: Tolerance,
    /// The pod tolerates the out-of-service taint without limit, even with the effect NoExecute.
    pub tolerates_no_execute: bool,
    pub termination_grace: Duration,
    /// The pod's PersistentVolumeClaims, as `namespace/name`.
    pub claims: Vec<Name>,
    /// The claims that are deleted with the pod: its generic ephemeral volumes.
    pub ephemeral_claims: Vec<Name>,
    /// The attachable volumes that the pod declares itself, with no claim.
    pub inline_volumes: Vec<InUseName>,
    /// The claims that the pod only reads.
    pub read_only_claims: Vec<Name>,
    pub written_inline_volumes: Vec<InlineVolume>,
    /// The pod writes to a `hostPath` of its own spec that may hold data.
    pub has_data_on_host: bool,
    /// Labels that any node must have to run the pod, apart from its zone and region.
    pub required_labels: Vec<Label>,
}

/// The pod's controller.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub uid: Uid,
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
    /// The pod has a toleration for this taint's key, so its author wants it to stay.
    ByName,
    /// The pod tolerates every taint.
    Blanket,
}

/// Holds every field of a toleration, as a patch has to send all of a pod's tolerations back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

    pub fn is_operator(&self) -> bool {
        self.labels.get(keys::APP_NAME) == Some(keys::OPERATOR_APP)
    }

    pub fn is_owned_by(&self, named: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.is(named))
    }

    /// Whether the pod's controller replaces it as soon as it is Terminating, without waiting until it is
    /// gone.
    pub fn is_interchangeable(&self) -> bool {
        ["ReplicaSet.apps", "ReplicationController", "Job.batch"].iter().any(|kind| self.is_owned_by(kind))
    }

    /// Whether Kubernetes evicts the pod, sooner or later, from a node that is down.
    pub fn can_be_evicted(&self) -> bool {
        let runs_out = |it: &Toleration| it.toleration_seconds.is_some() && it.is_for_a_node_that_is_down();
        self.unreachable_toleration.is_some() || self.tolerations.iter().any(runs_out)
    }

    /// The pod's tolerations, changed so that it stays on a node that is down. On a pod that exists, the API
    /// server allows only these two edits: changing `tolerationSeconds`, and adding a toleration.
    pub fn tolerations_without_limit(&self) -> Vec<Toleration> {
        let mut tolerations = self.tolerations.clone();
        for toleration in tolerations.iter_mut().filter(|it| it.is_for_a_node_that_is_down()) {
            toleration.toleration_seconds = None;
        }
        for key in EVICTING_TAINTS {
            if !tolerations.iter().any(|it| it.covers(key, "", &Effect::NoExecute)) {
                let (key, operator, effect) = (key.to_owned(), "Exists".to_owned(), Some(Effect::NoExecute));
                tolerations.push(Toleration { key, operator, effect, ..Toleration::default() });
            }
        }
        tolerations
    }

    /// The claims that outlive the pod, and that its replacement will use.
    pub fn lasting_claims(&self) -> impl Iterator<Item = &Name> {
        self.claims.iter().filter(|claim| !self.ephemeral_claims.contains(claim))
    }

    /// Whether our taint would fail to keep the pod's replacement off the node.
    pub fn ignores_taints(&self) -> bool {
        self.bypassed_scheduler || self.out_of_service == Tolerance::Blanket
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

    fn is_for_a_node_that_is_down(&self) -> bool {
        EVICTING_TAINTS.iter().any(|key| self.covers(key, "", &Effect::NoExecute))
    }
}

impl Owner {
    /// Whether a policy's `Kind` or `Kind.group` names this owner.
    pub fn is(&self, named: &str) -> bool {
        let (own_group, _) = self.api_version.split_once('/').unwrap_or_default();
        let (kind, group) = named.split_once('.').unwrap_or((named, own_group));
        *self.kind == *kind && own_group == group
    }

    #[cfg(test)]
    pub fn of_kind(kind: &str, group: &str) -> Self {
        Self { api_version: format!("{group}/v1").into(), kind: kind.into(), ..Self::default() }
    }
}
