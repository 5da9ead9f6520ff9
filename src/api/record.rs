//! NodeRecovery: the record of one recovery. The operator writes it, and never bases a decision on it.

use std::time::Duration;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Availability, Detail, Evidence, Following, GoDuration, Mode, Override, OverrideAction, Reason,
    Replacement, TimerRule, Wait,
};

/// The node and the policy that this record is about.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "noderecovery.dev",
    version = "v1alpha1",
    kind = "NodeRecovery",
    plural = "noderecoveries",
    shortname = "nr",
    category = "node-recovery",
    attr = "non_exhaustive",
    status = "RecordStatus",
    doc = "The record of one node outage, written by the operator. Editing or deleting it changes no recovery.",
    printcolumn = r#"{"name":"Node","type":"string","jsonPath":".spec.nodeName"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#,
    printcolumn = r#"{"name":"Evidence","type":"string","jsonPath":".status.evidence"}"#,
    printcolumn = r#"{"name":"Policy","type":"string","jsonPath":".spec.policyName"}"#,
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".status.mode"}"#,
    printcolumn = r#"{"name":"Serving","type":"string","jsonPath":".status.servingOfStranded"}"#,
    printcolumn = r#"{"name":"Downtime","type":"string","jsonPath":".status.downtime"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RecordSpec {
    /// The node's name.
    pub node_name: String,
    /// The node's UID, which tells it from a later node of the same name.
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
    /// The policy that governs the recovery.
    pub policy_name: String,
    /// The node's zone, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
}

/// What has happened so far.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RecordStatus {
    /// Held, Fencing, Clearing, OutOfService, Releasing, Released, Retired or Cancelled.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// The rule or step that the recovery is at.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What the reason means, and what a person can do.
    pub message: String,
    /// What is particular to this node, beyond its reason. The message includes it.
    pub detail: Option<Detail>,
    /// Observe marks a record of what would have been done.
    pub mode: Mode,
    /// The kind of proof that the node is off, or with Gate that it is off or cut off. Assumed means that there is none, and only a timer has run out.
    #[schemars(with = "Option<String>")]
    pub evidence: Option<Evidence>,
    /// The rule that allowed a recovery with no proof: NoVolumeAtRisk, BuiltInDriver, DeclaredDriver, Always or FallbackAfter.
    #[schemars(with = "Option<String>")]
    pub allowed_by: Option<TimerRule>,
    /// When the present wait ends, if it has an end.
    pub waiting_until: Option<Time>,
    /// The pod whose need for proof holds the node, as namespace/name.
    pub held_by: Option<String>,
    /// The operator has ordered the machine off, and will not switch it on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub left_off: bool,
    /// The node was cordoned and had no stateful pod, so its outage is maintenance and nobody is told of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub maintenance: bool,
    /// The node's last heartbeat.
    pub silent_since: Option<Time>,
    /// When the operator first saw the node in trouble, if that was before the record began.
    pub noticed_at: Option<Time>,
    /// When the out-of-service taint was first seen on the node.
    pub tainted_at: Option<Time>,
    /// How many stateful pods were on the node. Absent until its pods have been listed.
    #[schemars(with = "Option<i64>")]
    pub stranded: Option<usize>,
    /// How many of them serve again.
    #[schemars(with = "Option<i64>")]
    pub serving: Option<usize>,
    /// The same two numbers as one column, such as 3/4.
    pub serving_of_stranded: Option<String>,
    /// From silentSince until the last of them served. Absent until then.
    #[schemars(with = "Option<String>")]
    pub downtime: Option<GoDuration>,
    /// When the recovery began: the node's grace period ended, or it was proven off.
    pub started_at: Time,
    /// When the recovery ended.
    pub ended_at: Option<Time>,
    /// The steps, oldest first. If there are too many, those in the middle are dropped.
    pub timeline: Vec<TimelineEntry>,
    /// What became of each pod, those that need attention first. At most 1,000 stateful pods and 150 others are listed.
    pub pods: Vec<PodEntry>,
    /// What became of each attached volume; at most 150, those that need attention first.
    pub volumes: Vec<VolumeEntry>,
    /// Things that a person should look into.
    pub warnings: Vec<Warning>,
    /// Under Observe: the first 150 pods that Enforce would have deleted when the node became due.
    pub would_delete: Vec<String>,
    /// Who confirmed, fenced, drilled or released the node, and why.
    pub overrides: Vec<Override>,
    /// What has been queued for the policy's webhooks, so that a new leader does not repeat it.
    pub notified: Vec<String>,
}

impl RecordStatus {
    /// What `left_off` means, in the words that every command and message uses.
    pub(crate) const LEFT_OFF: &str = "The operator ordered the power off, and will not switch it on.";
    /// Nodes whose last heartbeats are at most this far apart have failed together.
    const TOGETHER: Duration = Duration::from_secs(60);

    pub(crate) fn failed_at(&self) -> Time {
        self.silent_since.unwrap_or(self.started_at)
    }

    pub(crate) fn failed_together_with(&self, other: &Self) -> bool {
        self.failed_at().apart_from(other.failed_at()) <= Self::TOGETHER
    }

    /// When the recovery first came to this phase.
    pub(crate) fn reached(&self, phase: Phase) -> Option<Time> {
        self.timeline.iter().find(|step| step.phase == phase).map(|step| step.time)
    }

    /// The stateful pods that are down, and still being followed.
    pub(crate) fn pods_down(&self) -> impl Iterator<Item = &PodEntry> {
        self.pods.iter().filter(|pod| pod.availability == Some(Availability::Down))
    }

