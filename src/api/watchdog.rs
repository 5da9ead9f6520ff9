//! NodeWatchdog: one node's watchdog or gate. The operator writes the spec, and the node's agent the status.

use std::net::SocketAddr;
use std::sync::Arc;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::GoDuration;

/// What the operator asks of the node's agent.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "noderecovery.dev",
    version = "v1alpha1",
    kind = "NodeWatchdog",
    plural = "nodewatchdogs",
    shortname = "nwd",
    category = "node-recovery",
    attr = "non_exhaustive",
    status = "NodeWatchdogStatus",
    doc = "The watchdog or the gate of the node with the same name. The operator writes its spec, and the node's agent its status.",
    printcolumn = r#"{"name":"Armed","type":"boolean","jsonPath":".status.armed"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#,
    printcolumn = r#"{"name":"Timeout","type":"string","jsonPath":".spec.isolationTimeout"}"#,
    printcolumn = r#"{"name":"Longest-Isolation","type":"string","jsonPath":".status.longestIsolation"}"#,
    printcolumn = r#"{"name":"Would-Have-Reset","type":"integer","jsonPath":".status.wouldHaveReset"}"#,
    printcolumn = r#"{"name":"Closures","type":"integer","jsonPath":".status.gate.closures"}"#,
    printcolumn = r#"{"name":"Longest-Closure","type":"string","jsonPath":".status.gate.longestClosure"}"#,
    printcolumn = r#"{"name":"Driver","type":"string","priority":1,"jsonPath":".status.driver"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeWatchdogSpec {
    /// Whether the agent should arm the watchdog or the gate.
    #[serde(default)]
    pub arm: bool,
    /// Why it should not.
    #[schemars(with = "Option<String>")]
    pub reason: Option<Arming>,
    /// The policy's isolationTimeout. It is absent if the node has neither a watchdog nor a gate method.
    #[schemars(with = "Option<String>")]
    pub isolation_timeout: Option<GoDuration>,
    /// The agents that this one should ask.
    #[serde(default)]
    pub witnesses: Vec<Witness>,
    /// Agents that were dropped as witnesses because they do not answer this one. It asks them until they do.
    #[serde(default)]
    pub unreachable_witnesses: Vec<Witness>,
    /// An order to reset the node, if this is its boot ID.
    #[serde(rename = "resetBootID")]
    pub reset_boot_id: Option<Arc<str>>,
    /// The order is the proof that this boot is over, so it is never withdrawn.
    #[serde(default)]
    pub proven_off: bool,
    /// Set if the node is to have a gate, and not a watchdog.
    pub gate: Option<GateSettings>,
    /// A reboot of this control-plane node would cost the quorum now, so it must wait behind its closed gate.
    #[serde(default)]
    pub hold_reboot: bool,
}

/// What the operator asks of a node's gate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct GateSettings {
    /// The policy's keepOpen, and the kubelet's port.
    #[schemars(with = "Vec<i32>")]
    pub keep_open: Vec<u16>,
}

/// What a node's gate has done, or under Observe would have done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct GateStatus {
    /// How often the gate has closed, and opened again.
    #[schemars(with = "i64")]
    pub closures: u32,
    /// The longest that it has been closed.
    #[schemars(with = "Option<String>")]
    pub longest_closure: Option<GoDuration>,
    /// The traffic that it has stopped the most of, such as "TCP to 10.0.0.5:3260".
    pub stopped: Vec<String>,
}

/// Another node's agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Witness {
    /// The name of its node.
    pub node: Arc<str>,
    /// Its IP address and UDP port.
    pub address: SocketAddr,
}

