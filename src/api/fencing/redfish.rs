//! The settings of the `redfish` method.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{MethodSettings, Risk, template::*, yes};
use crate::api::{Evidence, Problem};

const MAX_NODES: usize = 1000;
const NO_ADDRESS: &str = "needs url, nodes or both";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.url) || has(self.nodes) && size(self.nodes) > 0", "message": NO_ADDRESS},
]))]
pub struct RedfishSpec {
    /// The ComputerSystem's address, such as https://{node}-bmc.example.com/redfish/v1/Systems/1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "url_schema")]
    pub url: Option<String>,
    /// Addresses for individual nodes, by node name. They take precedence over url.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "nodes_schema")]
    pub nodes: BTreeMap<String, String>,
    /// A Secret in the operator's namespace with username, password and optionally ca.crt. {node} stands for the node's name.
    #[schemars(schema_with = "name_schema")]
    pub secret_name: String,
    /// Accept any certificate. Whoever can intercept the connection then gets the password, and can fake proof.
    #[serde(default)]
    pub insecure_skip_verify: bool,
    /// Require the system's UUID to be the Node's systemUUID, in either byte order.
    #[serde(default = "yes")]
    pub verify_identity: bool,
    /// Once the grace period has ended, force the machine off, and then poll until the BMC says Off.
    #[serde(default = "yes")]
    pub power_off: bool,
    /// If the operator powered the machine off, power it on again once its VolumeAttachments are gone.
    #[serde(default)]
    pub power_on_after: bool,
}

impl MethodSettings for RedfishSpec {
    fn evidence(&self) -> Evidence {
        Evidence::Redfish
    }

    fn covers(&self, node: &str) -> bool {
        self.url.is_some() || self.nodes.contains_key(node)
    }

    fn url(&self, node: &str) -> Option<String> {
        Some(fill_in(self.nodes.get(node).or(self.url.as_ref())?, node))
    }

    fn powers_off(&self) -> bool {
        self.power_off
    }

    fn powers_on(&self) -> bool {
        self.power_on_after
    }

    fn verifies_identity(&self) -> bool {
        self.verify_identity
    }

    fn settings_for(&self, node: &str) -> Value {
        let switches = [self.insecure_skip_verify, self.verify_identity, self.power_off, self.power_on_after];
        json!([self.url(node), self.secret_name, switches])
    }

    fn check(&self) -> Result<(), Problem> {
        Problem::unless(self.url.is_some() || !self.nodes.is_empty(), "redfish", NO_ADDRESS)?;
        Problem::if_longer(self.nodes.len(), MAX_NODES, "redfish.nodes")?;
        self.url.iter().try_for_each(|url| check_url(url, "redfish.url"))?;
        self.nodes.iter().try_for_each(|(node, url)| check_url(url, &format!("redfish.nodes.{node}")))?;
        check_name(&self.secret_name, "redfish.secretName")
    }

    fn risks(&self) -> Vec<Risk> {
        vec![
            in_the_clear(&self.url, "redfish.url"),
            one_address(self.url.as_ref(), "redfish.url"),
            in_the_clear(self.nodes.values(), "redfish.nodes"),
            (
                self.insecure_skip_verify,
                "redfish.insecureSkipVerify",
                "whoever can intercept the connection gets the password; put ca.crt in the Secret",
            ),
            (
                !self.verify_identity,
                "redfish.verifyIdentity",
                "without it, a wrong address can power off the wrong machine",
            ),
        ]
    }
}

/// Uses `pattern`, because a CEL rule for this many addresses exceeds the API server's cost limit.
fn nodes_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": MAX_NODES,
        "additionalProperties": {"type": "string", "maxLength": MAX_URL, "pattern": URL_PATTERN},
    })
}
