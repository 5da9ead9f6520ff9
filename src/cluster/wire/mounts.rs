//! The volumes in a pod's spec, and which of them the pod may write to.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::source::{Fields, Source};
use crate::client::Ignored;
use crate::model::{InUseName, InlineVolume};

/// The volume types in which nothing outlives the pod.
const SHORT_LIVED: [&str; 7] =
    ["emptyDir", "configMap", "secret", "downwardAPI", "projected", "image", "gitRepo"];

/// The folders of the operating system, the kubelet, the container runtime and their plugins.
const SYSTEM_PATHS: &[&str] = &[
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/opt/cni",
    "/proc",
    "/run",
    "/sbin",
    "/sys",
    "/usr/bin",
    "/usr/lib",
    "/usr/libexec",
    "/usr/sbin",
    "/usr/share/ca-certificates",
    "/usr/share/zoneinfo",
    "/usr/src",
    "/var/lib/containerd",
    "/var/lib/containers",
    "/var/lib/docker",
    "/var/lib/kubelet",
    "/var/log",
    "/var/run",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub persistent_volume_claim: Option<ClaimSource>,
    pub ephemeral: Option<Ignored>,
    host_path: Option<HostPath>,
    #[serde(flatten)]
    source: Source,
    /// Any type that the fields above do not name, by its key.
    #[serde(flatten)]
    other: BTreeMap<String, OtherSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: String,
    #[serde(default)]
    read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostPath {
    path: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OtherSource {
    read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    volume_mounts: Vec<Mount>,
    volume_devices: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    name: String,
    read_only: bool,
}

impl Volume {
    /// A volume that no container mounts counts as written, because we know nothing of its use.
    pub fn is_read_only(&self, containers: &[&Container]) -> bool {
        let says_so = self.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only)
            || self.source.driver().is_some_and(|(_, Fields { read_only, .. })| *read_only)
            || self.other.values().any(|source| source.read_only);
        let all_uses = containers.iter().flat_map(|it| it.volume_mounts.iter().chain(&it.volume_devices));
        let mut uses = all_uses.filter(|mount| mount.name == self.name).peekable();
        says_so || uses.peek().is_some() && uses.all(|mount| mount.read_only)
    }

    pub fn in_use_name(&self) -> Option<InUseName> {
        self.source.in_use_name()
    }

    /// `None` unless the volume is storage outside the node, with no claim.
    pub fn inline(&self) -> Option<InlineVolume> {
        let unknown = || self.other.keys().map(String::as_str).find(|kind| !SHORT_LIVED.contains(kind));
        let driver = self.source.driver().map(|(driver, _)| driver).or_else(unknown)?;
        let is_attached = self.in_use_name().is_some();
        Some(InlineVolume {
            name: self.name.as_str().into(),
            driver: driver.into(),
            is_attached,
            uses_rdma: self.source.uses_rdma(),
        })
    }

    /// Whether the volume is a `hostPath` that is not plainly a socket, a device, a file or a system folder.
    pub fn may_be_data_on_host(&self) -> bool {
        let Some(HostPath { path, r#type }) = &self.host_path else { return false };
        let is_folder = matches!(r#type.as_str(), "" | "Directory" | "DirectoryOrCreate");
        let is_socket = r#type.is_empty() && path.ends_with(".sock");
        let path = Path::new(path);
        let is_system = path == "/" || SYSTEM_PATHS.iter().any(|system| path.starts_with(system));
        is_folder && !is_socket && !is_system
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::read;
    use crate::model::Pod;

    /// A pod whose one volume has this source, and is mounted writable unless the spec says otherwise.
    fn pod(mut volume: Value, mut spec: Value) -> Pod {
        volume["name"] = json!("v");
        spec["volumes"] = json!([volume]);
        if spec["containers"].is_null() {
            spec["containers"] = json!([{"volumeMounts": [{"name": "v"}]}]);
        }
        read(json!({"metadata": {"namespace": "shop"}, "spec": spec}))
    }

    #[test]
    fn a_volume_is_read_only_if_its_source_says_so_or_every_use_does() {
        let reads = json!([{"volumeMounts": [{"name": "v", "readOnly": true}, {"name": "other"}]}]);
        let writes = json!([{"volumeMounts": [{"name": "v"}]}]);
        for (source_says_so, spec, is_read_only) in [
            (false, json!({}), false),
            (true, json!({}), true),
            (false, json!({"containers": reads}), true),
            (false, json!({"containers": []}), false),
            (false, json!({"containers": reads, "initContainers": writes}), false),
            (false, json!({"containers": reads, "ephemeralContainers": writes}), false),
            (
                false,
                json!({"containers": reads, "initContainers": [{"volumeDevices": [{"name": "v"}]}]}),
                false,
            ),
        ] {
            let claim = json!({"persistentVolumeClaim": {"claimName": "c", "readOnly": source_says_so}});
            assert_eq!(!pod(claim, spec.clone()).read_only_claims.is_empty(), is_read_only, "{spec}");
            for kind in ["nfs", "quobyte"] {
                let inline = pod(json!({kind: {"readOnly": source_says_so}}), spec.clone());
                assert_eq!(inline.written_inline_volumes.is_empty(), is_read_only, "{kind} {spec}");
            }
        }
    }

    #[test]
    fn a_claim_that_is_named_twice_is_written_if_either_volume_is() {
        let claim = |name, read_only| json!({"name": name, "persistentVolumeClaim": {"claimName": "c", "readOnly": read_only}});
        let pod: Pod =
            read(json!({"metadata": {}, "spec": {"volumes": [claim("a", true), claim("b", false)]}}));
        assert_eq!(pod.read_only_claims, []);
    }

    #[test]
    fn every_inline_source_but_the_short_lived_ones_is_storage() {
        for (source, expected) in [
            (json!({"csi": {"driver": "ebs.csi.aws.com"}}), Some(("ebs.csi.aws.com", false))),
            (json!({"iscsi": {"iqn": "iqn"}}), Some(("iscsi", true))),
            (json!({"laterKind": {}}), Some(("laterKind", false))),
            (json!({"emptyDir": {}}), None),
            (json!({"image": {"reference": "model"}}), None),
            (json!({"projected": {"sources": []}}), None),
            (json!({"ephemeral": {}}), None),
            (json!({"hostPath": {"path": "/srv"}}), None),
        ] {
            let written = pod(source.clone(), json!({})).written_inline_volumes;
            assert_eq!(written.first().map(|it| (&*it.driver, it.is_attached)), expected, "{source}");
        }
    }

    #[test]
    fn a_host_path_may_be_data_unless_it_plainly_is_not() {
        for (path, kind, may_be_data) in [
            ("/srv/db", "", true),
            ("/var/lib/postgresql", "DirectoryOrCreate", true),
            ("/usr/share/elasticsearch/data", "Directory", true),
            ("/var/logbook", "", true),
            ("/development", "", true),
            ("/var/log/pods/", "", false),
            ("//var//run/datadog", "", false),
            ("/", "", false),
            ("/srv/db.conf", "File", false),
            ("/srv/api", "Socket", false),
            ("/srv/api.sock", "", false),
        ] {
            let source = json!({"hostPath": {"path": path, "type": kind}});
            assert_eq!(pod(source.clone(), json!({})).has_data_on_host, may_be_data, "{path}");
            let reads = json!({"containers": [{"volumeMounts": [{"name": "v", "readOnly": true}]}]});
            assert!(!pod(source, reads).has_data_on_host, "{path}");
        }
    }
}
