//! The settings of the `watchdog` method.

use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smart_default::SmartDefault;

use super::{Abilities, Caution, MethodSettings, SelfFence};
use crate::api::text::{LABEL_KEY, TextRule};
use crate::api::{GoDuration, Problem, keys};

const BAD_TIMEOUT: &str = "must be a duration with a unit, from 10s to 10m";
pub(super) const TOPOLOGY_KEY: TextRule =
    TextRule { fix: "must be the key of a label, such as topology.kubernetes.io/zone", ..LABEL_KEY };
pub(super) const MAX_KEYS: usize = 4;
/// Switches take about this long to find a new path with the classic spanning tree protocol.
const USUAL_TIMEOUT: GoDuration = GoDuration::seconds(30);

#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WatchdogSpec {
    /// A node resets itself once it has reached neither enough witnesses nor the API server for this long. From 10s to 10m.
    #[default(USUAL_TIMEOUT)]
    #[schemars(schema_with = "timeout_schema")]
    pub isolation_timeout: GoDuration,
    /// Once the grace period has ended, order the agent of a node that still runs to reset it.
    #[default(true)]
    pub power_off: bool,
    /// The node labels that name failure domains. Witnesses are placed so that the loss of any one domain resets no healthy node, and leaves no dead one without proof.
    #[default(vec![keys::ZONE.to_owned()])]
    #[schemars(length(max = MAX_KEYS), transform = TOPOLOGY_KEY.on_field())]
    pub topology_keys: Vec<String>,
}

impl WatchdogSpec {
    pub(crate) const SHORTEST_TIMEOUT: Duration = Duration::from_secs(10);
    pub(crate) const LONGEST_TIMEOUT: Duration = Duration::from_secs(600);
}

fn timeout_schema(_: &mut SchemaGenerator) -> Schema {
    GoDuration::schema_between(["10s", "10m"], BAD_TIMEOUT)
}

impl MethodSettings for WatchdogSpec {
    fn abilities(&self) -> Abilities {
        Abilities {
            powers_off: self.power_off,
            only_resets: true,
            extra_time_to_power_off: self.isolation_timeout.0 * 3,
            ..Abilities::default()
        }
    }

    fn self_fence(&self) -> Option<SelfFence<'_>> {
        Some(SelfFence { isolation_timeout: self.isolation_timeout, topology_keys: &self.topology_keys })
    }

    fn settings_for(&self, _: &str) -> Value {
        json!([self.isolation_timeout, self.power_off])
    }

    fn check(&self) -> Result<(), Problem> {
        let is_in_range =
            (Self::SHORTEST_TIMEOUT..=Self::LONGEST_TIMEOUT).contains(&self.isolation_timeout.0);
        Problem::unless(is_in_range, "isolationTimeout", BAD_TIMEOUT)?;
        TOPOLOGY_KEY.check_list(&self.topology_keys, MAX_KEYS, "topologyKeys")
    }

    fn risks(&self) -> Vec<Caution> {
        vec![(
            self.isolation_timeout < USUAL_TIMEOUT,
            "isolationTimeout",
            "a switch that fails for this long resets every node behind it. Measure your network's longest isolation under Observe first",
        )]
    }
}
