//! A label selector, with the bounds and rules that Kubernetes' own schema for it lacks.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{
    Problem,
    text::{KEY_PATTERN, MAX_KEY, is_label_key, is_label_value, text_schema},
};

const MAX_TERMS: usize = 32;
const MAX_VALUES: usize = 256;
const VALUE_PATTERN: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
const BAD_KEY: &str = "keys must be label names, such as tier or example.com/tier";
const BAD_VALUE: &str =
    "must be a label value: at most 63 letters, digits, '-', '_' or '.', with no punctuation at either end";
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
    #[schemars(schema_with = "key_schema")]
    pub key: String,
    /// How the label relates to the values.
    #[schemars(length(max = 12))]
    pub operator: Operator,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_VALUES), inner(length(max = 63), pattern(VALUE_PATTERN)))]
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
            Problem::unless(is_label_key(key), "matchLabels", BAD_KEY)?;
            Problem::unless(is_label_value(value), &format!("matchLabels.{key}"), BAD_VALUE)?;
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
        Problem::unless(is_label_key(&self.key), &format!("{field}.key"), BAD_KEY)?;
        let takes_values = matches!(self.operator, Operator::In | Operator::NotIn);
        Problem::unless(takes_values != self.values.is_empty(), field, BAD_VALUES)?;
        Problem::if_longer(self.values.len(), MAX_VALUES, &format!("{field}.values"))?;
        for (index, value) in self.values.iter().enumerate() {
            Problem::unless(is_label_value(value), &format!("{field}.values[{index}]"), BAD_VALUE)?;
        }
        Ok(())
    }
}

fn key_schema(_: &mut SchemaGenerator) -> Schema {
    text_schema(MAX_KEY, KEY_PATTERN, BAD_KEY)
}

fn labels_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": MAX_TERMS,
        "additionalProperties": text_schema(63, VALUE_PATTERN, BAD_VALUE),
        "x-kubernetes-validations": [
            {"rule": format!("self.all(key, key.matches('{KEY_PATTERN}'))"), "message": BAD_KEY},
        ],
    })
}
