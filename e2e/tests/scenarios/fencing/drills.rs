//! `drill`, to its end and cut short.

use anyhow::Result;
use kube::ResourceExt;
use lab::cli::Running;
use lab::objects::REQUEST;
use lab::power::{Devices, Fault};
use lab::wait::{poll, throughout, until};
use lab::{Lab, Operator, Workload};
use serde_json::json;

use super::{fenced_by, is_left_alone, prepare, until_the_policy_reports};
use crate::A_WHILE;

pub async fn a_drill_waits_for_a_budget_and_proves_the_method(
    lab: &Lab,
    devices: &Devices,
    operator: &Operator,
    node: &str,
) -> Result<()> {
    let (db, drill) = begin_against_a_budget(lab, devices, node).await?;
    until_unproven(operator, node, 1).await?;
    let never_proven = format!("Never proven: redfish on 1 node. Begin with: node-recovery drill {node}");
    lab.run("status --all").await?.shows(0, &[&never_proven]);
    throughout(A_WHILE, "the machine is left on", || devices.power_offs(node) == 0).await?;
    lab.until_running_on(node, &db).await?;

    allow_disruptions(lab, node, 1).await?;
    drill.end().await?.shows(0, &["budget does not yet allow", "Drain", "Get proof", "Boot again", "PASSED"]);
    assert!(devices.power_offs(node) == 1 && lab.control_plane.audit().pod_deletes(db.name())?.is_empty());
    lab.until_moved(&[&db]).await?;
    until_in_service(lab, node).await?;
    until_unproven(operator, node, 0).await?;
    lab.run(&format!("explain {node}")).await?.shows(0, &["Proven: redfish"]);
    Ok(())
}

pub async fn a_live_drill_measures_the_downtime(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    let db = prepare(lab, node, fenced_by(devices.redfish())).await?;
    let line = format!("drill {node} --live --yes");
    allow_disruptions(lab, node, 0).await?;
    lab.run(&line).await?.shows(1, &["nothing was changed", "allows 0 disruptions"]);

    allow_disruptions(lab, node, 1).await?;
    lab.run(&line).await?.shows(0, &["DOWNTIME", &format!("default/{node}-0"), "s, now on spare-", "PASSED"]);
    lab.until_moved(&[&db]).await?;
    until_in_service(lab, node).await
}

pub async fn a_device_that_does_not_switch_fails_and_is_distrusted(
    lab: &Lab,
    devices: &Devices,
    node: &str,
) -> Result<()> {
    let db = prepare(lab, node, fenced_by(devices.redfish())).await?;
    devices.inject(node, Fault::StaysOn);
    let line = format!("drill {node} --live --yes");
    let drill = lab.run(&line).await?;
    assert!(!drill.shows(3, &["FAILED", "distrusted"]).stdout.contains("confirm"));
    until_the_policy_reports(lab, node, "drill").await?;
    until_in_service(lab, node).await?;
    is_left_alone(lab, node, &db).await?;
    lab.run(&line).await?.shows(1, &["nothing was changed"]);
    Ok(())
}

pub async fn an_interrupted_drain_is_undone(lab: &Lab, devices: &Devices, node: &str) -> Result<()> {
    let (_, drill) = begin_against_a_budget(lab, devices, node).await?;
    drill.interrupt().await?.shows(1, &["interrupted", "is in service"]);
    until_in_service(lab, node).await?;
    assert_eq!(devices.power_offs(node), 0);
    Ok(())
}

pub async fn the_operator_undoes_the_drain_of_a_killed_command(
    lab: &Lab,
    devices: &Devices,
    node: &str,
) -> Result<()> {
    drop(begin_against_a_budget(lab, devices, node).await?);
    until_in_service(lab, node).await?;
    assert_eq!(devices.power_offs(node), 0);
    Ok(())
}

pub async fn a_node_that_is_off_at_the_interruption_returns(
    lab: &Lab,
    devices: &Devices,
    node: &str,
) -> Result<()> {
    prepare(lab, node, fenced_by(devices.redfish())).await?;
    let (machine, drill) = (lab.machine(node)?, lab.begin(&format!("drill {node} --yes")).await?);
    until("the machine is off", || !machine.is_powered()).await?;
    drill.interrupt().await?.shows(1, &["interrupted", "back by itself"]);
    until("the machine is on", || machine.is_powered()).await?;
    until_in_service(lab, node).await
}

pub fn has_request(lab: &Lab, node: &str) -> bool {
    lab.view.node(node).is_some_and(|node| node.annotations().contains_key(REQUEST))
}

/// Returns once the node is cordoned. The drain cannot end.
async fn begin_against_a_budget(lab: &Lab, devices: &Devices, node: &str) -> Result<(Workload, Running)> {
    let db = prepare(lab, node, fenced_by(devices.redfish())).await?;
    allow_disruptions(lab, node, 0).await?;
    let drill = lab.begin(&format!("drill {node} --yes")).await?;
    until("the node is cordoned", || lab.is_cordoned(node) && has_request(lab, node)).await?;
    Ok((db, drill))
}

/// For the database that is named after the node.
async fn allow_disruptions(lab: &Lab, node: &str, count: u32) -> Result<()> {
    let budget = json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": node, "namespace": "default"},
        "spec": {"minAvailable": 1 - count, "selector": {"matchLabels": {"app": node}}},
    });
    poll("the budget is in force", async || {
        let applied = lab.cluster.apply(budget.clone()).await?;
        let observed = applied.data["status"]["observedGeneration"].as_i64();
        Ok((observed == applied.metadata.generation).then_some(()))
    })
    .await
}

async fn until_in_service(lab: &Lab, node: &str) -> Result<()> {
    until(&format!("{node} is Ready and uncordoned, with no request and no taint"), || {
        lab.view.is_ready(node) && !lab.is_cordoned(node) && !has_request(lab, node) && lab.is_unmarked(node)
    })
    .await
}

async fn until_unproven(operator: &Operator, policy: &str, count: u32) -> Result<()> {
    operator.until_metric(&format!(r#"node_recovery_unproven_nodes{{policy="{policy}"}} {count}"#)).await
}
