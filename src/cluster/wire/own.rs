//! Our own kinds. They are read leniently, so that one bad object cannot break a whole list.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Metadata, Nothing, View};
use crate::{
    api::{self, PolicyStatus, RecordSpec, RecordStatus},
    model::{Policy, Record, UnknownFields},
};

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "noderecovery.dev/paused")]
    paused: Option<String>,
}

impl View for Box<Policy> {
    const GROUP: &str = api::GROUP;
    const VERSION: &str = api::VERSION;
    const PLURAL: &str = "noderecoverypolicies";
    type Annotations = Annotations;
    type Spec = Value;
    type Status = Value;

    fn read(metadata: Metadata<Annotations>, spec: Value, status: Value) -> Self {
        let spec = if spec.is_null() { json!({}) } else { spec };
        Box::new(Policy {
            generation: metadata.generation,
            paused: metadata.annotations.paused,
            status: PolicyStatus::deserialize(status).unwrap_or_default(),
            ..Policy::read(metadata.name, metadata.uid, &spec)
        })
    }
}

impl View for Record {
    const GROUP: &str = api::GROUP;
    const VERSION: &str = api::VERSION;
    const PLURAL: &str = "noderecoveries";
    const PAGE_SIZE: u32 = 50;
    type Annotations = Nothing;
    type Spec = Value;
    type Status = Value;

    fn read(metadata: Metadata<Nothing>, spec: Value, status: Value) -> Self {
        let stored = json!([spec, status]);
        let mut content = <(RecordSpec, RecordStatus)>::deserialize(&stored).ok();
        let unknown = match &mut content {
            // Hundreds of ended records are held only to be expired.
            Some((_, status)) if status.ended_at.is_some() => {
                (status.timeline, status.pods, status.volumes) = Default::default();
                UnknownFields::default()
            }
            Some(content) => UnknownFields::find(stored, content),
            None => UnknownFields::default(),
        };
        Self { version: metadata.version(), name: metadata.name, uid: metadata.uid, content, unknown }
    }
}
