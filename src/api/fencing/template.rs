//! Addresses and object names in which `{node}` is filled in.

use crate::api::text::{MAX_NAME, TextRule};

pub const NODE: &str = "{node}";

pub const URL: TextRule = TextRule {
    max_length: 512,
    pattern: "^https?://([^/@{} ]|[{]node[}])+(/([^{} ]|[{]node[}])*)?$",
    fix: "must be an http:// or https:// address with no user name or password, in which only {node} is filled in",
};

pub const OBJECT_NAME: TextRule = TextRule {
    max_length: MAX_NAME,
    pattern: "^([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*([.]([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*)*$",
    fix: "must be the name of an object in the operator's namespace, in which {node} is filled in",
};

/// Nothing needs escaping, as the API server allows only letters, digits, `-` and `.` in a node's name.
pub fn fill_in(template: &str, node: &str) -> String {
    template.replace(NODE, node)
}
