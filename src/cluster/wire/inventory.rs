//! Nodes, Pods and PersistentVolumes with the scheduling details that only `preflight` needs.
//!
//! Each spec is parsed twice: into the slim type that the operator watches, and into one with those
//! details. k8s-openapi's whole specs would add half a megabyte of code, all of which the agent keeps in memory.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Affinity, NodeSelector, NodeSelectorTerm, ResourceRequirements, VolumeNodeAffinity},
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, de::Error as _};
use serde_json::{Error, Map, Result, Value, from_value, json};

use super::{FromApiObject, Ignored, Metadata, pod, resolver::DnsSettings};
use crate::{
    api::{Selector, keys},
    model::{Node, Pod, Resources, SchedulableNode, ScheduledPod, Volume, VolumeInfo},
};

/// Part of an object, which is parsed once the object's name is known and an error can give it.
type Unparsed = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: ResourceRequirements,
    overhead: Option<BTreeMap<String, Quantity>>,
    affinity: Option<Affinity>,
    node_selector: Option<BTreeMap<String, String>>,
    node_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: ResourceRequirements,
    restart_policy: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PersistentVolumeSpec {
    access_modes: Option<Vec<String>>,
    node_affinity: Option<VolumeNodeAffinity>,
    csi: Option<Csi>,
    rbd: Option<Ignored>,
    cephfs: Option<Ignored>,
}

#[derive(Deserialize)]
struct Csi {
    driver: String,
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
        let resolver = DnsSettings::deserialize(&spec)?.into();
        let (slim, spec) = (pod::Spec::deserialize(&spec)?, PodSpec::deserialize(&spec)?);
        let requests = requests(&spec)?;
        let affinity = spec.affinity.unwrap_or_default();
        let required =
            affinity.node_affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution);
        let avoided =
            affinity.pod_anti_affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution);
        let avoided = avoided.into_iter().flatten().filter(|term| term.label_selector.is_some());
        let terms = avoided.map(|term| Ok((from_value(json!(term.label_selector))?, term.topology_key)));
        let match_labels = spec.node_selector.unwrap_or_default();
        Ok(Self {
            node: spec.node_name.unwrap_or_default().into(),
            requests,
            node_selector: Selector { match_labels, ..Selector::default() },
            affinity: alternatives(required)?,
            tolerations: slim.tolerations.clone(),
            anti_affinity: terms.collect::<Result<_>>()?,
            resolver,
            pod: Pod::read(metadata, slim, status)?,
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
        let (slim, spec) = (Deserialize::deserialize(&spec)?, PersistentVolumeSpec::deserialize(&spec)?);
        let is_ceph_csi = spec.csi.is_some_and(|csi| csi.driver.ends_with("csi.ceph.com"));
        Ok(Self {
            shared_write: spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteMany"),
            ceph: is_ceph_csi || spec.rbd.is_some() || spec.cephfs.is_some(),
            affinity: alternatives(spec.node_affinity.and_then(|it| it.required))?,
            volume: Volume::read(metadata, slim, status)?,
        })
    }
}

/// Turns each term of a node affinity into a label selector. This is an estimate: a node's name is
/// taken to be its hostname label, and `Gt` and `Lt` are taken to match.
fn alternatives(affinity: Option<NodeSelector>) -> Result<Vec<Selector>> {
    let selector = |term: NodeSelectorTerm| {
        let mut by_name = term.match_fields.unwrap_or_default();
        by_name.iter_mut().for_each(|field| field.key = keys::HOSTNAME.to_owned());
        let all = term.match_expressions.into_iter().flatten().chain(by_name);
        let known = all.filter(|it| matches!(&*it.operator, "In" | "NotIn" | "Exists" | "DoesNotExist"));
        from_value(json!({"matchExpressions": Vec::from_iter(known)}))
    };
    affinity.into_iter().flat_map(|it| it.node_selector_terms).map(selector).collect()
}

/// What the scheduler reserves for a pod.
fn requests(spec: &PodSpec) -> Result<Resources> {
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for container in &spec.init_containers {
        let while_it_runs = running + resources(&container.resources.requests)?;
        peak = peak.max(while_it_runs);
        // A sidecar runs on beside all that starts after it.
        if container.restart_policy == "Always" {
            running = while_it_runs;
        }
    }
    for container in &spec.containers {
        running = running + resources(&container.resources.requests)?;
    }
    // The API server lets a pod's own requests be no less than those of its containers.
    let whole = peak.max(running).max(resources(&spec.resources.requests)?);
    Ok(Resources { pods: 1.0, ..whole + resources(&spec.overhead)? })
}

fn resources(list: &Option<BTreeMap<String, Quantity>>) -> Result<Resources> {
    let amount = |name| {
        let text = list.as_ref().and_then(|list| list.get(name)).map_or("0", |it| &it.0);
        quantity(text).ok_or_else(|| Error::custom(format!("{name} {text:?} is not a quantity")))
    };
    Ok(Resources { cores: amount("cpu")?, bytes: amount("memory")?, pods: amount("pods")? })
}

fn quantity(text: &str) -> Option<f64> {
    let scaled = |base: f64, suffixes: &[&str]| {
        let mut powers = suffixes.iter().zip(1..);
        powers.find_map(|(suffix, power)| {
            Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * base.powi(power))
        })
    };
    (text.parse().ok())
        .or_else(|| scaled(1024.0, &["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]))
        .or_else(|| scaled(1000.0, &["k", "M", "G", "T", "P", "E"]))
        .or_else(|| scaled(0.001, &["m", "u", "n"]))
}

#[cfg(test)]
mod tests {
    use super::{
        super::{Decoded, read},
        *,
    };

    #[test]
    fn quantities_are_read_in_each_notation() {
        let read = ["2", "500m", "1Ki", "1.5G", "12e3", "lots"].map(quantity);
        assert_eq!(read, [Some(2.0), Some(0.5), Some(1024.0), Some(1.5e9), Some(12e3), None]);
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

    #[test]
    fn a_pods_requests_are_added_up_as_the_scheduler_does() {
        let asks = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu, "memory": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": asks("2")["resources"]});
        for (mut spec, cores, bytes) in [
            (json!({}), 2.0, 2.0),
            (json!({"initContainers": [sidecar]}), 4.0, 4.0),
            (json!({"initContainers": [asks("5"), sidecar]}), 5.0, 5.0),
            (json!({"initContainers": [sidecar, asks("5")]}), 7.0, 7.0),
            (json!({"resources": {"requests": {"cpu": "8"}}, "overhead": {"cpu": "1"}}), 9.0, 2.0),
        ] {
            spec["containers"] = json!([asks("1"), asks("1")]);
            let pod: ScheduledPod = read(json!({"metadata": {}, "spec": spec}));
            assert_eq!(pod.requests, Resources { cores, bytes, pods: 1.0 }, "{spec}");
        }
    }

    #[test]
    fn a_node_affinity_becomes_label_selectors() {
        let term = json!({
            "matchExpressions": [{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "Gt", "values": ["1"]}],
            "matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}],
        });
        let spec = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
        let volume: VolumeInfo = read(json!({"metadata": {}, "spec": spec}));
        let by_name = json!({"key": keys::HOSTNAME, "operator": "In", "values": ["n"]});
        assert_eq!(
            json!(volume.affinity),
            json!([{"matchExpressions": [{"key": "a", "operator": "Exists"}, by_name]}])
        );
    }
}
