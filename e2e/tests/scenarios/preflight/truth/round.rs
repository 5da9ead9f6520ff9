//! One round: builds the cluster, takes the forecast, cuts the power, compares, and clears the cluster away.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::CSINode;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use lab::Lab;
use lab::objects::PodExt;
use lab::power::Devices;
use lab::reports::text;
use lab::wait::{poll, until};
use serde_json::{Value, json};

use super::draw::{Cluster, PRIORITY_CLASS, TAINT};

/// The scheduler has no way to say that it is done. It backs off for a second or two between tries.
const QUIET_FOR: Duration = Duration::from_secs(3);

/// A stranded pod, and what was said of it.
struct Forecast {
    pod: Arc<Pod>,
    fate: String,
    is_promised: bool,
}

/// Returns each stranded pod's fate, whether it was promised, and whether it came back.
pub async fn play(lab: &Lab, devices: &Devices, cluster: &Cluster) -> Result<Vec<(String, bool, bool)>> {
    // Nodes that die together turn NotReady up to a heartbeat apart, and none may be due before the last has.
    let mut policy = json!({"gracePeriod": "5s", "release": {"stableFor": "1s"}});
    if cluster.has_fencing {
        policy["fencing"] = json!({"probeAfter": "8s", "methods": [devices.http()]});
    }
    lab.apply_policy("default", policy).await?;
    build(lab, cluster).await?;
    let (before, output) = forecast_at_rest(lab, cluster).await?;
    let nodes = output["failures"][0]["nodes"].as_array().context("there are no nodes")?;
    let mut forecasts = Vec::new();
    for pod in nodes.iter().filter_map(|node| node["pods"].as_array()).flatten() {
        let name = text(&pod["name"]).trim_start_matches("default/");
        let stranded = before.iter().find(|it| it.name_any() == name).context("it names an unknown pod")?;
        let (fate, is_promised) = (text(&pod["fate"]).to_owned(), pod["staysDown"] == false);
        forecasts.push(Forecast { pod: stranded.clone(), fate, is_promised });
    }
    let stranded = before.iter().filter(|pod| pod.node().is_some_and(|it| cluster.dead.contains(it))).count();
    ensure!(forecasts.len() == stranded, "{stranded} pods are stranded, but the forecast is {output}");
    // A Deployment's new pods are nobody's in particular, so they count for the promised ones first.
    forecasts.sort_by_key(|it| !it.is_promised);

    cluster.dead.iter().try_for_each(|node| lab.machine(node).map(|it| it.power_off()))?;
    for node in nodes {
        let (name, reason) = (text(&node["name"]), node["held"].as_str().unwrap_or("Cleared"));
        until(&format!("{name} is {reason}"), || lab.view.policy("default").node(name)["reason"] == reason)
            .await?;
    }
    let broken_promises = || {
        let outcomes = forecasts.iter().zip(came_back(lab, cluster, &before, &forecasts));
        Vec::from_iter(
            outcomes.filter(|(it, is_back)| it.is_promised && !is_back).map(|(it, _)| it.pod.name_any()),
        )
    };
    let kept = async {
        until("every promised pod serves", || broken_promises().is_empty()).await?;
        until_quiet(lab, &cluster.dead, || broken_promises().is_empty()).await
    };
    kept.await.with_context(|| format!("{:?} stayed down, against {output}", broken_promises()))?;
    let outcomes = came_back(lab, cluster, &before, &forecasts);
    clear(lab, cluster).await?;
    Ok(forecasts.into_iter().zip(outcomes).map(|(it, is_back)| (it.fate, it.is_promised, is_back)).collect())
}

async fn build(lab: &Lab, cluster: &Cluster) -> Result<()> {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": PRIORITY_CLASS}, "value": 10});
    lab.cluster.apply(class).await?;
    let (client, params) = (lab.cluster.client(), PatchParams::default());
    for node in &cluster.nodes {
        lab.cluster.patch_node(&node.name, json!({"metadata": {"labels": node.labels}})).await?;
        let status = Patch::Merge(json!({"status": {"allocatable": node.allocatable}}));
        Api::<k8s_openapi::api::core::v1::Node>::all(client.clone())
            .patch_status(&node.name, &params, &status)
            .await?;
        // Its limits cannot be changed.
        Api::<CSINode>::all(client.clone()).delete(&node.name, &DeleteParams::default()).await?;
        let metadata = json!({"name": node.name});
        let limits = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": {"drivers": [node.driver]}});
        lab.cluster.apply(limits).await?;
    }
    lab.apply_in_order(&cluster.manifests).await?;
    until_quiet(lab, &BTreeSet::new(), || true).await?;
    for node in &cluster.nodes {
        lab.cluster.patch_node(&node.name, json!({"spec": {"unschedulable": node.is_cordoned}})).await?;
        if let Some(effect) = node.taint {
            lab.cluster.taint(&node.name, json!({"key": TAINT, "effect": effect})).await?;
        }
    }
    Ok(())
}

