//! The fuller views that `preflight` reads once. Each wraps the operator's own view of the object.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Metadata, View};
use crate::{
    api::{Requirement, Selector, keys},
    model::{Node, Pod, Resources, SchedulableNode, ScheduledPod, Volume, VolumeInfo},
};

impl View for SchedulableNode {
    const GROUP: &str = Node::GROUP;
    const PLURAL: &str = Node::PLURAL;
    type Annotations = <Node as View>::Annotations;
    type Spec = Value;
    type Status = Value;

    fn read(metadata: Metadata<Self::Annotations>, spec: Value, status: Value) -> Self {
        Self {
            allocatable: resources(&status["allocatable"]),
            node: Node::read(metadata, part(&spec), part(&status)),
        }
    }
}

impl View for ScheduledPod {
    const GROUP: &str = Pod::GROUP;
    const PLURAL: &str = Pod::PLURAL;
    type Annotations = <Pod as View>::Annotations;
    type Spec = Value;
    type Status = <Pod as View>::Status;

    fn read(metadata: Metadata<Self::Annotations>, spec: Value, status: Self::Status) -> Self {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        let requests =
            items(&spec["containers"]).map(|container| resources(&container["resources"]["requests"]));
        let avoided = items(&spec["affinity"]["podAntiAffinity"][REQUIRED])
            .filter(|term| term["labelSelector"].is_object());
        let controller = metadata.owner_references.iter().find(|owner| owner.controller);
        Self {
            node: part(&spec["nodeName"]),
            owner: controller.map(|owner| owner.name.clone()).unwrap_or_default(),
            requests: requests.fold(Resources { pods: 1.0, ..Resources::default() }, |sum, more| sum + more),
            node_selector: Selector { match_labels: part(&spec["nodeSelector"]), ..Selector::default() },
            affinity: alternatives(&spec["affinity"]["nodeAffinity"][REQUIRED]),
            tolerations: part(&spec["tolerations"]),
            avoids: avoided.map(|term| (part(&term["labelSelector"]), part(&term["topologyKey"]))).collect(),
            pod: Pod::read(metadata, part(&spec), status),
        }
    }
}

impl View for VolumeInfo {
    const GROUP: &str = Volume::GROUP;
    const PLURAL: &str = Volume::PLURAL;
    type Annotations = <Volume as View>::Annotations;
    type Spec = Value;
    type Status = <Volume as View>::Status;

    fn read(metadata: Metadata<Self::Annotations>, spec: Value, status: Self::Status) -> Self {
        let driver = spec["csi"]["driver"].as_str().unwrap_or_default();
        Self {
            shared_write: items(&spec["accessModes"]).any(|mode| mode == "ReadWriteMany"),
            ceph: driver.ends_with("csi.ceph.com") || spec["rbd"].is_object() || spec["cephfs"].is_object(),
            affinity: alternatives(&spec["nodeAffinity"]["required"]),
            volume: Volume::read(metadata, part(&spec), status),
        }
    }
}

fn part<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// For an estimate: a node's name is read as its hostname label, and `Gt` and `Lt` as true.
fn alternatives(node_selector: &Value) -> Vec<Selector> {
    let selector = |term: &Value| {
        let by_name = items(&term["matchFields"]).map(
            |field| json!({"key": keys::HOSTNAME, "operator": field["operator"], "values": field["values"]}),
        );
        let terms = items(&term["matchExpressions"]).cloned().chain(by_name);
        let match_expressions = terms.filter_map(|term| Requirement::deserialize(term).ok()).collect();
        Selector { match_expressions, ..Selector::default() }
    };
    items(&node_selector["nodeSelectorTerms"]).map(selector).collect()
}

fn resources(list: &Value) -> Resources {
    let amount = |name| list[name].as_str().and_then(quantity).unwrap_or(0.0);
    Resources { cores: amount("cpu"), bytes: amount("memory"), pods: amount("pods") }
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

#[test]
fn quantities_are_read_in_each_notation() {
    let read = ["2", "500m", "1Ki", "1.5G", "12e3", "lots"].map(quantity);
    assert_eq!(read, [Some(2.0), Some(0.5), Some(1024.0), Some(1.5e9), Some(12e3), None]);
}
