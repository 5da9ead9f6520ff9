//! Nodes, Pods and PersistentVolumes with the details that only `preflight` needs.
//!
//! A pod's spec is parsed twice: into the slim type that the operator watches, and into one with those details.

mod containers;
mod placement;

use serde::Deserialize;
use serde_json::{Map, Result, Value, from_value};

use self::containers::{Containers, resources};
use super::pod;
use super::resolver::DnsSettings;
use super::storage::VolumeSpec;
use crate::client::{FromApiObject, Metadata};
use crate::model::{Node, Pod, SchedulableNode, ScheduledPod, Volume, VolumeInfo};

/// Part of an object, which is parsed once the object's name is known and an error can give it.
type Unparsed = Map<String, Value>;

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
        let (is_ready, is_nominated) = (status.is_ready(), status.nominated_node_name.is_some());
        let pod = Pod::read(metadata, slim, status)?;
        let constraints = placement::Constraints::deserialize(&spec)?;
        Ok(Self {
            is_ready,
            is_nominated,
            placement: constraints.of(&pod, containers.requests()?),
            resolver: DnsSettings::deserialize(&spec)?.into(),
            attacher: containers.attacher(|| Value::Object(spec).to_string()).map(Box::new),
            pod,
        })
    }
}

impl FromApiObject for VolumeInfo {
    const GROUP: &str = Volume::GROUP;
    const PLURAL: &str = Volume::PLURAL;
    type Annotations = <Volume as FromApiObject>::Annotations;
    type Spec = VolumeSpec;
    type Status = <Volume as FromApiObject>::Status;

    fn read(metadata: Metadata<Self::Annotations>, spec: VolumeSpec, status: Self::Status) -> Result<Self> {
        let (affinity, labels) = (spec.node_affinity.required.clone(), metadata.labels());
        Ok(Self { affinity, labels, volume: Volume::read(metadata, spec, status)? })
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