/// What the agent has promised. The operator takes proof from this alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeWatchdogStatus {
    /// Whether the node resets itself, or its gate closes, when it is cut off.
    pub armed: bool,
    /// Armed, or why it is not, in one word.
    #[schemars(with = "String")]
    pub reason: Arming,
    /// What the reason means, and what to do.
    pub message: String,
    /// The boot of the node that this status is about.
    #[serde(rename = "bootID")]
    pub boot_id: Option<Arc<str>>,
    /// Where the agent answers as a witness.
    pub address: Option<SocketAddr>,
    /// A digest of the agent's key. A status that was written under another key is never proof.
    #[serde(rename = "keyID")]
    pub key_id: Option<Arc<str>>,
    /// The name that the watchdog's driver gives itself.
    pub driver: Option<Arc<str>>,
    /// How long after its last feed the device resets the node.
    #[schemars(with = "Option<String>")]
    pub device_timeout: Option<GoDuration>,
    /// The timeout that the agent gives the device when it is stopped, so that the node can shut down.
    #[schemars(with = "Option<String>")]
    pub shutdown_timeout: Option<GoDuration>,
    /// For how long the agent feeds the device, or the gate stays open, after the agent has asked for a permit and got it.
    #[schemars(with = "Option<String>")]
    pub permit_duration: Option<GoDuration>,
    /// The witnesses in use.
    pub witnesses: Vec<Witness>,
    /// The nodes in the spec whose agents have not answered for 30s.
    pub silent_witnesses: Vec<Arc<str>>,
    /// The longest that the node has gone without a permit. Less than 8s is not recorded.
    #[schemars(with = "Option<String>")]
    pub longest_isolation: Option<GoDuration>,
    /// How often the node would have reset, had it been armed.
    #[schemars(with = "i64")]
    pub would_have_reset: u32,
    /// Set if this status is about a gate, and not a watchdog.
    pub gate: Option<Box<GateStatus>>,
    /// How often the agent has written this status. It makes every write a change.
    #[schemars(with = "i64")]
    pub writes: u32,
}

/// Whether a node is armed, or why it is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Arming {
    Armed,
    #[default]
    NoAgent,
    Starting,
    Stopped,
    NoMethod,
    Observe,
    Suspended,
    Cordoned,
    Excluded,
    TooFewWitnesses,
    WitnessesSilent,
    WitnessesStopping,
    NoKey,
    NoDevice,
    DeviceBusy,
    DeviceUnfit,
    GateUnfit,
    /// A reason from a later release.
    #[serde(other)]
    Unknown,
}

impl Arming {
    /// Whether a person has chosen that the node is not armed, so that nothing needs mending.
    pub(crate) fn is_chosen(self) -> bool {
        matches!(self, Self::NoMethod | Self::Observe | Self::Suspended | Self::Cordoned | Self::Excluded)
    }

    /// The agent's own message may say more about its device and its witnesses.
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Armed => "The node resets itself if it is cut off.",
            Self::NoAgent => {
                "No agent has reported for this boot. Check that the agent's pod runs on the node."
            }
            Self::Starting => "The agent is starting.",
            Self::Stopped => "The agent has disarmed the node, and stopped.",
            Self::NoMethod => {
                "No policy gives the node a watchdog or a gate, so its agent is only a witness."
            }
            Self::Observe => "The policy's mode is Observe, so the agent only measures isolation.",
            Self::Suspended => "The policy is paused or suspended.",
            Self::Cordoned => "The node is cordoned.",
            Self::Excluded => "The node is excluded.",
            Self::TooFewWitnesses => {
                "The loss of one other machine would stop the node. Run the agent on more nodes."
            }
            Self::WitnessesSilent => "Too few witnesses answer.",
            Self::WitnessesStopping => "Too many of its witnesses are being stopped, as in an upgrade.",
            Self::NoKey => "The agent has no key. The operator makes it when it starts.",
            Self::NoDevice | Self::DeviceBusy | Self::DeviceUnfit => "The watchdog device cannot be used.",
            Self::GateUnfit => "The gate cannot be used on this node.",
            Self::Unknown => "The agent runs a later version, and gave an unknown reason.",
        }
    }
}
