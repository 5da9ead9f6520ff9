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

use serde::Deserialize;

pub use self::replacement::Workload;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<String>,
}

#[derive(Default, Deserialize)]
struct Rules<T: Default> {
    #[serde(default, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

/// Any value but "false" excludes, because ignoring "True" or "yes" would delete pods.
fn is_exclusion(value: &str) -> bool {
    !value.eq_ignore_ascii_case("false")
}

#[cfg(test)]
pub fn read<T: crate::client::FromApiObject>(object: serde_json::Value) -> T {
    serde_json::from_value::<crate::client::Decoded<T>>(object).unwrap().model
}
