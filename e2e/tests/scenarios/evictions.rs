//! Races with Kubernetes' taint eviction controller and PodGC, which both delete by name.

use anyhow::Result;
use lab::objects::PodExt;
use lab::wait::{throughout, until};
use lab::{Lab, Setup, Workload};
use serde_json::json;

use crate::{A_WHILE, quick_policy};

const NODE: &str = "worker-1";
/// Enough to queue up behind the controller manager's rate limit.
const PODS: usize = 60;

#[tokio::test]
async fn pods_that_are_long_terminating_move_and_no_replacement_is_killed() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let db = deploy_with_toleration(&lab, 1).await?;
    lab.machine(NODE)?.power_off();
    until("every pod is Terminating", || lab.view.pods_on(NODE).iter().all(|pod| pod.is_terminating()))
        .await?;

    let _operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    all_move_and_stay(&lab, &db).await?;
    lab.finish()
}

#[tokio::test]
async fn pods_whose_toleration_runs_out_just_then_move_and_no_replacement_is_killed() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let _operator = lab.start_operator().await?;
    // Eviction takes about nine seconds for this many, so the grace period ends in the middle of it.
    lab.apply_policy("default", quick_policy(json!({"gracePeriod": "14s"}))).await?;
    let db = deploy_with_toleration(&lab, 8).await?;
    lab.machine(NODE)?.power_off();
    until("Kubernetes evicts", || lab.view.pods_on(NODE).iter().any(|pod| pod.is_terminating())).await?;
    all_move_and_stay(&lab, &db).await?;
    lab.finish()
}

/// With no disks to wait for, a replacement appears soonest.
async fn deploy_with_toleration(lab: &Lab, seconds: u64) -> Result<Workload> {
    let toleration = json!({
        "key": "node.kubernetes.io/unreachable",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": seconds,
    });
    let db =
        Workload::stateful_set("db", PODS).without_disks().pod_spec(json!({"tolerations": [toleration]}));
    lab.deploy(NODE, &[&db]).await?;
    Ok(db)
}

async fn all_move_and_stay(lab: &Lab, db: &Workload) -> Result<()> {
    lab.until_moved(&[db]).await?;
    lab.until_phase(NODE, "OutOfService").await?;
    throughout(A_WHILE * 2, "no late delete hits a replacement", || lab.view.killed_replacements().is_empty())
        .await
}
