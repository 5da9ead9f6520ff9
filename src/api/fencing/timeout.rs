//! The `timeout` of the methods that call a device over HTTP.

use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::Connection;
use crate::api::{GoDuration, Problem};

const LONGEST: Duration = Duration::from_secs(300);
const BAD_TIMEOUT: &str = "must be a duration with a unit, from 1s to 5m";

#[derive(Clone, Copy, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeout(
    #[default(GoDuration::seconds(30))]
    #[schemars(schema_with = "schema")]
    pub GoDuration,
);

impl Timeout {
    pub(crate) fn check(self) -> Result<(), Problem> {
        Problem::unless(self.0.0 <= LONGEST, "timeout", BAD_TIMEOUT)
    }

    pub(crate) fn connection(self, accepts_any_certificate: bool) -> Connection {
        Connection { timeout: self.0.0, accepts_any_certificate }
    }
}

fn schema(_: &mut SchemaGenerator) -> Schema {
    GoDuration::schema_between(["1s", "5m"], BAD_TIMEOUT)
}
