//! The parts of a report that say why one node is treated as it is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Detail {
    /// Which pod, volume or fence method it is about, and what to do.
    pub message: String,
    /// The field of the policy that causes the wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// A confirmation would be no proof, because the machine is known to run or its Node is deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cannot_be_confirmed: bool,
    /// The machine is known to run, and a fence method could switch it off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_be_fenced: bool,
}

/// The rule that lets a node be recovered with no proof. Of several, the one that asks for the most
/// trust is reported, and they are ordered by that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[non_exhaustive]
pub enum TimerRule {
    NoVolumeAtRisk,
    BuiltInDriver,
    DeclaredDriver,
    Always,
    FallbackAfter,
}

impl TimerRule {
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::NoVolumeAtRisk => "No volume could get a second writer by the move.",
            Self::BuiltInDriver => "The storage is known to cut the old node off when it detaches a volume.",
            Self::DeclaredDriver => "The policy lists the storage's driver in volumes.fencedOnDetach.",
            Self::Always => "The policy says withoutProof: Always.",
            Self::FallbackAfter => "The policy's fencing.fallbackAfter ran out.",
        }
    }
}
