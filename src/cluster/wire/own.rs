//! Our custom resources. They are read leniently, so that one bad object cannot break a whole list.

use serde::Deserialize;
use serde_json::{Result, Value, json};

use crate::api::{self, PolicyStatus, RecordSpec, RecordStatus};
use crate::client::{FromApiObject, Ignored, Metadata};
use crate::model::{Policy, Record, WholeRecord};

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
        // Hundreds of ended records are cached only until they expire, so their details are dropped.
        if let Some((_, status)) = &mut content
            && Self::is_final(status)
        {
            (status.timeline, status.pods, status.volumes) = Default::default();
        }
        Ok(Self { version: metadata.version(), name: metadata.name, uid: metadata.uid, content })
    }
}

#[derive(Default, Deserialize)]
pub struct RecordAnnotations {
    #[serde(default, rename = "noderecovery.dev/acknowledged")]
    acknowledged: String,
}

impl FromApiObject for WholeRecord {
    const GROUP: &str = Record::GROUP;
    const VERSION: &str = Record::VERSION;
    const PLURAL: &str = Record::PLURAL;
    type Annotations = RecordAnnotations;
    type Spec = Value;
    type Status = Value;

    fn read(metadata: Metadata<RecordAnnotations>, spec: Value, status: Value) -> Result<Self> {
        Ok(Self {
            name: metadata.name,
            content: content(&spec, &status),
            acknowledged: metadata.annotations.acknowledged,
        })
    }
}

fn content(spec: &Value, status: &Value) -> Option<(RecordSpec, RecordStatus)> {
    RecordSpec::deserialize(spec).ok().zip(RecordStatus::deserialize(status).ok())
}
