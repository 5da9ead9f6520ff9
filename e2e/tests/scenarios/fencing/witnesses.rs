//! Proof that the operator reads from the cluster, where a cloud provider or a person has put it.

use anyhow::{Context, Result};
use lab::wait::until;
use lab::{Lab, Workload};
use serde_json::{Value, json};

use super::{fenced_by, is_left_alone, moves_on_evidence, prepare, with};

pub async fn the_clouds_shutdown_taint_is_proof(lab: &Lab, node: &str) -> Result<()> {
    let db = dies_in_a_long_grace_period(lab, node, json!({"cloudShutdownTaint": {}})).await?;
    shut_down_in(lab, node, "aws:///north-1a/i-0123").await?;
    moves_on_evidence(lab, node, &db, "CloudShutdownTaint").await
}

/// Does what this provider's cloud controller does.
pub async fn shut_down_in(lab: &Lab, node: &str, provider_id: &str) -> Result<()> {
    lab.cluster.patch_node(node, json!({"spec": {"providerID": provider_id}})).await?;
    let taint = json!({"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"});
    lab.cluster.taint(node, taint).await
}

pub async fn a_deleted_node_is_proof(lab: &Lab, node: &str) -> Result<()> {
    let db = dies_in_a_long_grace_period(lab, node, json!({"nodeDeleted": {}})).await?;
    lab.control_plane.kubectl(&["delete", "node", node]).await?;
    moves_on_evidence(lab, node, &db, "NodeDeleted").await
}

pub async fn with_no_method_only_a_person_can_confirm(lab: &Lab, node: &str) -> Result<()> {
    let db = prepare(lab, node, json!({"fencing": {"probeAfter": "2s"}})).await?;
    lab.machine(node)?.power_off();
    lab.until_phase(node, "Held").await?;
    confirm(lab, node, "an-earlier-boot").await?;
    is_left_alone(lab, node, &db).await?;
    confirm(lab, node, &boot_id(lab, node)?).await?;
    moves_on_evidence(lab, node, &db, "Confirmed").await
}

pub async fn a_pod_can_require_proof(lab: &Lab, node: &str) -> Result<()> {
    let db = prepare(lab, node, json!({"pods": {"requireProof": {"matchLabels": {"app": node}}}})).await?;
    lab.machine(node)?.disconnect();
    lab.until_reason(node, "Held", "ProofRequired").await?;
    is_left_alone(lab, node, &db).await?;
    lab.machine(node)?.power_off();
    confirm(lab, node, &boot_id(lab, node)?).await?;
    moves_on_evidence(lab, node, &db, "Confirmed").await
}

async fn dies_in_a_long_grace_period(lab: &Lab, node: &str, method: Value) -> Result<Workload> {
    let db = prepare(lab, node, with(fenced_by(method), json!({"gracePeriod": "1h"}))).await?;
    lab.machine(node)?.power_off();
    until(&format!("{node} is not Ready"), || !lab.view.is_ready(node)).await?;
    is_left_alone(lab, node, &db).await?;
    Ok(db)
}

pub async fn confirm(lab: &Lab, node: &str, boot_id: &str) -> Result<()> {
    let annotations = json!({"noderecovery.dev/confirmed-off": boot_id});
    lab.cluster.patch_node(node, json!({"metadata": {"annotations": annotations}})).await
}

pub fn boot_id(lab: &Lab, node: &str) -> Result<String> {
    let info = lab.view.node(node).and_then(|node| node.status.clone()?.node_info);
    Ok(info.context("the node has reported no boot ID")?.boot_id)
}
