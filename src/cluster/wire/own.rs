//! Our custom resources. They are read leniently, so that one bad object cannot break a whole list.

use serde::Deserialize;
use serde_json::{Result, Value, json};

use super::{FromApiObject, Ignored, Metadata};
use crate::{
    api::{self, PolicyStatus, RecordSpec, RecordStatus},
    model::{Policy, Record, UnknownFields, Watchdog, WholeRecord},
};

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "noderecovery.dev/paused")]
    paused: Option<String>,
}

impl FromApiObject for Box<Policy> {
    const GROUP: &str = api::GROUP;
    const VERSION: &str = api::VERSION;
    const PLURAL: &str = "noderecoverypolicies";
    type Annotations = Annotations;
    type Spec = Value;
    type Status = Value;

    fn read(metadata: Metadata<Annotations>, spec: Value, status: Value) -> Result<Self> {
        let spec = if spec.is_null() { json!({}) } else { spec };
        Ok(Box::new(Policy {
            generation: metadata.generation,
            paused: metadata.annotations.paused.as_deref().map(Into::into),
            status: PolicyStatus::deserialize(status).unwrap_or_default(),
            ..Policy::read(metadata.name, metadata.uid, &spec)
        }))
    }
}

impl FromApiObject for Record {
    const GROUP: &str = api::GROUP;
    const VERSION: &str = api::VERSION;
    const PLURAL: &str = "noderecoveries";
    const PAGE_SIZE: u32 = 50;
    type Annotations = Ignored;
    type Spec = Value;
    type Status = Value;

    fn read(metadata: Metadata<Ignored>, spec: Value, status: Value) -> Result<Self> {
        let mut content = content(&spec, &status);
        let unknown = match &mut content {
            // Hundreds of ended records are cached only until they expire, so their details are dropped.
            Some((_, status)) if Self::is_final(status) => {
                (status.timeline, status.pods, status.volumes) = Default::default();
                UnknownFields::default()
            }
            Some(content) => {
                UnknownFields::find(json!({"spec": spec, "status": status}), &Self::body(content))
            }
            None => UnknownFields::default(),
        };
        Ok(Self { version: metadata.version(), name: metadata.name, uid: metadata.uid, content, unknown })
    }
}

impl FromApiObject for WholeRecord {
    const GROUP: &str = Record::GROUP;
    const VERSION: &str = Record::VERSION;
    const PLURAL: &str = Record::PLURAL;
    const PAGE_SIZE: u32 = Record::PAGE_SIZE;
    type Annotations = Ignored;
    type Spec = Value;
    type Status = Value;

    fn read(_: Metadata<Ignored>, spec: Value, status: Value) -> Result<Self> {
        Ok(Self(content(&spec, &status)))
    }
}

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

fn content(spec: &Value, status: &Value) -> Option<(RecordSpec, RecordStatus)> {
    RecordSpec::deserialize(spec).ok().zip(RecordStatus::deserialize(status).ok())
}

#[cfg(test)]
mod tests {
    use super::{super::read, *};
    use crate::api::PodFate;

    #[test]
    fn what_a_later_release_added_to_a_record_survives_a_rewrite() {
        let spec = json!({"nodeName": "n", "nodeUID": "u", "policyName": "p", "later": "a"});
        let mut status = json!({
            "phase": "Clearing", "reason": "DeletingPods", "message": "", "mode": "Enforce",
            "startedAt": "2026-01-02T03:04:05Z", "later": 3,
            "pods": [{"name": "shop/db-0", "uid": "p1", "fate": "Pending", "later": {"a": 1}}],
        });
        let record: Record = read(json!({"metadata": {}, "spec": spec, "status": status}));
        let mut content = record.content.unwrap();
        content.1.pods[0].fate = PodFate::ForceDeleted;
        status["pods"][0]["fate"] = "ForceDeleted".into();
        assert_eq!(record.unknown.around(&Record::body(&content)), json!({"spec": spec, "status": status}));
    }
}
