//! Nodes, Pods and PersistentVolumes with the details that only `preflight` needs.
//!
//! Each spec is parsed twice: into the slim type that the operator watches, and into one with those
//! details. k8s-openapi's whole specs would add half a megabyte of code, all of which the agent keeps in memory.

mod containers;
mod placement;

use serde::Deserialize;
use serde_json::{Map, Result, Value, from_value};

use self::containers::{Containers, resources};
use super::{pod, resolver::DnsSettings};
use crate::{
    client::{FromApiObject, Metadata},
    model::{Node, NodeAffinity, Pod, SchedulableNode, ScheduledPod, Volume, VolumeInfo},
};

/// Part of an object, which is parsed once the object's name is known and an error can give it.
type Unparsed = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PersistentVolumeSpec {
    node_affinity: VolumeNodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeNodeAffinity {
    required: NodeAffinity,
}

impl FromApiObject for SchedulableNode {
    const GROUP: &str = Node::GROUP;
    const PLURAL: &str = Node::PLURAL;
    type Annotations = <Node as FromApiObject>::Annotations;
    type Spec = Unparsed;
    type Status = Unparsed;

    fn read(metadata: Metadata<Self::Annotations>, spec: Unparsed, mut status: Unparsed) -> Result<Self> {
        // A whole NodeStatus would fail on a condition whose time is out of range, which a kubelet may write.
        let allocatable = resources(&from_value(status.remove("allocatable").unwrap_or_default())?)?;
        let node = Node::read(metadata, Deserialize::deserialize(spec)?, Deserialize::deserialize(status)?)?;
        Ok(Self { node, allocatable })
    }
}

impl FromApiObject for ScheduledPod {
    const GROUP: &str = Pod::GROUP;
    const PLURAL: &str = Pod::PLURAL;
    type Annotations = <Pod as FromApiObject>::Annotations;
    type Spec = Unparsed;
    type Status = <Pod as FromApiObject>::Status;

    fn read(metadata: Metadata<Self::Annotations>, spec: Unparsed, status: Self::Status) -> Result<Self> {
        let (slim, containers) = (pod::Spec::deserialize(&spec)?, Containers::deserialize(&spec)?);
        let (node, is_ready) = (slim.node_name.clone(), status.is_ready());
        let is_nominated = status.nominated_node_name.is_some();
        let pod = Pod::read(metadata, slim, status)?;
        let constraints = placement::Constraints::deserialize(&spec)?;
        Ok(Self {
            is_ready,
            is_nominated,
            placement: constraints.of(&pod, containers.requests()?),
            resolver: DnsSettings::deserialize(&spec)?.into(),
            node,
            attacher: containers.attacher(|| Value::Object(spec).to_string()).map(Box::new),
            pod,
        })
    }
}

impl FromApiObject for VolumeInfo {
    const GROUP: &str = Volume::GROUP;
    const PLURAL: &str = Volume::PLURAL;
    type Annotations = <Volume as FromApiObject>::Annotations;
    type Spec = Unparsed;
    type Status = <Volume as FromApiObject>::Status;

    fn read(metadata: Metadata<Self::Annotations>, spec: Unparsed, status: Self::Status) -> Result<Self> {
        let PersistentVolumeSpec { node_affinity } = Deserialize::deserialize(&spec)?;
        Ok(Self {
            affinity: node_affinity.required,
            labels: metadata.labels(),
            volume: Volume::read(metadata, Deserialize::deserialize(&spec)?, status)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::Decoded;

    #[test]
    fn a_pod_that_cannot_be_parsed_is_named_in_the_error() {
        for spec in [
            json!({"nodeName": 1}),
            json!({"tolerations": "all"}),
            json!({"containers": [{"resources": {"requests": {"cpu": "lots"}}}]}),
        ] {
            let pod = json!({"metadata": {"namespace": "shop", "name": "db-0"}, "spec": spec});
            let error = from_value::<Decoded<ScheduledPod>>(pod).unwrap_err().to_string();
            assert!(error.starts_with("pods shop/db-0: "), "{error}");
        }
    }
}