/// Takes it again if a pod has moved meanwhile. Returns the pods that it is about.
async fn forecast_at_rest(lab: &Lab, cluster: &Cluster) -> Result<(Vec<Arc<Pod>>, Value)> {
    let command = format!("preflight -o json {}", Vec::from_iter(cluster.dead.iter().cloned()).join(" "));
    poll("a forecast is taken of a cluster at rest", async || {
        until_quiet(lab, &BTreeSet::new(), || true).await?;
        let before = lab.view.pods();
        let output = lab.command(&command).await?.output().await?;
        let forecast = serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
        Ok((placements(&before) == placements(&lab.view.pods())).then_some((before, forecast)))
    })
    .await
}

fn placements(pods: &[Arc<Pod>]) -> Vec<(Option<String>, Option<String>, bool)> {
    pods.iter().map(|pod| (pod.uid(), pod.node().map(str::to_owned), pod.is_ready())).collect()
}

/// Waits until each pod serves, is stuck on a dead node or is unschedulable, and none has changed for a while.
async fn until_quiet(lab: &Lab, dead: &BTreeSet<String>, also: impl Fn() -> bool) -> Result<()> {
    let waits_for_dead_node = |pod: &Pod| {
        let mut volumes = lab.view.volumes_of(pod).into_iter().flatten();
        volumes.any(|volume| dead.iter().any(|node| lab.view.attachment(&volume.name_any(), node).is_some()))
    };
    let is_at_rest = |pod: &Arc<Pod>| match pod.node() {
        Some(node) => pod.is_ready() || dead.contains(node) || waits_for_dead_node(pod),
        None => pod.status.as_ref().is_some_and(|it| it.conditions.is_some()),
    };
    let mut last = (Vec::new(), Instant::now());
    until("the scheduler is done", || {
        let pods = lab.view.pods();
        if placements(&pods) != last.0 {
            last = (placements(&pods), Instant::now());
        }
        pods.iter().all(is_at_rest) && last.1.elapsed() >= QUIET_FOR && also()
    })
    .await
}

/// For each forecast, whether a new pod serves in its place.
fn came_back(lab: &Lab, cluster: &Cluster, before: &[Arc<Pod>], forecasts: &[Forecast]) -> Vec<bool> {
    let mut new = lab.view.pods();
    new.retain(|pod| pod.is_ready() && pod.node().is_some_and(|node| !cluster.dead.contains(node)));
    new.retain(|pod| !before.iter().any(|old| old.uid() == pod.uid() && old.node().is_some()));
    let outcomes = forecasts.iter().map(|Forecast { pod: old, .. }| {
        let is_interchangeable = old.owner_references().iter().any(|owner| owner.kind == "ReplicaSet");
        let replaces = |pod: &Arc<Pod>| match is_interchangeable {
            true => pod.labels().get("app") == old.labels().get("app"),
            false => pod.name_any() == old.name_any(),
        };
        new.iter().position(replaces).map(|index| new.swap_remove(index)).is_some()
    });
    outcomes.collect()
}

async fn clear(lab: &Lab, cluster: &Cluster) -> Result<()> {
    let (client, now, all) =
        (lab.cluster.client(), DeleteParams::background().grace_period(0), Default::default());
    Api::<Deployment>::default_namespaced(client.clone()).delete_collection(&now, &all).await?;
    Api::<StatefulSet>::default_namespaced(client.clone()).delete_collection(&now, &all).await?;
    cluster.dead.iter().try_for_each(|node| lab.machine(node).map(|it| it.power_on()))?;
    // A controller may make one more pod before it sees that its workload has gone.
    poll("the pods and their attachments are gone", async || {
        if lab.view.pods().is_empty() {
            return Ok(lab.view.attachments().is_empty().then_some(()));
        }
        Api::<ReplicaSet>::default_namespaced(client.clone()).delete_collection(&now, &all).await?;
        Api::<Pod>::default_namespaced(client.clone()).delete_collection(&now, &all).await?;
        Ok(None)
    })
    .await?;
    Api::<PersistentVolumeClaim>::default_namespaced(client.clone()).delete_collection(&now, &all).await?;
    Api::<PersistentVolume>::all(client).delete_collection(&now, &all).await?;
    for node in &cluster.nodes {
        lab.cluster.patch_node(&node.name, json!({"spec": {"unschedulable": false}})).await?;
        lab.cluster.untaint(&node.name, TAINT).await?;
    }
    lab.until_nodes_are_ready().await
}
