//! The fields `url` and `nodes`, which give each node's device an address of its own.

use std::collections::BTreeMap;

use schemars::{Schema, SchemaGenerator, json_schema};

use super::template::*;
use crate::api::Problem;

pub const MAX_NODES: usize = 1000;
pub const HAS_ADDRESS_RULE: &str = "has(self.url) || has(self.nodes) && size(self.nodes) > 0";
pub const NO_ADDRESS: &str = "needs url, nodes or both";

/// A warning for `validate`: whether it applies, the field that it is about, and its message.
pub type Caution = (bool, &'static str, &'static str);

pub struct Addresses<'a> {
    pub url: &'a Option<String>,
    pub nodes: &'a BTreeMap<String, String>,
}

impl Addresses<'_> {
    pub fn of(&self, node: &str) -> Option<String> {
        Some(fill_in(self.nodes.get(node).or(self.url.as_ref())?, node))
    }

    pub fn covers(&self, node: &str) -> bool {
        self.url.is_some() || self.nodes.contains_key(node)
    }

    pub fn check(&self) -> Result<(), Problem> {
        Problem::unless(self.url.is_some() || !self.nodes.is_empty(), "", NO_ADDRESS)?;
        Problem::if_longer(self.nodes.len(), MAX_NODES, "nodes")?;
        self.url.iter().try_for_each(|url| URL.check(url, "url"))?;
        let (allows, mut nodes) = (URL.matcher(), self.nodes.iter());
        nodes.try_for_each(|(node, url)| Problem::unless(allows(url), &format!("nodes.{node}"), URL.fix))
    }

    /// `target_names_node` says whether some other field tells apart the nodes that share an address.
    pub fn risks(&self, target_names_node: bool) -> [Caution; 5] {
        let is_shared = self.url.as_ref().is_some_and(|url| !url.contains(NODE)) && !target_names_node;
        [
            in_the_clear(self.url, "url"),
            (is_shared, "url", "has no {node}, and a method is not used for nodes that share an address"),
            password_in(self.url, "url"),
            in_the_clear(self.nodes.values(), "nodes"),
            password_in(self.nodes.values(), "nodes"),
        ]
    }
}

pub fn in_the_clear<'a>(urls: impl IntoIterator<Item = &'a String>, field: &'static str) -> Caution {
    let message = "is http://, so credentials travel in the clear and proof can be faked";
    (urls.into_iter().any(|url| url.starts_with("http://")), field, message)
}

pub fn password_in<'a>(urls: impl IntoIterator<Item = &'a String>, field: &'static str) -> Caution {
    let has_one = |url: &String| url.contains("password=") && !url.contains("password={");
    let message =
        "has a password in its query. Keep it in the Secret; a path of the http method can have {password}";
    (urls.into_iter().any(has_one), field, message)
}

pub fn any_certificate(is_accepted: bool) -> Caution {
    let message = "whoever can intercept the connection gets the password; put ca.crt in the Secret";
    (is_accepted, "insecureSkipVerify", message)
}

/// Uses `pattern`, because a CEL rule for this many addresses exceeds the API server's cost limit.
pub fn nodes_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": MAX_NODES,
        "additionalProperties": {"type": "string", "maxLength": URL.max_length, "pattern": URL.pattern},
    })
}
