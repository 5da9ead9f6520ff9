//! Records and policy status, read as JSON so that the lab shares no type with the operator.

use std::fmt;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;

pub(crate) fn policy_resource() -> ApiResource {
    resource("NodeRecoveryPolicy")
}

pub(crate) fn record_resource() -> ApiResource {
    resource("NodeRecovery")
}

pub(crate) fn watchdog_resource() -> ApiResource {
    resource("NodeWatchdog")
}

fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("noderecovery.dev", "v1alpha1", kind))
}

/// A NodeRecovery, a NodeRecoveryPolicy or a NodeWatchdog. What is missing reads as null, or as empty.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub name: String,
    pub generation: i64,
    pub spec: Value,
    pub status: Value,
}

impl Report {
    pub fn phase(&self) -> &str {
        text(&self.status["phase"])
    }

    pub fn reason(&self) -> &str {
        text(&self.status["reason"])
    }

    fn timeline(&self) -> &[Value] {
        self.list("timeline")
    }

    /// The phases that it went through, in order.
    pub fn phases(&self) -> Vec<&str> {
        let mut phases: Vec<_> = self.timeline().iter().map(|step| text(&step["phase"])).collect();
        phases.dedup();
        phases
    }

    /// What became of a pod of the default namespace.
    pub fn pod(&self, name: &str) -> &Value {
        self.entry("pods", "name", &format!("default/{name}"))
    }

    pub fn volume(&self, name: &str) -> &Value {
        self.entry("volumes", "name", name)
    }

    pub fn warns(&self, reason: &str) -> bool {
        !self.entry("warnings", "reason", reason).is_null()
    }

    pub fn condition(&self, kind: &str) -> &Value {
        self.entry("conditions", "type", kind)
    }

    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    /// A node's entry in a policy's status.
    pub fn node(&self, name: &str) -> &Value {
        self.entry("nodes", "name", name)
    }

    fn list(&self, field: &str) -> &[Value] {
        self.status[field].as_array().map_or(&[], Vec::as_slice)
    }

    fn entry(&self, list: &str, key: &str, value: &str) -> &Value {
        self.list(list).iter().find(|entry| entry[key] == value).unwrap_or(&Value::Null)
    }
}

impl From<&DynamicObject> for Report {
    fn from(object: &DynamicObject) -> Self {
        Self {
            name: object.metadata.name.clone().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
            spec: object.data["spec"].clone(),
            status: object.data["status"].clone(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.status)
    }
}

/// A JSON string, or the empty string for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