    /// The stateful pods that are wanted, and have not been seen to serve with their data.
    pub(crate) fn pods_missing(&self) -> impl Iterator<Item = &PodEntry> {
        self.pods.iter().filter(|pod| pod.availability.is_some_and(Availability::is_missing))
    }

    pub(crate) fn down_since(&self, pod: &PodEntry) -> Time {
        pod.following.as_ref().and_then(|it| it.down_again_since).unwrap_or(self.failed_at())
    }

    /// The stateful pods that are down, and were so a minute after the node was cleared.
    pub(crate) fn pods_overdue(&self) -> impl Iterator<Item = &PodEntry> {
        self.pods_down().filter(|pod| pod.following.as_ref().is_some_and(|it| it.overdue))
    }

    /// Why one of the node's stateful pods does not serve.
    pub(crate) fn cause(&self, pod: &PodEntry) -> String {
        match (pod.wait(), pod.fate) {
            (Some(wait), _) => wait.message.clone(),
            _ if pod.availability != Some(Availability::Down) => pod.message.clone(),
            (_, fate) if fate.has_left() => {
                "It has been deleted, and its replacement is being looked for.".to_owned()
            }
            _ if self.is_node_back() => {
                "Its node is back, and it has not been seen to be Ready yet.".to_owned()
            }
            (_, PodFate::Pending) => {
                format!("It is still on its node, which is {:?} ({:?}).", self.phase, self.reason)
            }
            _ => pod.message.clone(),
        }
    }

    pub(crate) fn is_node_back(&self) -> bool {
        matches!(self.phase, Phase::Releasing | Phase::Released)
            || matches!(self.reason, Reason::KubeletAlive | Reason::NodeReturned | Reason::TaintNotOurs)
    }

    pub(crate) fn is_drill(&self) -> bool {
        let has = |action| self.overrides.iter().any(|it| it.action == action);
        has(OverrideAction::Drill) && !has(OverrideAction::Fence)
    }

    pub(crate) fn warns(&self, reason: WarningReason) -> bool {
        self.warnings.iter().any(|warning| warning.reason == reason)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[non_exhaustive]
pub enum Phase {
    /// The grace period is running. Only a policy's status shows this phase, as there is no record yet.
    #[default]
    Waiting,
    Held,
    Fencing,
    Clearing,
    OutOfService,
    Releasing,
    Released,
    /// The node was cleared, and its Node has been deleted.
    Retired,
    Cancelled,
}

impl Phase {
    /// Whether the operator has begun to act on the node, and has not finished.
    pub(crate) fn is_recovering(self) -> bool {
        self > Self::Held && self < Self::Released
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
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

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PodEntry {
    /// The pod, as namespace/name.
    pub name: String,
    /// Its UID, which tells it from its replacement.
    pub uid: String,
    /// What became of it.
    #[schemars(with = "String")]
    pub fate: PodFate,
    /// The reason for that fate, and what its replacement is waiting for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// A stateful pod's controller, as Kind/name.
    pub owner: Option<String>,
    /// For a stateful pod: Down, Serving, NotWanted, WithoutData or Unknown.
    #[schemars(with = "Option<String>")]
    pub availability: Option<Availability>,
    /// The pod that serves in its place. That is the same pod, if it stayed until its node returned.
    pub replacement: Option<Replacement>,
    /// From silentSince until the replacement was Ready. If its node failed twice, this is for the second time.
    #[schemars(with = "Option<String>")]
    pub downtime: Option<GoDuration>,
    /// What a new leader needs to go on following the pod.
    pub following: Option<Following>,
}

impl PodEntry {
    pub(crate) fn is_in(&self, namespace: &str) -> bool {
        self.name.split('/').next() == Some(namespace)
    }

    /// What the pod's replacement was last seen to wait for.
    pub(crate) fn wait(&self) -> Option<&Wait> {
        self.following.as_ref()?.wait.as_ref()
    }
}

/// Ordered by how much it needs a person's attention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PodFate {
    DeleteFailed,
    KeptByFinalizer,
    LateArrival,
    Pinned,
    ForceDeleted,
    AwaitingEviction,
    LeftToCollector,
    #[default]
    Pending,
    Deleted,
    Gone,
    Skipped,
}

impl PodFate {
    /// Whether the pod has left the node, or has been deleted and is about to.
    pub(crate) fn has_left(self) -> bool {
        matches!(self, Self::ForceDeleted | Self::Deleted | Self::Gone)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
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
#[non_exhaustive]
pub enum VolumeFate {
    DetachFailing,
    InUse,
    Detaching,
    AttachmentDeleted,
    Detached,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Warning {
    /// The kind of warning.
    #[schemars(with = "String")]
    pub reason: WarningReason,
    /// What happened.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WarningReason {
    NotRebooted,
    AttachedTwice,
    CleanupTimedOut,
    TaintContested,
    NoExecuteWithheld,
    NotServing,
    MovedWithoutData,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Time(#[schemars(with = "String", extend("format" = "date-time"))] pub Timestamp);

impl Time {
    /// Kubernetes' own types keep whole seconds, and a taint must read back as it was written.
    pub(crate) fn in_seconds(time: Timestamp) -> Self {
        Self(Timestamp::from_second(time.as_second()).unwrap_or(time))
    }

    pub(crate) fn apart_from(self, other: Self) -> Duration {
        self.0.duration_since(other.0).unsigned_abs()
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).try_into().unwrap_or_default()
    }
}
