//! What Kubernetes allows in names and keys, and the schema that says so.

use schemars::{Schema, json_schema};

pub const MAX_NAME: usize = 253;
/// The length of a domain, a slash and a name of 63 characters.
pub(super) const MAX_KEY: usize = 317;
pub(super) const KEY_PATTERN: &str = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?\
                           [A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

pub(super) const DRIVER_PATTERN: &str = "^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

/// The CSI specification gives a driver's name the same form as a label's value.
pub fn is_driver_name(name: &str) -> bool {
    !name.is_empty() && is_label_value(name)
}

pub fn is_label_key(key: &str) -> bool {
    let (domain, name) = key.split_once('/').unwrap_or(("none", key));
    key.len() <= MAX_KEY && is_domain(domain) && !name.is_empty() && is_label_value(name)
}

pub fn is_domain(text: &str) -> bool {
    text.split('.').all(|part| {
        !part.is_empty() && is_word(part, "-") && !part.contains(|c: char| c.is_ascii_uppercase())
    })
}

pub fn is_label_value(value: &str) -> bool {
    value.len() <= 63 && is_word(value, "-_.")
}

/// Letters and digits, with `punctuation` allowed between them.
fn is_word(text: &str, punctuation: &str) -> bool {
    let is_punctuation = |c| punctuation.contains(c);
    text.trim_matches(is_punctuation) == text
        && text.chars().all(|c| c.is_ascii_alphanumeric() || is_punctuation(c))
}

/// Uses a CEL rule, because unlike `pattern` it can have a message that says how to fix the value.
pub(super) fn text_schema(max_length: usize, pattern: &str, fix: &str) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": max_length,
        "x-kubernetes-validations": [{"rule": format!("self.matches('{pattern}')"), "message": fix}],
    })
}
