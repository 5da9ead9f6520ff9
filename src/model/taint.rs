//! A Node's taint.

use serde::{Deserialize, Serialize};

use super::Name;
use crate::api::{Time, keys};

/// Holds every field of a taint, as a patch has to send other people's taints back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: Name,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub value: Name,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    NoExecute,
    #[serde(untagged)]
    Other(Name),
}

impl Taint {
    /// `timeAdded` distinguishes our taint from an otherwise identical one that someone else sets later.
    pub fn out_of_service(effect: Effect, added: Time) -> Self {
        Self {
            key: keys::OUT_OF_SERVICE.into(),
            value: keys::OUT_OF_SERVICE_VALUE.into(),
            effect,
            time_added: Some(added),
        }
    }

    /// Neither kubectl nor Kubernetes puts a time on a NoSchedule taint.
    pub(super) fn looks_like_ours(&self) -> bool {
        self.is_out_of_service() && self.effect == Effect::NoSchedule && self.time_added.is_some()
    }

    pub fn is_out_of_service(&self) -> bool {
        &*self.key == keys::OUT_OF_SERVICE
    }
}
