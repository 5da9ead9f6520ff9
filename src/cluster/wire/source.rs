//! The kinds of storage outside a node, in a PersistentVolume or inline in a pod.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::drivers::Settings;
use crate::model::{InUseName, Name};

/// CSI volumes and the in-tree volume types. The cloud providers' types keep their in-tree spec, but
/// Kubernetes hands them to the CSI driver that they migrated to.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    csi: Option<Fields>,
    iscsi: Option<Fields>,
    fc: Option<Fields>,
    rbd: Option<Fields>,
    aws_elastic_block_store: Option<Fields>,
    azure_disk: Option<Fields>,
    cinder: Option<Fields>,
    gce_persistent_disk: Option<Fields>,
    portworx_volume: Option<Fields>,
    vsphere_volume: Option<Fields>,
    azure_file: Option<Fields>,
    nfs: Option<Fields>,
    cephfs: Option<Fields>,
    glusterfs: Option<Fields>,
    flex_volume: Option<Fields>,
}

/// The fields of all volume types together. Each type uses only a few of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fields {
    pub read_only: bool,
    driver: String,
    volume_attributes: BTreeMap<String, String>,
    #[serde(
        alias = "volumeHandle",
        alias = "volumeID",
        alias = "diskURI",
        alias = "pdName",
        alias = "volumePath"
    )]
    #[serde(alias = "iqn", alias = "image")]
    id: String,
    target_portal: String,
    pool: String,
    lun: i32,
    #[serde(rename = "targetWWNs")]
    target_wwns: Vec<String>,
    wwids: Vec<String>,
}

impl Fields {
    pub fn settings(&self) -> Settings<'_> {
        Settings { handle: &self.id, attributes: &self.volume_attributes }
    }
}

impl Source {
    /// The name of the volume's CSI driver, or else the key of its in-tree type.
    pub fn driver(&self) -> Option<(&str, &Fields)> {
        let kinds = [
            (self.csi.as_ref().map_or("", |it| &it.driver), &self.csi),
            ("ebs.csi.aws.com", &self.aws_elastic_block_store),
            ("disk.csi.azure.com", &self.azure_disk),
            ("file.csi.azure.com", &self.azure_file),
            ("cinder.csi.openstack.org", &self.cinder),
            ("pd.csi.storage.gke.io", &self.gce_persistent_disk),
            ("pxd.portworx.com", &self.portworx_volume),
            ("csi.vsphere.vmware.com", &self.vsphere_volume),
            ("iscsi", &self.iscsi),
            ("fc", &self.fc),
            ("rbd", &self.rbd),
            ("nfs", &self.nfs),
            ("cephfs", &self.cephfs),
            ("glusterfs", &self.glusterfs),
            ("flexVolume", &self.flex_volume),
        ];
        kinds.into_iter().find_map(|(driver, fields)| Some((driver, fields.as_ref()?)))
    }

    /// Whether a CSI driver is told to use RDMA. Each driver has its own key for that.
    pub fn uses_rdma(&self) -> bool {
        let has = |text: &str, word: &str| text.to_ascii_lowercase().contains(word);
        let is_about_mounting = |key: &str| ["option", "transport", "proto"].iter().any(|it| has(key, it));
        let mut attributes = self.csi.iter().flat_map(|it| &it.volume_attributes);
        attributes.any(|(key, value)| is_about_mounting(key) && has(value, "rdma"))
    }

    /// Whether Kubernetes attaches the volume by itself, with no CSI driver and no VolumeAttachment.
    pub fn is_attached_in_tree(&self) -> bool {
        self.iscsi.is_some() || self.fc.is_some() || self.rbd.is_some()
    }

