//! The fields that are read of each kind of object, and how they become the model's types.

mod inventory;
mod mounts;
mod node;
mod own;
mod pod;
#[cfg(test)]
mod released;
mod replacement;
pub mod resolver;
mod source;
mod storage;

use k8s_openapi::api::core::v1::NodeSelector;
use serde::Deserialize;

pub use self::replacement::Workload;
use crate::model::Label;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

/// Any value but "false" excludes, because ignoring "True" or "yes" would delete pods.
fn is_exclusion(value: &str) -> bool {
    !value.eq_ignore_ascii_case("false")
}

/// Returns the labels that every term of a required node affinity asks for. Zones and regions are
/// left out, because they pin nothing to one node.
fn required_labels(affinity: Option<&NodeSelector>) -> Vec<Label> {
    let per_term = affinity.into_iter().flat_map(|it| &it.node_selector_terms).map(|term| {
        let requirements = term.match_expressions.iter().chain(&term.match_fields).flatten();
        let labels = requirements.filter_map(|it| match (&*it.operator, it.values.as_deref()) {
            ("In", Some([only])) => Some(Label::new(&it.key, only)),
            _ => None,
        });
        labels.filter(|label| !label.is_zone_or_region()).collect::<Vec<_>>()
    });
    let common = per_term.reduce(|common, term| common.into_iter().filter(|it| term.contains(it)).collect());
    common.unwrap_or_default()
}

#[cfg(test)]
pub fn read<T: crate::client::FromApiObject>(object: serde_json::Value) -> T {
    serde_json::from_value::<crate::client::Decoded<T>>(object).unwrap().model
}
