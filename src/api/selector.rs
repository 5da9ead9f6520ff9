//! A label selector, with the bounds and rules that Kubernetes' own schema for it lacks.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Problem;
use super::text::{LABEL_KEY, LABEL_VALUE};

const MAX_TERMS: usize = 32;
const MAX_VALUES: usize = 256;
const BAD_VALUES: &str = "In and NotIn need values; Exists and DoesNotExist take none";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must all be present, with these values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "labels_schema")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_TERMS))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",
    "message": BAD_VALUES,
}]))]
pub struct Requirement {
    /// The label's name.
    #[schemars(transform = LABEL_KEY.on_field())]
    pub key: String,
    /// How the label relates to the values.
    #[schemars(length(max = 12))]
    pub operator: Operator,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_VALUES), inner(length(max = LABEL_VALUE.max_length), pattern(LABEL_VALUE.pattern)))]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub(crate) fn check(&self) -> Result<(), Problem> {
        Problem::if_longer(self.match_labels.len(), MAX_TERMS, "matchLabels")?;
        for (key, value) in &self.match_labels {
            LABEL_KEY.check(key, "matchLabels")?;
            LABEL_VALUE.check(value, &format!("matchLabels.{key}"))?;
        }
        Problem::if_longer(self.match_expressions.len(), MAX_TERMS, "matchExpressions")?;
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            requirement.check(&format!("matchExpressions[{index}]"))?;
        }
        Ok(())
    }
}

impl Requirement {
    pub(crate) fn check(&self, field: &str) -> Result<(), Problem> {
        LABEL_KEY.check(&self.key, &format!("{field}.key"))?;
        let takes_values = matches!(self.operator, Operator::In | Operator::NotIn);
        Problem::unless(takes_values != self.values.is_empty(), field, BAD_VALUES)?;
        LABEL_VALUE.check_list(&self.values, MAX_VALUES, &format!("{field}.values"))
    }
}

fn labels_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": MAX_TERMS,
        "additionalProperties": LABEL_VALUE.schema(),
        "x-kubernetes-validations": [
            {"rule": format!("self.all(key, key.matches('{}'))", LABEL_KEY.pattern), "message": LABEL_KEY.fix},
        ],
    })
}
