//! Where a policy's notifications go.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;
use super::text::{MAX_NAME, TextRule};

pub const MAX_SINKS: usize = 8;
const SECRET_NAME: TextRule = TextRule {
    max_length: MAX_NAME,
    pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
    fix: "must be the name of a Secret in the operator's namespace",
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SinkSpec {
    /// A Secret in the operator's namespace with the webhook's url, and optionally token and ca.crt.
    #[schemars(transform = SECRET_NAME.on_field())]
    pub secret_name: String,
    /// Which notifications to send.
    #[serde(default = "all_events")]
    #[schemars(length(max = NotifyEvent::ALL.len()))]
    pub events: Vec<NotifyEvent>,
    /// The service whose form of message to send. The default is Slack, which also suits Mattermost, Rocket.Chat and a receiver of your own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<SinkFormat>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum SinkFormat {
    #[default]
    Slack,
    Discord,
    Teams,
    #[serde(rename = "ntfy")]
    Ntfy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum NotifyEvent {
    Recovering,
    Recovered,
    NeedsAction,
    Released,
}

impl NotifyEvent {
    pub(crate) const ALL: [Self; 4] = [Self::Recovering, Self::Recovered, Self::NeedsAction, Self::Released];
}

impl SinkSpec {
    pub(super) fn check(&self) -> Result<(), Problem> {
        SECRET_NAME.check(&self.secret_name, "secretName")?;
        Problem::if_longer(self.events.len(), NotifyEvent::ALL.len(), "events")
    }
}

fn all_events() -> Vec<NotifyEvent> {
    NotifyEvent::ALL.into()
}
