//! The `timeout` of the methods that call a device over HTTP.

use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::Connection;
use crate::api::{GoDuration, Problem};

const LONGEST: Duration = Duration::from_secs(300);
const BAD_TIMEOUT: &str = "must be a duration with a unit, from 1s to 5m";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeout(pub GoDuration);

impl Default for Timeout {
    fn default() -> Self {
        Self(GoDuration::seconds(30))
    }
}

impl Timeout {
    pub(crate) fn check(self) -> Result<(), Problem> {
        Problem::unless(self.0.0 <= LONGEST, "timeout", BAD_TIMEOUT)
    }

    pub(crate) fn connection(self, accepts_any_certificate: bool) -> Connection {
        Connection { timeout: self.0.0, accepts_any_certificate }
    }
}

impl JsonSchema for Timeout {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Timeout".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        GoDuration::schema_between(["1s", "5m"], BAD_TIMEOUT)
    }
}
