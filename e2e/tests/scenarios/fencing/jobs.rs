//! Fence Jobs, made from the example's template. No container runs, so the test ends them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use lab::chart::NAMESPACE;
use lab::objects::PodExt;
use lab::operator::Launch;
use lab::wait::{poll, throughout, until, wait_for};
use lab::{Lab, Setup, Timings, Workload};
use serde_json::{Value, json};

use super::{fenced_by, first_delete, is_left_alone, moves_on_evidence, prepare, with};
use crate::A_WHILE;

const TEMPLATE: &str = "fence-ipmilan";

#[tokio::test]
async fn the_job_runs_before_the_fallback_which_counts_from_the_one_due_moment() -> Result<()> {
    let (node, fallback_after) = ("worker-1", Duration::from_secs(15));
    let lab = Lab::start(Setup::workers(1)).await?;
    install_the_example(&lab).await?;
    let _operator = lab.start_operator().await?;
    let fallback = json!({"fencing": {"fallbackAfter": format!("{fallback_after:?}")}});
    let db = prepare(&lab, node, with(fenced_by_job(), fallback)).await?;
    lab.machine(node)?.stop_runtime();
    until("the node is not Ready", || !lab.view.is_ready(node)).await?;
    throughout(Duration::from_secs(22), "a live node is left alone", || lab.is_unmarked(node)).await?;

    lab.machine(node)?.disconnect();
    let leases = Api::<Lease>::namespaced(lab.cluster.client(), "kube-node-lease");
    let last_heartbeat =
        leases.get(node).await?.spec.and_then(|it| it.renew_time).context("it never renewed")?.0;
    let agent = until_an_agent_runs(&lab, node).await?;
    end(&lab, &agent, "Failed").await?;
    moves_on_evidence(&lab, node, &db, "Assumed").await?;
    let due = last_heartbeat + Timings::FAST.lease_duration;
    assert!(first_delete(&lab, &db)? >= due + fallback_after, "the fallback came early");
    lab.finish()
}

#[tokio::test]
async fn a_running_job_is_adopted_by_an_operator_that_leads_at_once() -> Result<()> {
    let (node, lab) = ("worker-1", Lab::start(Setup::workers(1)).await?);
    install_the_example(&lab).await?;
    let start = || lab.start_operator_with(Launch { flags: &["--leader-elect=false"], ..Launch::default() });
    let operator = start().await?;
    let (db, agent) = cut_off_until_an_agent_runs(&lab, node).await?;
    drop(operator);
    let _operator = start().await?;
    let is_the_same = || agent_for(&lab, node).is_some_and(|it| it.uid() == agent.uid() && it.is_ready());
    throughout(A_WHILE, "the first agent runs on", is_the_same).await?;

    lab.machine(node)?.power_off();
    end(&lab, &agent, "Succeeded").await?;
    moves_on_evidence(&lab, node, &db, "Job").await?;
    let writes = lab.control_plane.audit().writes()?;
    assert_eq!(writes.iter().filter(|it| it.resource == "jobs" && it.verb == "create").count(), 1);
    lab.finish()
}

pub async fn install_the_example(lab: &Lab) -> Result<()> {
    let kubectl = async |args: &[&str]| lab.control_plane.kubectl(args).await;
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/fence-ipmilan.yaml");
    kubectl(&["apply", "--filename", example]).await?;
    kubectl(&["delete", "noderecoverypolicy", "ipmi"]).await?;
    // Keeps the agents off the workers that other cases are breaking.
    let on_a_spare = json!({"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "spare-1"}}}});
    kubectl(&["patch", "podtemplate", TEMPLATE, "-n", NAMESPACE, "--patch", &on_a_spare.to_string()]).await?;
    Ok(())
}

pub async fn a_job_that_succeeds_is_proof(lab: &Lab, node: &str) -> Result<()> {
    let (db, agent) = cut_off_until_an_agent_runs(lab, node).await?;
    is_left_alone(lab, node, &db).await?;

    lab.machine(node)?.power_off();
    end(lab, &agent, "Succeeded").await?;
    moves_on_evidence(lab, node, &db, "Job").await?;
    until_cleaned_up(lab, node, &agent).await
}

pub async fn a_job_is_deleted_when_its_node_sends_a_heartbeat(lab: &Lab, node: &str) -> Result<()> {
    let (db, agent) = cut_off_until_an_agent_runs(lab, node).await?;
    lab.machine(node)?.reconnect();
    until_cleaned_up(lab, node, &agent).await?;
    lab.until_phase(node, "Cancelled").await?;
    is_left_alone(lab, node, &db).await
}

async fn cut_off_until_an_agent_runs(lab: &Lab, node: &str) -> Result<(Workload, Arc<Pod>)> {
    let db = prepare(lab, node, fenced_by_job()).await?;
    lab.machine(node)?.disconnect();
    Ok((db, until_an_agent_runs(lab, node).await?))
}

/// The timeout is longer than any wait in the tests, so it is never the reason that the Job is deleted.
fn fenced_by_job() -> Value {
    fenced_by(json!({"job": {"podTemplate": TEMPLATE, "timeout": "1h"}}))
}

async fn until_an_agent_runs(lab: &Lab, node: &str) -> Result<Arc<Pod>> {
    wait_for(&format!("an agent for {node} runs"), || agent_for(lab, node).filter(|agent| agent.is_ready()))
        .await
}

async fn end(lab: &Lab, agent: &Pod, phase: &str) -> Result<()> {
    let pods = Api::<Pod>::namespaced(lab.cluster.client(), NAMESPACE);
    let ended = Patch::Merge(json!({"status": {"phase": phase}}));
    pods.patch_status(&agent.name_any(), &PatchParams::default(), &ended).await?;
    Ok(())
}

fn agent_for(lab: &Lab, node: &str) -> Option<Arc<Pod>> {
    lab.view.pods().into_iter().find(|pod| {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let mut variables = containers.flat_map(|container| container.env.iter().flatten());
        variables.any(|variable| variable.name == "NODE_NAME" && variable.value.as_deref() == Some(node))
    })
}

async fn until_cleaned_up(lab: &Lab, node: &str, agent: &Pod) -> Result<()> {
    let jobs = Api::<Job>::namespaced(lab.cluster.client(), NAMESPACE);
    poll(&format!("the Job for {node} and its pod are gone"), async || {
        let job = jobs.get_opt(&agent.owner_references()[0].name).await?;
        Ok((job.is_none() && agent_for(lab, node).is_none()).then_some(()))
    })
    .await
}
