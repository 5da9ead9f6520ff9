//! A snapshot of the whole cluster for the CLI, including scheduling details that only `preflight` needs.

use std::{collections::BTreeMap, ops::Add};

use super::{Attachment, Lease, Name, Namespace, Node, Pod, Policy, Toleration, Volume};
use crate::api::Selector;

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub policies: Vec<Policy>,
    pub nodes: Vec<SchedulableNode>,
    pub leases: Vec<Lease>,
    pub pods: Vec<ScheduledPod>,
    pub volumes: Vec<VolumeInfo>,
    pub attachments: Vec<Attachment>,
    pub namespaces: Vec<Namespace>,
    /// `None` if they were not listed, or could not be.
    pub webhooks: Option<Vec<Webhook>>,
    /// By `namespace/name`. Empty if they were not listed, or could not be.
    pub pod_templates: BTreeMap<Name, Resolver>,
}

#[derive(Clone, Debug, Default)]
pub struct SchedulableNode {
    pub node: Node,
    pub allocatable: Resources,
}

/// A pod, its node, and the scheduling constraints that its replacement will have.
#[derive(Clone, Debug, Default)]
pub struct ScheduledPod {
    pub pod: Pod,
    pub node: Name,
    pub requests: Resources,
    pub node_selector: Selector,
    /// A node must match one of these, unless there are none.
    pub affinity: Vec<Selector>,
    pub tolerations: Vec<Toleration>,
    /// Its required pod anti-affinity terms, each as a pod selector and a topology key.
    pub anti_affinity: Vec<(Selector, String)>,
    pub resolver: Resolver,
}

/// How a pod looks up host names.
#[derive(Clone, Debug, Default)]
pub struct Resolver {
    pub uses_cluster_dns: bool,
    /// The names in its `hostAliases`.
    pub aliases: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct VolumeInfo {
    pub volume: Volume,
    pub shared_write: bool,
    pub ceph: bool,
    /// A node must match one of these, unless there are none.
    pub affinity: Vec<Selector>,
}

/// An admission webhook that intercepts a recovery's requests, and fails them when it is down.
#[derive(Clone, Debug)]
pub struct Webhook {
    pub name: Name,
    pub served_from: Vec<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    pub cores: f64,
    pub bytes: f64,
    pub pods: f64,
}

impl Resolver {
    pub fn asks_cluster_for(&self, host: &str) -> bool {
        self.uses_cluster_dns && host != "localhost" && !self.aliases.iter().any(|alias| alias == host)
    }
}

impl Resources {
    /// The larger amount of each resource.
    pub fn max(self, other: Self) -> Self {
        Self {
            cores: self.cores.max(other.cores),
            bytes: self.bytes.max(other.bytes),
            pods: self.pods.max(other.pods),
        }
    }

    pub fn fit_in(self, room: Self) -> bool {
        self.cores <= room.cores && self.bytes <= room.bytes && self.pods <= room.pods
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cores: self.cores + other.cores,
            bytes: self.bytes + other.bytes,
            pods: self.pods + other.pods,
        }
    }
}
