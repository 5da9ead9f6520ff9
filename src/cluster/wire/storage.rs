//! PersistentVolumes and VolumeAttachments.

use k8s_openapi::api::core::v1::VolumeNodeAffinity;
use serde::Deserialize;
use serde_json::Result;

use super::{FromApiObject, Ignored, Metadata, qualified, required_labels, source::Source};
use crate::model::{Attachment, Name, Volume};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    claim_ref: ClaimRef,
    #[serde(flatten)]
    source: Source,
    local: Option<Ignored>,
    host_path: Option<Ignored>,
    node_affinity: VolumeNodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeStatus {
    phase: String,
}

impl FromApiObject for Volume {
    const GROUP: &str = "";
    const PLURAL: &str = "persistentvolumes";
    type Annotations = Ignored;
    type Spec = VolumeSpec;
    type Status = VolumeStatus;

    fn read(metadata: Metadata<Ignored>, spec: VolumeSpec, status: VolumeStatus) -> Result<Self> {
        Ok(Self {
            name: metadata.name,
            claim: qualified(&spec.claim_ref.namespace, &spec.claim_ref.name),
            bound: status.phase == "Bound",
            in_use_name: spec.source.in_use_name(),
            required_labels: required_labels(spec.node_affinity.required.as_ref()),
            is_local: spec.local.is_some() || spec.host_path.is_some(),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    node_name: Name,
    source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentStatus {
    attached: bool,
    attach_error: Option<DriverError>,
    detach_error: Option<DriverError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DriverError {
    message: Name,
}

impl FromApiObject for Attachment {
    const GROUP: &str = "storage.k8s.io";
    const PLURAL: &str = "volumeattachments";
    type Annotations = Ignored;
    type Spec = AttachmentSpec;
    type Status = AttachmentStatus;

    fn read(metadata: Metadata<Ignored>, spec: AttachmentSpec, status: AttachmentStatus) -> Result<Self> {
        Ok(Self {
            name: metadata.name,
            uid: metadata.uid,
            node: spec.node_name,
            volume: spec.source.persistent_volume_name,
            attached: status.attached,
            detaching: metadata.deletion_timestamp.is_some(),
            attach_error: status.attach_error.map(|error| error.message),
            detach_error: status.detach_error.map(|error| error.message),
        })
    }
}
