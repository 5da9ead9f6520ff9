//! How the operator gets proof that a node is off, and what happens without it.

mod bad_devices;
mod doubts;
mod drills;
mod firmware;
mod jobs;
mod proxmox;
mod redfish;
mod requests;
mod running_machines;
mod witnesses;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use lab::power::{ENCODED_LOGIN, PASSWORD};
use lab::reports::text;
use lab::wait::{throughout, until};
use lab::workload::merge;
use lab::{Lab, Operator, Setup, Workload, cases};
use serde_json::{Value, json};

use crate::{A_WHILE, quick_policy_for};

#[tokio::test]
async fn a_job_a_cloud_or_a_person_can_give_proof() -> Result<()> {
    let lab = Lab::start(Setup::workers(6)).await?;
    jobs::install_the_example(&lab).await?;
    let _operator = lab.start_operator().await?;
    cases![
        jobs::a_job_that_succeeds_is_proof(&lab, "worker-1"),
        jobs::a_job_is_deleted_when_its_node_sends_a_heartbeat(&lab, "worker-2"),
        witnesses::the_clouds_shutdown_taint_is_proof(&lab, "worker-3"),
        witnesses::a_deleted_node_is_proof(&lab, "worker-4"),
        witnesses::with_no_method_only_a_person_can_confirm(&lab, "worker-5"),
        witnesses::a_pod_can_require_proof(&lab, "worker-6"),
    ]
    .run()
    .await?;
    lab.finish()
}

/// Settings for a policy with one method. Cases that share a lab must not use up each other's limit.
fn fenced_by(method: Value) -> Value {
    json!({"fencing": {"probeAfter": "2s", "maxPoweredOff": 10, "methods": [method]}})
}

fn with(mut base: Value, overlay: Value) -> Value {
    merge(&mut base, overlay);
    base
}

/// Gives a node a policy and a database, both named after it.
async fn prepare(lab: &Lab, node: &str, settings: Value) -> Result<Workload> {
    let db = Workload::stateful_set(node, 1);
    lab.deploy(node, &[&db]).await?;
    lab.apply_policy(node, quick_policy_for(node, settings)).await?;
    Ok(db)
}

async fn moves_on_evidence(lab: &Lab, node: &str, db: &Workload, evidence: &str) -> Result<()> {
    lab.until_moved(&[db]).await?;
    let what = format!("gives {evidence} as its evidence");
    lab.until_record(node, &what, |record| record.status["evidence"] == evidence).await.map(drop)
}

async fn is_left_alone(lab: &Lab, node: &str, db: &Workload) -> Result<()> {
    throughout(A_WHILE, &format!("{node} has no taint"), || lab.view.out_of_service(node).is_empty()).await?;
    let deletes = lab.control_plane.audit().pod_deletes(db.name())?;
    ensure!(deletes.is_empty(), "a pod was deleted without proof: {deletes:?}");
    Ok(())
}

/// The policy is the one that is named after the node.
async fn until_the_policy_reports(lab: &Lab, node: &str, cause: &str) -> Result<()> {
    until(&format!("policy {node} is not FencingReady, and says: {cause}"), || {
        let policy = lab.view.policy(node);
        let problem = &policy.status["fencingProblems"][0];
        policy.condition("FencingReady")["status"] == "False"
            && problem["node"] == node
            && text(&problem["message"]).contains(cause)
    })
    .await
}

async fn until_held_because(lab: &Lab, node: &str, cause: &str) -> Result<()> {
    lab.until_record(node, &format!("is Held, and says: {cause}"), |record| {
        record.phase() == "Held" && text(&record.status["message"]).contains(cause)
    })
    .await
    .map(drop)
}

fn first_delete(lab: &Lab, db: &Workload) -> Result<Timestamp> {
    Ok(lab.control_plane.audit().pod_deletes(db.name())?.first().context("no pod was deleted")?.received)
}

/// The audit log has the body of every Event, status and annotation that the operator ever wrote.
fn no_credential_is_shown(lab: &Lab, operator: &Operator) -> Result<()> {
    let written = lab.control_plane.audit().writes()?;
    ensure!(written.iter().any(|write| write.resource == "events"), "there is no Event to look at");
    for (source, text) in [("log", operator.log()), ("writes", format!("{written:?}"))] {
        ensure!(!text.contains(PASSWORD) && !text.contains(ENCODED_LOGIN), "a credential is in the {source}");
    }
    Ok(())
}
