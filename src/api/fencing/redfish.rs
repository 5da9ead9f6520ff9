//! The settings of the `redfish` method.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::addresses::*;
use super::power_on::PowerOnAfter;
use super::template::*;
use super::timeout::Timeout;
use super::{Abilities, Caution, Device, MethodSettings, is_default, provider_of, yes};
use crate::api::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": HAS_ADDRESS_RULE, "message": NO_ADDRESS}]))]
#[non_exhaustive]
pub struct RedfishSpec {
    /// The BMC's address, such as https://{node}-bmc.example.com. The node's system is found there by its UUID. The address of the service root, of the list of systems or of the system itself works too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = URL.on_field())]
    pub url: Option<String>,
    /// Addresses for individual nodes, by node name. They take precedence over url.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "nodes_schema")]
    pub nodes: BTreeMap<String, String>,
    /// A Secret in the operator's namespace with username, password and optionally ca.crt. {node} stands for the node's name.
    #[schemars(transform = OBJECT_NAME.on_field())]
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
    /// If the operator powered the machine off, power it on again once its VolumeAttachments are gone. The default is true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub power_on_after: PowerOnAfter,
    /// The time limit for each request, from 1s to 5m. The default is 30s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Timeout,
}

impl RedfishSpec {
    /// Whether it is the Node's UUID that picks the system, as one BMC can control several.
    fn searches_by_uuid(&self, url: &str) -> bool {
        let path = Device::at(url).target;
        self.verify_identity && ["", "/redfish", "/redfish/v1", "/redfish/v1/Systems"].contains(&&*path)
    }
}

impl MethodSettings for RedfishSpec {
    fn abilities(&self) -> Abilities {
        Abilities {
            powers_off: self.power_off,
            powers_on: self.power_on_after.is_wanted(),
            verifies_identity: self.verify_identity,
            connection: Some(self.timeout.connection(self.insecure_skip_verify)),
            ..Abilities::default()
        }
    }

    fn addresses(&self) -> Option<Addresses<'_>> {
        Some(Addresses { url: &self.url, nodes: &self.nodes })
    }

    fn device(&self, node: &str) -> Option<Device> {
        let url = self.urls(node).pop()?;
        let device = Device::at(&url);
        Some(if self.searches_by_uuid(&url) {
            Device { target: format!("#{node}").into(), ..device }
        } else {
            device
        })
    }

    /// KubeVirtBMC has no UUID to verify, and nothing else speaks Redfish for a KubeVirt VM.
    fn doubt_about(&self, provider_id: &str) -> Option<&'static str> {
        let is_kubevirt = matches!(provider_of(provider_id), "kubevirt" | "harvester");
        (is_kubevirt && !self.verify_identity).then_some(
            "KubeVirtBMC says Off for any VM that is not Ready, even one that runs, so it is no proof. Use another method, such as watchdog",
        )
    }

    fn settings_for(&self, node: &str) -> Value {
        let switches = [
            self.insecure_skip_verify,
            self.verify_identity,
            self.power_off,
            self.power_on_after.is_asked_for(),
        ];
        let released = json!([self.urls(node).pop(), self.secret_name, switches]);
        if is_default(&self.timeout) { released } else { json!([released, self.timeout]) }
    }

    fn check(&self) -> Result<(), Problem> {
        self.addresses().iter().try_for_each(Addresses::check)?;
        self.timeout.check()?;
        OBJECT_NAME.check(&self.secret_name, "secretName")
    }

    fn risks(&self) -> Vec<Caution> {
        let searches = self.url.as_ref().is_some_and(|url| self.searches_by_uuid(url));
        let mut risks = Vec::from_iter(self.addresses().iter().flat_map(|it| it.risks(searches)));
        risks.push(any_certificate(self.insecure_skip_verify));
        let wrong_machine = "is false, so a wrong address can power off the wrong machine";
        risks.push((!self.verify_identity, "verifyIdentity", wrong_machine));
        risks
    }
}
