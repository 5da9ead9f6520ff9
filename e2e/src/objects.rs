//! Accessors for the nested optional fields of Kubernetes objects.

use k8s_openapi::api::core::v1::{Node, NodeCondition, Pod, Taint};
use k8s_openapi::api::storage::v1::VolumeAttachment;

pub const CHECKPOINT: &str = "noderecovery.dev/recovery";
pub const REQUEST: &str = "noderecovery.dev/fence";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub trait NodeExt {
    fn condition(&self, kind: &str) -> Option<&NodeCondition>;
    fn taints(&self) -> &[Taint];
    fn volumes_in_use(&self) -> &[String];

    fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// Its out-of-service taints as `value:effect`, sorted.
    fn out_of_service(&self) -> Vec<String> {
        let mut taints: Vec<_> = self
            .taints()
            .iter()
            .filter(|taint| taint.key == OUT_OF_SERVICE)
            .map(|taint| format!("{}:{}", taint.value.as_deref().unwrap_or_default(), taint.effect))
            .collect();
        taints.sort();
        taints
    }
}

impl NodeExt for Node {
    fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
    }

    fn taints(&self) -> &[Taint] {
        self.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
    }

    fn volumes_in_use(&self) -> &[String] {
        self.status.as_ref().and_then(|status| status.volumes_in_use.as_deref()).unwrap_or_default()
    }
}

pub trait PodExt {
    fn node(&self) -> Option<&str>;
    fn phase(&self) -> &str;
    fn is_terminating(&self) -> bool;
    /// Whether it is Ready and not Terminating.
    fn is_ready(&self) -> bool;

    fn has_ended(&self) -> bool {
        matches!(self.phase(), "Failed" | "Succeeded")
    }
}

impl PodExt for Pod {
    fn node(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref()
    }

    fn phase(&self) -> &str {
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
    }

    fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        !self.is_terminating()
            && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }
}

pub trait AttachmentExt {
    /// The name of its PersistentVolume, which in the lab is also the name of the disk.
    fn disk(&self) -> &str;
    fn is_attached(&self) -> bool;
}

impl AttachmentExt for VolumeAttachment {
    fn disk(&self) -> &str {
        self.spec.source.persistent_volume_name.as_deref().unwrap_or_default()
    }

    fn is_attached(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.attached)
    }
}
