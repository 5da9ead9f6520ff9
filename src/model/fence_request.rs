//! A person's request to fence a node, which `fence` and `drill` store on the Node.

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::skip_serializing_none;

use super::Name;
use super::checkpoint::seal_of;
use crate::api::{Override, OverrideAction, Time};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FenceRequest {
    /// The request is about this boot alone.
    #[serde(rename = "bootID")]
    pub boot_id: Name,
    pub purpose: Purpose,
    /// The key of the one method to use, such as `redfish`.
    pub method: Option<Name>,
    /// The node was cordoned together with the request, and is uncordoned when the request ends.
    #[serde(default)]
    pub uncordon: bool,
    pub user: Option<String>,
    pub reason: Option<String>,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    #[default]
    Fence,
    /// A drill is still draining the node, so the request only owns the cordon.
    Drain,
    Drill,
}

/// How a request is taken off its Node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestEnd {
    pub uncordons: bool,
}

impl FenceRequest {
    /// The values of the annotation and of the label that seals it.
    pub fn sealed(&self) -> (String, String) {
        let annotation = json!(self).to_string();
        let seal = seal_of(&annotation);
        (annotation, seal)
    }

    /// An annotation with no seal asks for nothing, because a kubelet could have written it.
    pub fn read(annotation: Option<&str>, seal: Option<&str>) -> Option<Self> {
        let (annotation, seal) = annotation.zip(seal)?;
        if seal_of(annotation) == seal { serde_json::from_str(annotation).ok() } else { None }
    }

    pub fn end(&self) -> RequestEnd {
        RequestEnd { uncordons: self.uncordon }
    }

    /// `None` while nothing has been asked of the operator.
    pub fn signature(&self) -> Option<Override> {
        let action = match self.purpose {
            Purpose::Fence => OverrideAction::Fence,
            Purpose::Drill => OverrideAction::Drill,
            Purpose::Drain => return None,
        };
        let reason = self.reason.as_ref().map(|it| it.chars().take(Override::MAX_REASON).collect());
        Some(Override { action, user: self.user.clone(), reason, time: Some(self.time) })
    }
}
