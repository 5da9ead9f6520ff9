//! Addresses and object names in which `{node}` is filled in.

use schemars::{Schema, SchemaGenerator};

use crate::api::{
    Problem,
    text::{MAX_NAME, is_domain, text_schema},
};

pub const NODE: &str = "{node}";
pub const MAX_URL: usize = 512;
pub const URL_PATTERN: &str = "^https?://([^/@{} ]|[{]node[}])+(/([^{} ]|[{]node[}])*)?$";
const BAD_URL: &str =
    "must be an http:// or https:// address with no user name or password, in which only {node} is filled in";
const BAD_NAME: &str =
    "must be the name of an object in the operator's namespace, in which {node} is filled in";

/// Nothing needs escaping, as the API server allows only letters, digits, `-` and `.` in a node's name.
pub fn fill_in(template: &str, node: &str) -> String {
    template.replace(NODE, node)
}

pub fn check_url(url: &str, field: &str) -> Result<(), Problem> {
    let filled = fill_in(url, "node");
    let rest = filled.strip_prefix("https://").or(filled.strip_prefix("http://"));
    let host = rest.and_then(|rest| rest.split('/').next()).unwrap_or_default();
    let is_url =
        url.len() <= MAX_URL && !filled.contains(['{', '}', ' ']) && !host.is_empty() && !host.contains('@');
    Problem::unless(is_url, field, BAD_URL)
}

pub fn check_name(name: &str, field: &str) -> Result<(), Problem> {
    Problem::unless(name.len() <= MAX_NAME && is_domain(&fill_in(name, "node")), field, BAD_NAME)
}

pub fn url_schema(_: &mut SchemaGenerator) -> Schema {
    text_schema(MAX_URL, URL_PATTERN, BAD_URL)
}

pub fn name_schema(_: &mut SchemaGenerator) -> Schema {
    text_schema(MAX_NAME, &domain_pattern("a-z0-9"), BAD_NAME)
}

/// Matches a domain name whose words are made of these `characters` and `{node}`.
pub fn domain_pattern(characters: &str) -> String {
    let word = format!("([{characters}]|[{{]node[}}])");
    let label = format!("{word}(-*{word})*");
    format!("^{label}([.]{label})*$")
}
