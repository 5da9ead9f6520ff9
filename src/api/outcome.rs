//! The parts of a record that say what became of the workloads, and what people did.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Time;

/// Whether a stateful pod of the dead node serves again. Ordered by how much it needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Availability {
    Down,
    /// The pod runs on another node, and its data is still on the dead one.
    WithoutData,
    /// The pod is no longer followed, and was never seen to serve.
    Unknown,
    Serving,
    NotWanted,
}

impl Availability {
    pub(crate) fn is_missing(self) -> bool {
        self < Self::Serving
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Replacement {
    /// The pod, as namespace/name.
    pub name: String,
    /// Its node, once it has one.
    pub node: Option<String>,
    /// When it became Ready.
    pub ready_at: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Following {
    /// The API version of the pod's owner.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub owner_api_version: String,
    /// The UID of the pod's owner.
    #[serde(rename = "ownerUID", skip_serializing_if = "String::is_empty")]
    pub owner_uid: String,
    /// A label selector that finds the replacement. Absent if that will have the pod's own name.
    pub selector: Option<String>,
    /// The claims that the replacement will use, as namespace/name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    /// The pod had ended and left its volume attached, so its replacement is whichever pod uses the claim. Until that is found, the entry has the claim's name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_claim: bool,
    /// The pod's data is on the dead node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_local_data: bool,
    /// When the pod left the node, or the recovery ended. It is followed for an hour from then.
    pub since: Option<Time>,
    /// If it had served again on the node, and the node failed anew: that failure's last heartbeat.
    pub down_again_since: Option<Time>,
    /// It was still down a minute after the node was cleared.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub overdue: bool,
    /// What the replacement was last seen to wait for.
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Wait {
    /// The cause, in one word.
    pub reason: String,
    /// The cause, in the words of the scheduler, the attacher or the kubelet.
    pub message: String,
}

impl Wait {
    /// The reason of a pod that was still Pending when its node died.
    pub(crate) const NEVER_STARTED: &str = "NeverStarted";

    const MAX_MESSAGE: usize = 400;

    pub(crate) fn new(reason: &str, message: &str) -> Self {
        let cut = |text: &str| text[..text.floor_char_boundary(Self::MAX_MESSAGE)].to_owned();
        Self { reason: cut(reason), message: cut(message) }
    }

    /// Whether every replacement passes through this wait.
    pub(crate) fn is_routine(&self) -> bool {
        ["NotScheduled", "Detaching", "Attaching", "ContainerCreating", "PodInitializing"]
            .contains(&&*self.reason)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Override {
    /// Confirm, Release, Fence, Drill, or Pause for a pause of the policy that held the node.
    #[schemars(with = "String")]
    pub action: OverrideAction,
    /// Who ran the command, as the API server names them. Absent for a pause, or if the annotation was set in another way.
    pub user: Option<String>,
    /// The reason that they gave.
    pub reason: Option<String>,
    /// When they did it. For a pause, when it began to hold the node.
    pub time: Option<Time>,
}

impl Override {
    pub(crate) const MAX_REASON: usize = 500;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OverrideAction {
    Confirm,
    Release,
    Pause,
    Fence,
    Drill,
}
