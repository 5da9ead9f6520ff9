//! Every pod that can move does, and none that cannot.

mod scratch;

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::ResourceExt;
use lab::power::Devices;
use lab::wait::{throughout, until};
use lab::workload::only_node;
use lab::{Lab, Setup, Timings, Workload, cases};
use serde_json::json;

use crate::{A_WHILE, OUR_TAINT, assert_mentions, quick_policy};

/// The scheduler's choice of this node is held until the node has been tainted.
const SECOND_TO_FAIL: &str = "worker-2";

#[tokio::test]
async fn on_nodes_that_are_proven_off_and_still_say_ready() -> Result<()> {
    let timings = Timings { node_monitor_grace: Some(Duration::from_secs(600)), ..Timings::FAST };
    let lab = Lab::start(Setup { workers: 7, spares: 1, timings }).await?;
    let devices = Devices::start(&lab).await?;
    let _operator = lab.start_operator().await?;
    let settings = json!({
        "fencing": {"probeAfter": "5s", "methods": [{"nodeDeleted": {}}, devices.redfish()]},
        "taint": {"addNoExecute": true},
        "volumes": {"deleteAttachmentsAfter": "5s"},
    });
    lab.apply_policy("default", quick_policy(settings)).await?;
    scratch::add_class(&lab).await?;

    let is_chosen = Cell::new(false);
    let provisioner = scratch::provide(&lab, |node| {
        is_chosen.set(is_chosen.get() || node == SECOND_TO_FAIL);
        node != SECOND_TO_FAIL || !lab.view.out_of_service(node).is_empty()
    });
    let cases = cases![
        a_replacement_that_is_bound_just_after_a_taint_moves_again(&lab, "worker-1", &is_chosen),
        local_scratch_space_does_not_pin_a_database(&lab, "worker-3"),
        a_database_on_a_host_path_is_pinned(&lab, "worker-4"),
        a_template_with_a_node_name_causes_no_loop(&lab, "worker-5"),
        a_deployment_with_a_disk_moves_like_a_stateful_set(&lab, "worker-6"),
        a_volume_moves_from_a_node_that_an_autoscaler_deleted(&lab, "worker-7", &devices),
    ];
    tokio::select! {
        ran = cases.run() => ran.map(drop)?,
        Err(error) = provisioner => return Err(error),
    }
    lab.finish()
}

async fn a_replacement_that_is_bound_just_after_a_taint_moves_again(
    lab: &Lab,
    node: &str,
    is_chosen: &Cell<bool>,
) -> Result<()> {
    let preferred = json!([{"weight": 100, "preference": only_node(SECOND_TO_FAIL)}]);
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    let db = scratch::on(Workload::stateful_set("late", 1)).pod_spec(json!({"affinity": affinity}));
    lab.deploy(node, &[&db]).await?;
    let pass = lab.view.pod("late-0").and_then(|pod| pod.spec.clone()?.node_selector);
    lab.cluster.patch_node(SECOND_TO_FAIL, json!({"metadata": {"labels": pass}})).await?;

    lab.machine(node)?.power_off();
    until("the scheduler has chosen a node for the replacement", || is_chosen.get()).await?;
    lab.machine(SECOND_TO_FAIL)?.power_off();
    lab.until_pod_fate(SECOND_TO_FAIL, "late-0", "ForceDeleted").await?;
    lab.until_moved(&[&db]).await?;
    assert!(lab.view.is_ready(SECOND_TO_FAIL));
    assert_eq!(lab.until_served(node).await?.pod("late-0")["replacement"]["node"], "spare-1");
    assert_eq!(lab.view.record(SECOND_TO_FAIL).context("no record")?.status["stranded"], 0);
    Ok(())
}

async fn local_scratch_space_does_not_pin_a_database(lab: &Lab, node: &str) -> Result<()> {
    let db = scratch::on(Workload::stateful_set("scratchy", 1));
    lab.deploy(node, &[&db]).await?;
    lab.machine(node)?.power_off();
    lab.until_moved(&[&db]).await
}

