//! A snapshot of the whole cluster for the CLI, with the details that only `preflight` needs.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Attachment, Labels, Lease, Name, Namespace, Node, NodeAffinity, Placement, Pod, Policy, Resources,
    Volume, Watchdog,
};
use crate::api::keys;

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub policies: Vec<Policy>,
    pub nodes: Vec<SchedulableNode>,
    pub leases: Vec<Lease>,
    pub pods: Vec<ScheduledPod>,
    pub volumes: Vec<VolumeInfo>,
    pub attachments: Vec<Attachment>,
    pub namespaces: Vec<Namespace>,
    pub survey: Survey,
}

/// What only `preflight` reads, and can do without. Each part is empty if it could not be read.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// `None` if the list failed.
    pub webhooks: Option<Vec<Webhook>>,
    /// By `namespace/name`.
    pub pod_templates: BTreeMap<Name, Resolver>,
    /// By node name. `None` if the list failed.
    pub watchdogs: Option<BTreeMap<Name, Watchdog>>,
    /// By node name: how many volumes each of its CSI drivers can attach, which may be infinite.
    pub volume_limits: BTreeMap<Name, Resources>,
    /// The StatefulSets whose `podManagementPolicy` is Parallel, by UID.
    pub parallel_sets: BTreeSet<Name>,
    /// By node name: the API server's answer to a dry run of our taint, if it refused.
    pub taint_refusals: BTreeMap<Name, String>,
    /// The lists that could not be read, and that the forecast has to guess at.
    pub unread: Vec<Unread>,
}

#[derive(Clone, Debug)]
pub struct Unread {
    /// The kind of object, in the plural.
    pub kind: &'static str,
    /// What the forecast takes to be true instead, as a clause.
    pub assumption: &'static str,
    pub error: String,
}

#[derive(Clone, Debug, Default)]
pub struct SchedulableNode {
    pub node: Node,
    pub allocatable: Resources,
}

/// A pod, and what its replacement will need.
#[derive(Clone, Debug, Default)]
pub struct ScheduledPod {
    pub pod: Pod,
    pub is_ready: bool,
    /// The pod waits for a node on which the scheduler keeps room for it.
    pub is_nominated: bool,
    pub placement: Placement,
    pub resolver: Resolver,
    pub attacher: Option<Box<Attacher>>,
}

/// The settings of a pod that runs a CSI attacher.
#[derive(Clone, Debug, PartialEq)]
pub struct Attacher {
    pub limit: RateLimit,
    /// The pod's ceph-csi blocklists an out-of-service node before it detaches a volume.
    pub blocklists: bool,
    /// Each word in the pod's spec. No field says which driver an attacher serves, but most specs name it.
    pub words: BTreeSet<Name>,
}

/// How many requests a program may make to the API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    pub per_second: f64,
    pub burst: f64,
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
    pub affinity: NodeAffinity,
    pub labels: Labels,
}

/// An admission webhook that intercepts a recovery's requests, and fails them when it is down.
#[derive(Clone, Debug)]
pub struct Webhook {
    pub name: Name,
    pub served_from: Vec<Name>,
}

impl RateLimit {
    /// external-attacher's defaults.
    pub const OF_A_STOCK_ATTACHER: Self = Self { per_second: 5.0, burst: 10.0 };
}

impl Resolver {
    pub fn asks_cluster_for(&self, host: &str) -> bool {
        self.uses_cluster_dns && host != "localhost" && !self.aliases.iter().any(|alias| alias == host)
    }
}

/// The labels by which older PersistentVolumes name their zones and regions, each with its older form.
const TOPOLOGY_LABELS: [[&str; 2]; 2] = [
    [keys::ZONE, "failure-domain.beta.kubernetes.io/zone"],
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"],
];

impl VolumeInfo {
    /// A node with no zone or region at all passes the volume's labels.
    pub fn can_be_used_on(&self, node: &Node) -> bool {
        let of_node = |keys: &[&str; 2]| keys.iter().find_map(|key| node.labels.get(key));
        let agrees = |keys: &[&str; 2]| {
            let mut listed = keys.iter().filter_map(|key| self.labels.get(key));
            listed.all(|values| values.split("__").any(|value| Some(value) == of_node(keys)))
        };
        self.affinity.allows(node)
            && (TOPOLOGY_LABELS.iter().all(agrees)
                || TOPOLOGY_LABELS.iter().all(|keys| of_node(keys).is_none()))
    }
}
