//! What the operator asks the API server about a stateful pod's replacement, and what it learns.

use std::ops::Range;

use super::{Name, Owner, Uid};
use crate::api::{Time, Wait, is_domain, keys};

/// One request, within the pod's namespace.
#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    PodNamed(String),
    /// The first [`Query::MAX_PODS`] that this label selector matches.
    PodsLabelled(String),
    Owner(Owner),
}

#[derive(Clone, Debug)]
pub enum LookupResult {
    Pods(Vec<PossibleReplacement>),
    Owner(Demand),
}

/// A pod that may be the replacement.
#[derive(Clone, Debug, Default)]
pub struct PossibleReplacement {
    /// `namespace/name`
    pub name: Name,
    pub uid: Uid,
    pub owner: Option<Owner>,
    pub claims: Vec<Name>,
    pub node: Option<Name>,
    pub created: Option<Time>,
    /// The pod is Terminating, or has finished.
    pub is_ending: bool,
    pub is_ready: bool,
    /// When the pod's Ready condition last changed, by its kubelet's clock.
    pub ready_since: Option<Time>,
    /// What the scheduler or the kubelet says that the pod waits for.
    pub wait: Option<Wait>,
}

/// The pods that an owner wants.
#[derive(Clone, Debug, PartialEq)]
pub enum Demand {
    /// A StatefulSet's. If they are made in order, a pod is made only once those before it are Ready.
    Ordinals {
        wanted: Range<i64>,
        in_order: bool,
    },
    Replicas(usize),
}

impl Query {
    pub const MAX_PODS: u32 = 100;

    /// The label selector of the StatefulSet pods with these names.
    pub fn selector_of(pods: &[&str]) -> String {
        format!("{} in ({})", keys::POD_NAME, pods.join(","))
    }
}

impl Demand {
    pub const NONE: Self = Self::Replicas(0);

    /// The operator has no permission to read other kinds of owner, nor would it understand them.
    pub fn can_be_read_from(owner: &Owner) -> bool {
        let is_known = matches!(
            (&*owner.api_version, &*owner.kind),
            ("apps/v1", "StatefulSet" | "ReplicaSet") | ("batch/v1", "Job")
        );
        // Whoever creates a pod can put any text into its owner reference, and this goes into a URL.
        is_known && is_domain(&owner.name)
    }

    /// The names of the pods that must be Ready before this one is made, lowest first, as far as one list holds.
    pub fn pods_before(&self, pod: &str) -> Vec<String> {
        let name = pod.rsplit('/').next().and_then(|name| name.rsplit_once('-'));
        match (self, name.and_then(|(set, ordinal)| Some((set, ordinal.parse().ok()?)))) {
            (Self::Ordinals { wanted, in_order: true }, Some((set, own))) => (wanted.start..own)
                .take(Query::MAX_PODS as usize - 1)
                .map(|it| format!("{set}-{it}"))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Whether the owner wants this pod replaced, given how many other pods it has.
    pub fn includes(&self, pod: &str, others: usize) -> bool {
        match self {
            Self::Ordinals { wanted, .. } => {
                let ordinal = pod.rsplit('-').next().and_then(|ordinal| ordinal.parse().ok());
                ordinal.is_none_or(|ordinal| wanted.contains(&ordinal))
            }
            Self::Replicas(wanted) => others < *wanted,
        }
    }
}
