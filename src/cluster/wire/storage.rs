//! PersistentVolumes and VolumeAttachments.

use serde::Deserialize;
use serde_json::Result;

use super::source::Source;
use crate::client::{FromApiObject, Ignored, Metadata, qualified};
use crate::model::drivers::{self, Detach};
use crate::model::{Access, Attachment, Name, NodeAffinity, Volume};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    claim_ref: ClaimRef,
    access_modes: Vec<String>,
    mount_options: Vec<String>,
    #[serde(flatten)]
    source: Source,
    local: Option<Ignored>,
    host_path: Option<Ignored>,
    pub node_affinity: VolumeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeAffinity {
    pub required: NodeAffinity,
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
        let source = spec.source.driver().map(|(driver, fields)| (driver, fields.settings()));
        let has_cache = source.as_ref().is_some_and(|(driver, it)| drivers::has_write_back_cache(driver, it));
        Ok(Self {
            name: metadata.name,
            claim: qualified(&spec.claim_ref.namespace, &spec.claim_ref.name),
            bound: status.phase == "Bound",
            in_use_name: spec.source.in_use_name(),
            required_labels: spec.node_affinity.required.required_labels(),
            is_local: spec.local.is_some() || spec.host_path.is_some() || has_cache,
            driver: source.as_ref().map_or("", |(driver, _)| driver).into(),
            access: access(&spec.access_modes),
            detach: source.map_or(Detach::Unfenced, |(driver, settings)| drivers::detach(driver, &settings)),
            uses_rdma: spec.source.uses_rdma()
                || spec.mount_options.iter().any(|option| option.contains("rdma")),
            is_attached_in_tree: spec.source.is_attached_in_tree(),
        })
    }
}

/// A mode that we do not know is taken to let many nodes write.
fn access(modes: &[String]) -> Access {
    let mut widest = Access::OneNode;
    for mode in modes {
        match mode.as_str() {
            "ReadWriteOnce" | "ReadWriteOncePod" => {}
            "ReadOnlyMany" => widest = Access::ReadOnlyMany,
            _ => return Access::ReadWriteMany,
        }
    }
    widest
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::read;
    use super::*;

    #[test]
    fn a_volumes_driver_access_and_cache_are_read_from_csi_and_in_tree_sources() {
        use {Access::*, Detach::*};
        let google = "pd.csi.storage.gke.io";
        let cached = json!({"csi": {"driver": google, "volumeAttributes": {"data-cache-mode": "writeback"}}});
        let (once, also_read) = (json!(["ReadWriteOncePod"]), json!(["ReadWriteOnce", "ReadOnlyMany"]));
        for (mut spec, modes, expected) in [
            (json!({"csi": {"driver": google}}), &once, (google, OneNode, Final, false)),
            (json!({"gcePersistentDisk": {"pdName": "d"}}), &also_read, (google, ReadOnlyMany, Final, false)),
            (cached, &once, (google, OneNode, Unfenced, true)),
            (
                json!({"nfs": {"path": "/d"}}),
                &json!(["ReadWriteMany"]),
                ("nfs", ReadWriteMany, Unfenced, false),
            ),
            (json!({"flexVolume": {"driver": google}}), &once, ("flexVolume", OneNode, Unfenced, false)),
            (json!({"quobyte": {}}), &json!(["Later"]), ("", ReadWriteMany, Unfenced, false)),
        ] {
            spec["accessModes"] = modes.clone();
            let volume: Volume = read(json!({"metadata": {}, "spec": spec}));
            assert_eq!((&*volume.driver, volume.access, volume.detach, volume.is_local), expected, "{spec}");
        }
    }

    #[test]
    fn rdma_is_found_in_mount_options_and_in_a_drivers_attributes_but_not_in_a_name() {
        let with = |attributes| json!({"csi": {"driver": "d.io", "volumeAttributes": attributes}});
        for (spec, expected) in [
            (json!({"nfs": {}, "mountOptions": ["proto=rdma"]}), true),
            (with(json!({"mountOptions": "vers=4,rdma"})), true),
            (with(json!({"transports": "RDMA://10.0.0.5:4420"})), true),
            (with(json!({"transport": "tcp", "pool": "rdma-tests"})), false),
        ] {
            assert_eq!(read::<Volume>(json!({"metadata": {}, "spec": spec})).uses_rdma, expected, "{spec}");
        }
    }
}
