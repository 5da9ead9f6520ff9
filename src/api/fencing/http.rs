//! The settings of the `http` method.

mod requests;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

pub use self::requests::{CREDENTIALS, HttpMethod, HttpRead, HttpSwitch};
use super::addresses::*;
use super::power_on::PowerOnAfter;
use super::template::*;
use super::timeout::Timeout;
use super::{Abilities, Caution, Device, MethodSettings, is_default, yes};
use crate::api::Problem;

const NO_SWITCH_ON: &str = "needs switchOn, since it has read and powerOnAfter";

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": HAS_ADDRESS_RULE, "message": NO_ADDRESS},
    {
        "rule": "has(self.switchOn) || !has(self.read) || !has(self.powerOnAfter) || !self.powerOnAfter",
        "message": NO_SWITCH_ON,
    },
]))]
#[non_exhaustive]
pub struct HttpSpec {
    /// The device's address. Without read, a GET there must answer {"power":"On"} or {"power":"Off"}. {node} stands for the node's name.
    #[schemars(transform = URL.on_field())]
    pub url: Option<String>,
    /// Addresses for individual nodes, by node name. They take precedence over url.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "nodes_schema")]
    pub nodes: BTreeMap<String, String>,
    /// A Secret in the operator's namespace with token, or with username and password, and optionally ca.crt. {node} stands for the node's name.
    #[schemars(transform = OBJECT_NAME.on_field())]
    pub secret_name: Option<String>,
    /// How the Secret's username and password are sent: by Basic authentication, or by Digest authentication with SHA-256. The default is Basic, unless the Secret has a token, or has ca.crt while there is no read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authentication: Option<Authentication>,
    /// Accept any certificate. Whoever can intercept the connection then gets the credentials, and can fake proof.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure_skip_verify: bool,
    /// How to read the power state of a device that has an API of its own.
    pub read: Option<HttpRead>,
    /// The request that switches the power off. Without read, the default is a POST of {"power":"Off"}. With read and no switchOff, the method only reads.
    pub switch_off: Option<HttpSwitch>,
    /// The request that switches the power on, for powerOnAfter. Without read, the default is a POST of {"power":"On"}.
    pub switch_on: Option<HttpSwitch>,
    /// Once the grace period has ended, switch the power off, and then poll until the answer is Off.
    #[serde(default = "yes")]
    pub power_off: bool,
    /// If the operator switched the power off, switch it on again once the node's VolumeAttachments are gone. The default is true, unless the method has read and no switchOn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub power_on_after: PowerOnAfter,
    /// The time limit for each request, from 1s to 5m. The default is 30s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Authentication {
    Basic,
    Digest,
}

impl HttpSpec {
    fn can_switch_on(&self) -> bool {
        self.read.is_none() || self.switch_on.is_some()
    }

    fn switches(&self) -> impl Iterator<Item = (&'static str, &HttpSwitch)> {
        let switches = [("switchOff", &self.switch_off), ("switchOn", &self.switch_on)];
        switches.into_iter().filter_map(|(field, switch)| Some((field, switch.as_ref()?)))
    }

    /// Whether nodes that share an address are told apart by the requests. Each request must name the node,
    /// or it would read or switch the same outlet for all of them.
    fn requests_name_node(&self) -> bool {
        self.read.as_ref().is_some_and(HttpRead::names_node) && self.switches().all(|it| it.1.names_node())
    }
}

impl MethodSettings for HttpSpec {
    fn abilities(&self) -> Abilities {
        Abilities {
            powers_off: self.power_off && (self.read.is_none() || self.switch_off.is_some()),
            powers_on: self.power_on_after.is_wanted() && self.can_switch_on(),
            connection: Some(self.timeout.connection(self.insecure_skip_verify)),
            ..Abilities::default()
        }
    }

    fn addresses(&self) -> Option<Addresses<'_>> {
        Some(Addresses { url: &self.url, nodes: &self.nodes })
    }

    fn device(&self, node: &str) -> Option<Device> {
        let device = Device::at(&self.urls(node).pop()?);
        let Some(read) = &self.read else { return Some(device) };
        let target = fill_in(&format!("{}{}#{}", device.target, read.path, read.pointer), node);
        Some(Device { target: target.into(), ..device })
    }

    fn switched_devices(&self, node: &str) -> Vec<Device> {
        let Some(device) = self.urls(node).pop().map(|url| Device::at(&url)) else { return Vec::new() };
        let requests = self.switches().map(|(_, it)| json!([device.target, it.path, it.body]).to_string());
        requests.map(|it| Device { target: fill_in(&it, node).into(), ..device.clone() }).collect()
    }

    fn settings_for(&self, node: &str) -> Value {
        let released = json!([self.urls(node).pop(), self.secret_name, self.power_off]);
        let requests = (self.read.as_ref(), self.switch_off.as_ref(), self.switch_on.as_ref());
        let power_on_after = self.power_on_after.is_asked_for();
        let added = (requests, self.authentication, self.insecure_skip_verify, power_on_after, self.timeout);
        if is_default(&added) { released } else { json!([released, added]) }
    }

    fn check(&self) -> Result<(), Problem> {
        self.addresses().iter().try_for_each(Addresses::check)?;
        self.secret_name.iter().try_for_each(|name| OBJECT_NAME.check(name, "secretName"))?;
        self.read.iter().try_for_each(|read| read.check().map_err(|it| it.under("read")))?;
        self.switches().try_for_each(|(field, switch)| switch.check().map_err(|it| it.under(field)))?;
        Problem::unless(self.can_switch_on() || !self.power_on_after.is_asked_for(), "", NO_SWITCH_ON)?;
        self.timeout.check()
    }

    fn risks(&self) -> Vec<Caution> {
        let mut risks =
            Vec::from_iter(self.addresses().iter().flat_map(|it| it.risks(self.requests_name_node())));
        risks.push(any_certificate(self.insecure_skip_verify));
        let only_reads = "is set without switchOff, so a node that still runs is never switched off";
        risks.push((self.power_off && !self.abilities().powers_off, "read", only_reads));
        risks.push(password_in(self.read.iter().map(|read| &read.path), "read"));
        for (field, HttpSwitch { path, body, .. }) in self.switches() {
            let is_unfilled = body.iter().any(|it| CREDENTIALS.iter().any(|(_, name)| it.contains(name)));
            let unfilled = "has a credential's placeholder in its body, where only {node} is filled in";
            risks.extend([password_in([path], field), (is_unfilled, field, unfilled)]);
        }
        risks
    }
}
