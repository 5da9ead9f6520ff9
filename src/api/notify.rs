//! Where a policy's notifications go.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Problem,
    text::{MAX_NAME, is_domain, text_schema},
};

pub const MAX_SINKS: usize = 8;
const BAD_NAME: &str = "must be the name of a Secret in the operator's namespace";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SinkSpec {
    /// A Secret in the operator's namespace with the webhook's url, and optionally token and ca.crt.
    #[schemars(schema_with = "name_schema")]
    pub secret_name: String,
    /// Which notifications to send.
    #[serde(default = "all_events")]
    #[schemars(length(max = NotifyEvent::ALL.len()))]
    pub events: Vec<NotifyEvent>,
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
        let is_name = self.secret_name.len() <= MAX_NAME && is_domain(&self.secret_name);
        Problem::unless(is_name, "secretName", BAD_NAME)?;
        Problem::if_longer(self.events.len(), NotifyEvent::ALL.len(), "events")
    }
}

fn all_events() -> Vec<NotifyEvent> {
    NotifyEvent::ALL.into()
}

fn name_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    text_schema(MAX_NAME, &format!("^{label}([.]{label})*$"), BAD_NAME)
}
