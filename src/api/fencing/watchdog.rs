//! The settings of the `watchdog` method.

use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{MethodSettings, Risk, yes};
use crate::api::{GoDuration, Problem};

const BAD_TIMEOUT: &str = "must be a duration with a unit, from 10s to 10m";
/// Switches take about this long to find a new path with the classic spanning tree protocol.
const USUAL_TIMEOUT: GoDuration = GoDuration::seconds(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WatchdogSpec {
    /// A node resets itself once it has reached neither enough witnesses nor the API server for this long. From 10s to 10m.
    #[serde(default = "usual_timeout")]
    #[schemars(schema_with = "timeout_schema")]
    pub isolation_timeout: GoDuration,
    /// Once the grace period has ended, order the agent of a node that still runs to reset it.
    #[serde(default = "yes")]
    pub power_off: bool,
}

impl WatchdogSpec {
    pub const SHORTEST_TIMEOUT: Duration = Duration::from_secs(10);
    pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(600);
}

fn usual_timeout() -> GoDuration {
    USUAL_TIMEOUT
}

fn timeout_schema(_: &mut SchemaGenerator) -> Schema {
    GoDuration::schema_between(["10s", "10m"], BAD_TIMEOUT)
}

impl MethodSettings for WatchdogSpec {
    fn powers_off(&self) -> bool {
        self.power_off
    }

    fn only_resets(&self) -> bool {
        true
    }

    fn extra_time_to_power_off(&self) -> Duration {
        self.isolation_timeout.0 * 3
    }

    fn settings_for(&self, _: &str) -> Value {
        json!([self.isolation_timeout, self.power_off])
    }

    fn check(&self) -> Result<(), Problem> {
        let is_in_range =
            (Self::SHORTEST_TIMEOUT..=Self::LONGEST_TIMEOUT).contains(&self.isolation_timeout.0);
        Problem::unless(is_in_range, "isolationTimeout", BAD_TIMEOUT)
    }

    fn risks(&self) -> Vec<Risk> {
        vec![(
            self.isolation_timeout < USUAL_TIMEOUT,
            "isolationTimeout",
            "a switch that fails for this long resets every node behind it. Measure your network's longest isolation under Observe first",
        )]
    }
}