async fn a_database_on_a_host_path_is_pinned(lab: &Lab, node: &str) -> Result<()> {
    let db = Workload::stateful_set("on-host", 1).with_host_path_disks();
    let excluded = Workload::deployment("excluded")
        .pod_metadata(json!({"annotations": {"noderecovery.dev/exclude": "true"}}));
    lab.deploy(node, &[&db, &excluded]).await?;
    let advice = ["on-host StatefulSet: Pinned", "Its data is on this node", "Kubernetes still removes it"];
    lab.run(&format!("preflight {node}")).await?.shows(3, &advice);

    lab.machine(node)?.power_off();
    lab.until_pod_fate(node, "on-host-0", "Pinned").await?;
    no_execute_is_left_off(lab, node, "must stay on its node").await?;
    assert!(lab.view.pods_on(node).iter().all(|pod| pod.metadata.deletion_timestamp.is_none()));
    assert_eq!(lab.view.pods_on(node).len(), 2);
    Ok(())
}

async fn a_template_with_a_node_name_causes_no_loop(lab: &Lab, node: &str) -> Result<()> {
    lab.deploy(node, &[&Workload::deployment("named").pod_spec(json!({"nodeName": node}))]).await?;
    lab.machine(node)?.power_off();
    no_execute_is_left_off(lab, node, "nodeName").await?;
    let pods = lab.view.pods_of("named");
    assert_eq!(pods.len(), 2, "there should be the first pod, which is Terminating, and one replacement");
    let late = pods.iter().find(|pod| pod.metadata.deletion_timestamp.is_none()).context("no replacement")?;
    assert_mentions(&lab.until_pod_fate(node, &late.name_any(), "LateArrival").await?["message"], "nodeName");
    Ok(())
}

async fn no_execute_is_left_off(lab: &Lab, node: &str, cause: &str) -> Result<()> {
    let record = lab.until_record(node, "warns", |record| record.warns("NoExecuteWithheld")).await?;
    assert_mentions(&record.status["warnings"][0]["message"], cause);
    throughout(2 * A_WHILE, "only NoSchedule is on", || lab.view.out_of_service(node) == [OUR_TAINT]).await
}

/// Kubernetes would not remove the Deployment's old pod until the node is NotReady, ten minutes on.
async fn a_deployment_with_a_disk_moves_like_a_stateful_set(lab: &Lab, node: &str) -> Result<()> {
    let (app, db) = (Workload::deployment("wiki").with_a_disk(), Workload::stateful_set("beside", 1));
    lab.deploy(node, &[&app, &db]).await?;
    let old = lab.view.pods_of("wiki")[0].name_any();
    lab.machine(node)?.power_off();
    lab.until_moved(&[&app, &db]).await?;

    let record = lab.until_served(node).await?;
    let new = format!("default/{}", lab.view.pods_of("wiki")[0].name_any());
    assert_eq!(
        (&record.pod(&old)["fate"], &record.pod(&old)["replacement"]["name"]),
        (&json!("ForceDeleted"), &json!(new))
    );
    assert_mentions(&record.pod(&old)["owner"], "ReplicaSet/wiki-");
    Ok(())
}

async fn a_volume_moves_from_a_node_that_an_autoscaler_deleted(
    lab: &Lab,
    node: &str,
    devices: &Devices,
) -> Result<()> {
    let db = Workload::stateful_set("scaled", 1);
    lab.deploy(node, &[&db]).await?;
    devices.inject(node, lab::power::Fault::Hangs);
    lab.machine(node)?.power_off();
    lab.control_plane.kubectl(&["delete", "node", node]).await?;
    lab.control_plane.kubectl(&["delete", "pod", "scaled-0", "--force", "--wait=false"]).await?;
    lab.until_moved(&[&db]).await?;
    let record = lab.until_reason(node, "Retired", "NodeDeleted").await?;
    assert_eq!(record.status["evidence"], "NodeDeleted");
    Ok(())
}

#[tokio::test]
async fn all_of_six_hundred_pods_on_one_node_move() -> Result<()> {
    let timings = Timings { rate_limits: lab::RateLimits::BothRaised, ..Timings::FAST };
    let lab = Lab::start(Setup { workers: 1, spares: 3, timings }).await?;
    let room = r#"{"status": {"capacity": {"pods": "700"}, "allocatable": {"pods": "700"}}}"#;
    lab.control_plane.kubectl(&["patch", "node", "worker-1", "--subresource=status", "-p", room]).await?;
    let _operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    let sets = Vec::from_iter((0..6).map(|n| Workload::stateful_set(&format!("db{n}"), 100).without_disks()));
    let sets = Vec::from_iter(&sets);
    lab.deploy("worker-1", &sets).await?;

    lab.machine("worker-1")?.power_off();
    lab.until_moved(&sets).await?;
    assert_eq!(lab.until_phase("worker-1", "OutOfService").await?.status["stranded"], 600);
    lab.finish()
}
