//! NodeRecovery: the record of one recovery. The operator writes it, and never bases a decision on it.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Mode, Reason};

/// The node and the policy that this record is about.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "noderecovery.dev",
    version = "v1alpha1",
    kind = "NodeRecovery",
    plural = "noderecoveries",
    shortname = "nr",
    category = "node-recovery",
    status = "RecordStatus",
    doc = "The record of one node outage, written by the operator. Editing or deleting it changes no recovery.",
    printcolumn = r#"{"name":"Node","type":"string","jsonPath":".spec.nodeName"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#,
    printcolumn = r#"{"name":"Evidence","type":"string","jsonPath":".status.evidence"}"#,
    printcolumn = r#"{"name":"Policy","type":"string","jsonPath":".spec.policyName"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RecordSpec {
    /// The node's name.
    pub node_name: String,
    /// The node's UID, which tells it from a later node of the same name.
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
    /// The policy that governs the recovery.
    pub policy_name: String,
}

/// What has happened so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecordStatus {
    /// Held, Fencing, Clearing, OutOfService, Releasing, Released or Cancelled.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// The rule or step that the recovery is at.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What the reason means, and what a person can do.
    pub message: String,
    /// Observe marks a record of what would have been done.
    pub mode: Mode,
    /// The kind of proof that the node is off. Assumed means that there is none, and only a timer has run out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub evidence: Option<Evidence>,
    /// When the present wait ends, if it has an end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_until: Option<Time>,
    /// When the recovery began: the node's grace period ended, or it was proven off.
    pub started_at: Time,
    /// When the recovery ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// The steps, oldest first. If there are too many, those in the middle are dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<TimelineEntry>,
    /// What became of each pod; at most 150, those that need attention first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodEntry>,
    /// What became of each attached volume; at most 150, those that need attention first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<VolumeEntry>,
    /// Things that a person should look into.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
pub enum Phase {
    /// The grace period is running. Only a policy's status shows this phase, as there is no record yet.
    Waiting,
    Held,
    Fencing,
    Clearing,
    OutOfService,
    Releasing,
    Released,
    Cancelled,
}

impl Phase {
    /// Whether the operator has begun to act on the node, and has not finished.
    pub fn is_recovering(self) -> bool {
        self > Self::Held && self < Self::Released
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Evidence {
    Assumed,
    Confirmed,
    CloudShutdownTaint,
    NodeDeleted,
    Redfish,
    Http,
    Job,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimelineEntry {
    /// When the step began.
    pub time: Time,
    /// The phase from then on.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// The reason from then on.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What the reason means.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodEntry {
    /// The pod, as namespace/name.
    pub name: String,
    /// Its UID, which tells it from its replacement.
    pub uid: String,
    /// What became of it.
    #[schemars(with = "String")]
    pub fate: PodFate,
    /// The reason for that fate.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// Ordered by how much it needs a person's attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PodFate {
    DeleteFailed,
    KeptByFinalizer,
    LateArrival,
    Pinned,
    ForceDeleted,
    AwaitingEviction,
    LeftToCollector,
    Pending,
    Deleted,
    Gone,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VolumeEntry {
    /// The PersistentVolume, or the VolumeAttachment if it has none.
    pub name: String,
    /// What became of its attachment to the node.
    #[schemars(with = "String")]
    pub fate: VolumeFate,
    /// The reason for that fate.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// Ordered by how much it needs a person's attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum VolumeFate {
    DetachFailing,
    InUse,
    Detaching,
    AttachmentDeleted,
    Detached,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// The kind of warning.
    #[schemars(with = "String")]
    pub reason: WarningReason,
    /// What happened.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WarningReason {
    NotRebooted,
    AttachedTwice,
    CleanupTimedOut,
    TaintContested,
    NoExecuteWithheld,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Time(#[schemars(with = "String", extend("format" = "date-time"))] pub Timestamp);

impl Time {
    /// Kubernetes' own types keep whole seconds, and a taint must read back as it was written.
    pub fn in_seconds(time: Timestamp) -> Self {
        Self(Timestamp::from_second(time.as_second()).unwrap_or(time))
    }
}
