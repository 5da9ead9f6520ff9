//! NodeWatchdog is the one resource that both the operator and the agent read and write.

use kube::core::Request;
use serde::Deserialize;
use serde_json::{Result, Value, json};

use super::decode::{FromApiObject, Ignored, Metadata};
use crate::api::{self, API_VERSION, WATCHDOG_KIND};
use crate::model::Watchdog;

impl FromApiObject for Box<Watchdog> {
    const GROUP: &str = api::GROUP;
    const VERSION: &str = api::VERSION;
    const PLURAL: &str = "nodewatchdogs";
    const PAGE_SIZE: u32 = 100;
    type Annotations = Ignored;
    type Spec = Value;
    type Status = Value;

    /// A part that cannot be read counts as empty, which neither arms a node nor proves anything.
    fn read(metadata: Metadata<Ignored>, spec: Value, status: Value) -> Result<Self> {
        Ok(Box::new(Watchdog {
            version: metadata.version(),
            node: metadata.name,
            uid: metadata.uid,
            spec: Deserialize::deserialize(&spec).unwrap_or_default(),
            status: Deserialize::deserialize(&status).unwrap_or_default(),
        }))
    }
}

pub fn watchdogs() -> Request {
    <Box<Watchdog>>::request(None)
}

/// `part` is `spec` or `status`.
pub fn watchdog_manifest(metadata: Value, part: &str, content: Value) -> Vec<u8> {
    json!({"apiVersion": API_VERSION, "kind": WATCHDOG_KIND, "metadata": metadata, part: content})
        .to_string()
        .into()
}
