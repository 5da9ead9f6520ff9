//! The status of a NodeRecoveryPolicy, laid out for kstatus.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Detail, Evidence, GoDuration, Phase, Reason, Time};

/// The state of the policy and its nodes, as the operator last saw it.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PolicyStatus {
    /// The generation that this status describes; -1 until the operator has seen the policy.
    #[serde(default = "not_seen_yet")]
    pub observed_generation: i64,
    /// Ready means that the policy is valid and in force, and stays True during an outage. Stalled means that the spec is invalid. Protected means that every node with stateful pods could be recovered without a person. The others are Recovering, StormHold, FencingReady, NotifyReady and Overlapping.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How a node is found to be dead: by the fence methods, by the timer, or only by a person's confirm.
    pub decides_by: Option<String>,
    /// Nodes that the selector matches.
    pub selected_nodes: Option<i64>,
    /// Selected nodes for which no other policy takes precedence.
    pub governed_nodes: Option<i64>,
    /// Selected nodes that are not Ready.
    pub unhealthy_nodes: Option<i64>,
    /// Nodes that are being recovered, are out of service, or await release.
    pub recovering_nodes: Option<i64>,
    /// Nodes in trouble, apart from those in maintenance.
    pub troubled_nodes: Option<i64>,
    /// The first 25 nodes in trouble, those being worked on first.
    pub nodes: Vec<NodeSummary>,
    /// The first 25 reasons why fencing would fail if it were needed now.
    pub fencing_problems: Vec<FencingProblem>,
    /// The methods that can switch a machine off, and have never passed a drill on some node.
    pub never_proven: Vec<UnprovenMethod>,
    /// The times that a node was unreachable, and came back inside its grace period: the longest 100 within history.ttl.
    pub short_outages: Vec<ShortOutage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShortOutage {
    /// The node's name.
    pub node: String,
    /// When its kubelet was heard again.
    pub ended_at: Time,
    /// How much of its grace period had passed.
    #[schemars(with = "String")]
    pub lasted: GoDuration,
}

impl ShortOutage {
    pub(crate) const MAX_KEPT: usize = 100;
}

impl PolicyStatus {
    pub(crate) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    /// The condition, if it is False.
    pub(crate) fn failing(&self, kind: &str) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == "False")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FencingProblem {
    /// The node's name.
    pub node: String,
    /// The method that fails; absent if the node has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub method: Option<Evidence>,
    /// The cause.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UnprovenMethod {
    /// The method's key, such as redfish.
    pub method: String,
    /// On how many nodes it has never passed a drill with its present settings.
    #[schemars(with = "i64")]
    pub nodes: usize,
    /// The first of them.
    pub first_node: String,
}

fn not_seen_yet() -> i64 {
    -1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// The condition's name.
    pub r#type: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
    /// The generation that this condition describes.
    pub observed_generation: i64,
    /// When the status last changed.
    pub last_transition_time: Time,
}

impl Condition {
    pub(crate) const READY: &str = "Ready";
    pub(crate) const STALLED: &str = "Stalled";
    pub(crate) const PROTECTED: &str = "Protected";
    pub(crate) const RECOVERING: &str = "Recovering";
    pub(crate) const STORM_HOLD: &str = "StormHold";
    pub(crate) const FENCING_READY: &str = "FencingReady";
    pub(crate) const NOTIFY_READY: &str = "NotifyReady";
    pub(crate) const OVERLAPPING: &str = "Overlapping";
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NodeSummary {
    /// The node's name.
    pub name: String,
    /// The node's zone, if it has one.
    pub zone: Option<String>,
    /// Waiting while the grace period runs, and then the phase of its NodeRecovery.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// Why it is in that phase.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// When the present wait ends, if it has an end.
    pub until: Option<Time>,
    /// What is particular to this node, beyond its reason.
    pub detail: Option<Detail>,
    /// The node is cordoned and has no stateful pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub maintenance: bool,
    /// Its stateful pods as namespace/name, once they have been listed: the first ten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
}
