//! Nodes, Pods and PersistentVolumes with the details that only `preflight` needs.
//!
//! A pod's spec is parsed twice: into the slim type that the operator watches, and into one with those details.

mod containers;
mod placement;

use serde::Deserialize;
use serde_json::{Map, Result, Value, from_value};

use self::containers::{Allocations, ContainerStatus, Containers, resources};
use super::resolver::DnsSettings;
use super::storage::VolumeSpec;
use super::{Condition, pod};
use crate::client::{FromApiObject, Metadata};
use crate::model::{Name, Node, Pod, Resource, SchedulableNode, ScheduledPod, Volume, VolumeInfo};

/// Part of an object, which is parsed once the object's name is known and an error can give it.
type Unparsed = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    phase: String,
    conditions: Vec<Condition>,
    nominated_node_name: Option<String>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    /// What releases before 1.33 have in place of the condition PodResizePending.
    resize: String,
    extended_resource_claim_status: ExtendedResourceClaim,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExtendedResourceClaim {
    request_mappings: Vec<RequestMapping>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestMapping {
    resource_name: Name,
}

impl PodStatus {
    fn allocations(&self) -> Allocations<'_> {
        let is_refused = |it: &Condition| it.r#type == "PodResizePending" && it.reason == "Infeasible";
        Allocations {
            containers: self.container_statuses.iter().chain(&self.init_container_statuses).collect(),
            resize_is_infeasible: self.resize == "Infeasible" || self.conditions.iter().any(is_refused),
        }
    }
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
    type Status = PodStatus;

    fn read(metadata: Metadata<Self::Annotations>, spec: Unparsed, status: Self::Status) -> Result<Self> {
        let (slim, containers) = (pod::Spec::deserialize(&spec)?, Containers::deserialize(&spec)?);
        let mut requests = containers.requests(&status.allocations())?;
        // No Node lists an extended resource that dynamic resource allocation serves.
        let by_claim = &status.extended_resource_claim_status.request_mappings;
        by_claim.iter().for_each(|it| requests.remove(&Resource::Listed(it.resource_name.clone())));
        let (has_device_claim, is_nominated) = (!by_claim.is_empty(), status.nominated_node_name.is_some());
        let status = pod::Status { phase: status.phase, conditions: status.conditions };
        let is_ready = status.is_ready();
        let pod = Pod::read(metadata, slim, status)?;
        let mut placement = placement::Constraints::deserialize(&spec)?.of(&pod, requests);
        placement.claims_devices |= has_device_claim;
        Ok(Self {
            is_ready,
            is_nominated,
            placement,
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

    fn with_status(asked: Value, status: Value) -> ScheduledPod {
        let spec = json!({"containers": [{"name": "db", "resources": {"requests": asked}}]});
        super::super::read(json!({"metadata": {}, "spec": spec, "status": status}))
    }

    #[test]
    fn a_pod_that_is_being_resized_takes_the_most_that_it_may_hold() {
        let infeasible = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
        for (asked, allocated, actual, conditions, cores) in [
            ("1", "4", "2", json!([]), 4.0),
            ("1", "1", "3", json!([]), 3.0),
            ("8", "2", "2", json!([]), 8.0),
            ("8", "2", "2", infeasible, 2.0),
        ] {
            let container = json!({"name": "db", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}});
            let pod = with_status(
                json!({"cpu": asked}),
                json!({"conditions": conditions, "containerStatuses": [container]}),
            );
            assert_eq!(pod.placement.requests.get(&Resource::Listed("cpu".into())), Some(cores * 1000.0));
        }
    }

    #[test]
    fn an_extended_resource_that_a_claim_serves_is_not_looked_for_on_nodes() {
        let status = json!({"extendedResourceClaimStatus": {"requestMappings": [{"resourceName": "example.com/gpu"}]}});
        let placement = with_status(json!({"example.com/gpu": "1"}), status).placement;
        assert!(
            placement.claims_devices
                && placement.requests.get(&Resource::Listed("example.com/gpu".into())).is_none()
        );
    }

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
