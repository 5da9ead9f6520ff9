//! Forecasts for small clusters, which are written as the API server would list them.

mod fates;
mod fit;
mod hazards;
mod rivals;
mod verdicts;

use serde_json::{Value, json};

use super::*;
use crate::api::keys;
use crate::cluster::read;
use crate::model::{Attachment, Inventory, Labels, Lease, Policy, Version};

const DRIVER: &str = "ebs.csi.aws.com";

/// Nodes `a` to `d` with two cores each, of which `a` and `b` are in the zone `x`, and the others in `y`.
fn cluster(policy: Value) -> Inventory {
    let mut inventory = Inventory::default();
    inventory.survey.webhooks = Some(Vec::new());
    set_policy(&mut inventory, policy);
    for (name, zone) in [("a", "x"), ("b", "x"), ("c", "y"), ("d", "y")] {
        add_node(&mut inventory, name, zone);
    }
    inventory
}

fn set_policy(inventory: &mut Inventory, spec: Value) {
    let policy = Policy::read("default".into(), "p".into(), &spec);
    assert_eq!(policy.stalled, None);
    inventory.policies = vec![policy];
}

fn add_node(inventory: &mut Inventory, name: &str, zone: &str) {
    inventory.nodes.push(read(json!({
        "metadata": {"name": name, "uid": name, "labels": {keys::HOSTNAME: name, "zone": zone}},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "allocatable": {"cpu": "2", "pods": "110"},
            "nodeInfo": {"bootID": "boot"},
        },
    })));
    let duration = Lease::USUAL_DURATION;
    inventory.leases.push(Lease { node: name.into(), version: Version(1), duration, renew_time: None });
}

fn add_label(inventory: &mut Inventory, node: usize, key: &str, value: &str) {
    let labels = &mut inventory.nodes[node].node.labels;
    *labels = Labels::from_iter(labels.clone().iter().chain([(key, value)]));
}

/// The Ready pod `shop/APP-N` of the Parallel StatefulSet `APP`, with the label `app` and an attached volume.
fn add_pod<'a>(
    inventory: &'a mut Inventory,
    name: &str,
    node: &str,
    mut spec: Value,
) -> &'a mut ScheduledPod {
    let (app, _) = name.rsplit_once('-').unwrap();
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": app, "uid": app, "controller": true});
    spec["nodeName"] = json!(node);
    spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
    let conditions = ["PodScheduled", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
    inventory.survey.parallel_sets.insert(app.into());
    inventory.volumes.push(volume(name, json!({"csi": {"driver": DRIVER, "volumeHandle": name}})));
    let attachment = Attachment { name: name.into(), node: node.into(), ..Attachment::default() };
    inventory.attachments.push(Attachment { volume: Some(name.into()), ..attachment });
    inventory.pods.push(read(json!({
        "metadata": {"namespace": "shop", "name": name, "uid": name, "labels": {"app": app}, "ownerReferences": [owner]},
        "spec": spec,
        "status": {"conditions": conditions},
    })));
    inventory.pods.last_mut().unwrap()
}

fn volume(name: &str, mut spec: Value) -> crate::model::VolumeInfo {
    spec["claimRef"] = json!({"namespace": "shop", "name": name});
    read(json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Bound"}}))
}

fn asking_for(cpu: &str) -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]})
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn rule(kind: &str, app: &str, key: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
    json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
}

fn spread(app: &str, key: &str) -> Value {
    json!({
        "labelSelector": {"matchLabels": {"app": app}},
        "topologyKey": key,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
    })
}

fn http() -> Value {
    json!({"http": {"url": "https://pdu/{node}"}})
}

fn names(nodes: &str) -> BTreeSet<Name> {
    nodes.split(' ').map(Name::from).collect()
}

/// `dead` has spaces between the names.
fn forecast(inventory: &Inventory, dead: &str) -> Forecast {
    Forecast::of(&Census::of(inventory), &names(dead))
}

fn pod(inventory: &Inventory, dead: &str, name: &str) -> PodForecast {
    let mut pods = forecast(inventory, dead).nodes.into_iter().flat_map(|node| node.pods);
    pods.find(|pod| pod.name.ends_with(&format!("/{name}"))).unwrap()
}

fn remarks(inventory: &Inventory, dead: &str) -> Vec<RemarkKind> {
    let Forecast { warnings, notes, .. } = forecast(inventory, dead);
    BTreeSet::from_iter(warnings.iter().chain(&notes).map(|it| it.reason)).into_iter().collect()
}

#[track_caller]
fn assert_fate(inventory: &Inventory, name: &str, fate: Fate, cause: &str) {
    let pod = pod(inventory, "a", name);
    assert_eq!((pod.fate, pod.stays_down), (fate, fate != Fate::Moved), "{}", pod.message);
    assert!(pod.message.contains(cause), "{}", pod.message);
    assert_eq!(pod.remedy.is_empty(), fate == Fate::Moved, "{}", pod.message);
}

/// `db-0` on `a`, and one more of its pods on each of these nodes.
fn replicas(others: &str, spec: Value) -> Inventory {
    let mut inventory = cluster(json!({}));
    for (index, node) in ["a"].into_iter().chain(others.split_whitespace()).enumerate() {
        add_pod(&mut inventory, &format!("db-{index}"), node, spec.clone());
    }
    inventory
}
