//! The settings of the `job` method.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::template::*;
use super::{Abilities, MethodSettings};
use crate::api::{GoDuration, Problem};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobSpec {
    /// A PodTemplate in the operator's namespace. {node} stands for the node's name.
    #[schemars(transform = OBJECT_NAME.on_field())]
    pub pod_template: String,
    /// The Job is deleted if it has not ended after this long.
    #[serde(default = "two_minutes")]
    #[schemars(schema_with = "GoDuration::schema_in_list")]
    pub timeout: GoDuration,
}

fn two_minutes() -> GoDuration {
    GoDuration::seconds(120)
}

impl MethodSettings for JobSpec {
    fn abilities(&self) -> Abilities {
        Abilities { only_switches: true, powers_off: true, outlives_its_call: true, ..Abilities::default() }
    }

    fn settings_for(&self, node: &str) -> Value {
        json!([fill_in(&self.pod_template, node), self.timeout])
    }

    fn check(&self) -> Result<(), Problem> {
        OBJECT_NAME.check(&self.pod_template, "podTemplate")
    }
}
