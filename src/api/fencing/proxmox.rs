//! The settings of the `proxmox` method.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use derive_more::Display;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::addresses::*;
use super::power_on::PowerOnAfter;
use super::template::*;
use super::timeout::Timeout;
use super::{Abilities, Caution, Device, MethodSettings, is_default, yes};
use crate::api::Problem;
use crate::api::text::TextRule;

const MAX_URLS: usize = 8;
const VM_IDS: RangeInclusive<u32> = 100..=999_999_999;
const VM_NAME: TextRule = TextRule {
    pattern: "^([A-Za-z0-9]|[{]node[}])(-*([A-Za-z0-9]|[{]node[}]))*\
              ([.]([A-Za-z0-9]|[{]node[}])(-*([A-Za-z0-9]|[{]node[}]))*)*$",
    fix: "must be a VM's name, of letters, digits, - and ., in which only {node} is filled in",
    ..OBJECT_NAME
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProxmoxSpec {
    /// The API addresses of the hosts of one Proxmox VE cluster, such as https://pve1.example.com:8006. Give several, so that a dead host does not take the only one.
    #[schemars(length(min = 1, max = MAX_URLS), transform = URL.on_field())]
    pub urls: Vec<String>,
    /// A Secret in the operator's namespace with token, as USER@REALM!ID=SECRET, and optionally ca.crt. The token needs VM.Audit and VM.PowerMgmt on the VMs.
    #[schemars(transform = OBJECT_NAME.on_field())]
    pub secret_name: String,
    /// The name of the node's VM, in which {node} stands for the node's name. The VM's SMBIOS UUID must be the Node's systemUUID.
    #[serde(default = "named_after_the_node")]
    #[schemars(transform = VM_NAME.on_field())]
    pub vm_name: String,
    /// VM IDs for individual nodes, by node name. They take precedence over vmName.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "vm_ids_schema")]
    pub nodes: BTreeMap<String, u32>,
    /// Accept any certificate. Whoever can intercept the connection then gets the token, and can fake proof.
    #[serde(default)]
    pub insecure_skip_verify: bool,
    /// Once the grace period has ended, stop the VM, and then poll until it is stopped.
    #[serde(default = "yes")]
    pub power_off: bool,
    /// If the operator stopped the VM, start it again once its VolumeAttachments are gone. The default is true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub power_on_after: PowerOnAfter,
    /// The time limit for each request, from 1s to 5m.
    #[serde(default)]
    pub timeout: Timeout,
}

/// How the policy names a node's VM.
#[derive(Clone, Debug, PartialEq, Display)]
pub enum VmChoice {
    #[display("the ID {_0}")]
    Id(u32),
    #[display("the name {_0}")]
    Name(String),
}

impl ProxmoxSpec {
    pub(crate) fn vm_of(&self, node: &str) -> VmChoice {
        let by_name = || VmChoice::Name(fill_in(&self.vm_name, node));
        self.nodes.get(node).copied().map_or_else(by_name, VmChoice::Id)
    }
}

impl MethodSettings for ProxmoxSpec {
    fn abilities(&self) -> Abilities {
        Abilities {
            powers_off: self.power_off,
            powers_on: self.power_on_after.is_wanted(),
            verifies_identity: true,
            connection: Some(self.timeout.connection(self.insecure_skip_verify)),
            ..Abilities::default()
        }
    }

    fn urls(&self, node: &str) -> Vec<String> {
        self.urls.iter().map(|url| fill_in(url, node)).collect()
    }

    /// The hosts are one service, so the order of their addresses does not matter.
    fn device(&self, node: &str) -> Option<Device> {
        let address = self.urls(node).into_iter().min()?;
        Some(Device { target: self.vm_of(node).to_string().into(), ..Device::at(&address) })
    }

    fn settings_for(&self, node: &str) -> Value {
        let switches = [self.insecure_skip_verify, self.power_off, self.power_on_after.is_asked_for()];
        json!([self.urls(node), self.secret_name, self.vm_of(node).to_string(), switches, self.timeout])
    }

    fn check(&self) -> Result<(), Problem> {
        Problem::unless(!self.urls.is_empty(), "urls", "must have at least 1 item")?;
        URL.check_list(&self.urls, MAX_URLS, "urls")?;
        OBJECT_NAME.check(&self.secret_name, "secretName")?;
        VM_NAME.check(&self.vm_name, "vmName")?;
        Problem::if_longer(self.nodes.len(), MAX_NODES, "nodes")?;
        let bad_id = format!("must be a VM's ID, from {} to {}", VM_IDS.start(), VM_IDS.end());
        for (node, id) in &self.nodes {
            Problem::unless(VM_IDS.contains(id), &format!("nodes.{node}"), &bad_id)?;
        }
        self.timeout.check()
    }

    fn risks(&self) -> Vec<Caution> {
        vec![
            in_the_clear(&self.urls, "urls"),
            (self.urls.len() == 1, "urls", "has one address, so no VM can be fenced while that host is down"),
            (
                !self.vm_name.contains(NODE),
                "vmName",
                "has no {node}, and a method is not used for nodes that share a VM",
            ),
            any_certificate(self.insecure_skip_verify),
        ]
    }
}

fn named_after_the_node() -> String {
    NODE.to_owned()
}

fn vm_ids_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": MAX_NODES,
        "additionalProperties": {"type": "integer", "minimum": VM_IDS.start(), "maximum": VM_IDS.end()},
    })
}