    /// Returns how the volume is named in `volumesInUse`, or `None` if it is never attached. An inline
    /// CSI volume has no handle and is never attached.
    pub fn in_use_name(&self) -> Option<InUseName> {
        let ending = |kind: &Option<Fields>, format: fn(&Fields) -> String| kind.as_ref().map(format);
        let by_handle = |it: &Fields| format!("^{}", it.id);
        let endings = [
            self.csi.as_ref().filter(|it| !it.id.is_empty()).map(|it| format!("/{}^{}", it.driver, it.id)),
            ending(&self.iscsi, |it| format!("/{}:{}:{}", it.target_portal, it.id, it.lun)),
            ending(&self.fc, |it| match it.target_wwns.is_empty() {
                true => format!("/[{}]", it.wwids.join(" ")),
                false => format!("/[{}]:{}", it.target_wwns.join(" "), it.lun),
            }),
            ending(&self.rbd, |it| format!("/{}:{}", it.pool, it.id)),
            ending(&self.aws_elastic_block_store, |it| {
                format!("^{}", it.id.trim_end_matches('/').rsplit('/').next().unwrap_or_default())
            }),
            ending(&self.gce_persistent_disk, |it| format!("/disks/{}", it.id)),
            ending(&self.azure_disk, by_handle),
            ending(&self.cinder, by_handle),
            ending(&self.portworx_volume, by_handle),
            ending(&self.vsphere_volume, by_handle),
        ];
        endings.into_iter().flatten().next().map(|ending| InUseName::ending_in(Name::from(ending)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::read;
    use crate::model::{Pod, Volume};

    #[test]
    fn each_kind_of_volume_is_found_under_the_name_that_the_kubelet_gives_it() {
        let csi = "kubernetes.io/csi";
        let kinds = [
            (json!({"csi": {"driver": "d.io", "volumeHandle": "h"}}), format!("{csi}/d.io^h")),
            (
                json!({"iscsi": {"targetPortal": "san:3260", "iqn": "iqn.2001-04.com.example:db", "lun": 2}}),
                "kubernetes.io/iscsi/san:3260:iqn.2001-04.com.example:db:2".into(),
            ),
            (
                json!({"fc": {"targetWWNs": ["5001", "5002"], "lun": 3}}),
                "kubernetes.io/fc/[5001 5002]:3".into(),
            ),
            (json!({"fc": {"wwids": ["3600"]}}), "kubernetes.io/fc/[3600]".into()),
            (json!({"rbd": {"pool": "rbd", "image": "db"}}), "kubernetes.io/rbd/rbd:db".into()),
            (
                json!({"awsElasticBlockStore": {"volumeID": "aws://eu-west-1a/vol-1"}}),
                format!("{csi}/ebs.csi.aws.com^vol-1"),
            ),
            (
                json!({"gcePersistentDisk": {"pdName": "db"}}),
                format!("{csi}/pd.csi.storage.gke.io^projects/UNSPECIFIED/zones/z/disks/db"),
            ),
            (
                json!({"azureDisk": {"diskName": "x", "diskURI": "/subscriptions/s/x"}}),
                format!("{csi}/disk.csi.azure.com^/subscriptions/s/x"),
            ),
            (json!({"cinder": {"volumeID": "c1"}}), format!("{csi}/cinder.csi.openstack.org^c1")),
            (json!({"portworxVolume": {"volumeID": "p1"}}), format!("{csi}/pxd.portworx.com^p1")),
            (
                json!({"vsphereVolume": {"volumePath": "[ds] db.vmdk"}}),
                format!("{csi}/csi.vsphere.vmware.com^[ds] db.vmdk"),
            ),
        ];
        for (source, own) in &kinds {
            let name = read::<Volume>(json!({"metadata": {}, "spec": source})).in_use_name.unwrap();
            assert!(kinds.iter().all(|(_, listed)| name.matches(listed) == (listed == own)), "{source}");
        }

        let mut inline = kinds[1].0.clone();
        inline["name"] = json!("data");
        let volumes =
            json!([inline, {"name": "secrets", "csi": {"driver": "d.io"}}, {"name": "tmp", "emptyDir": {}}]);
        let pod: Pod = read(json!({"metadata": {}, "spec": {"volumes": volumes}}));
        assert!(matches!(&pod.inline_volumes[..], [name] if name.matches(&kinds[1].1)));
    }
}
