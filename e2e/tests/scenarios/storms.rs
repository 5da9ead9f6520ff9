//! Many nodes fail at once.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use kube::ResourceExt;
use lab::objects::PodExt;
use lab::operator::Launch;
use lab::wait::{throughout, until};
use lab::{Lab, Machine, Setup, Timings, Workload, chart};
use serde_json::{Value, json};

use crate::{OUR_TAINT, quick_policy};

/// This is well below the grace period of `patient_policy`, but three such waits together exceed it.
const BETWEEN_RETURNS: Duration = Duration::from_secs(5);

fn patient_policy() -> Value {
    quick_policy(json!({"gracePeriod": "12s"}))
}

#[tokio::test]
async fn nodes_that_drop_out_together_and_return_one_by_one_are_never_touched() -> Result<()> {
    let lab = Lab::start(Setup { workers: 5, spares: 1, timings: Timings::FAST }).await?;
    let _operator = lab.start_operator().await?;
    lab.apply_policy("default", patient_policy()).await?;
    let workers = &lab.machines()[..5];
    deploy_on_each(&lab, workers, 1).await?;

    workers.iter().for_each(Machine::disconnect);
    for worker in workers {
        lab.until_reason(worker.name(), "Held", "Storm").await?;
    }
    until("the policy reports the storm", || lab.view.policy("default").is("StormHold")).await?;
    return_one_by_one(&lab, workers, Machine::reconnect).await?;

    for worker in workers {
        lab.until_reason(worker.name(), "Cancelled", "NodeReturned").await?;
    }
    until("the storm is over", || !lab.view.policy("default").is("StormHold")).await?;
    let interventions = lab.control_plane.audit().interventions()?;
    assert!(interventions.is_empty(), "{interventions:#?}");
    lab.finish()
}

#[tokio::test]
async fn after_a_blackout_only_the_nodes_that_stay_off_are_recovered() -> Result<()> {
    let mut lab = Lab::start(Setup { workers: 2, spares: 4, timings: Timings::FAST }).await?;
    let operator = lab.start_operator().await?;
    lab.apply_policy("default", patient_policy()).await?;
    let machines = lab.machines().to_vec();
    let (lost, survivors) = machines.split_at(2);
    let workloads = deploy_on_each(&lab, &machines, 1).await?;

    machines.iter().for_each(Machine::power_off);
    drop(operator);
    lab.control_plane.power_cycle().await?;
    let _operator = lab.start_operator().await?;
    for machine in &machines {
        lab.until_reason(machine.name(), "Held", "Storm").await?;
    }
    return_one_by_one(&lab, survivors, Machine::power_on).await?;

    lab.until_moved(&workloads.iter().collect::<Vec<_>>()).await?;
    for machine in lost {
        lab.until_phase(machine.name(), "OutOfService").await?;
    }
    let mut interventions = lab.control_plane.audit().interventions()?;
    interventions.retain(|write| write.name.starts_with("spare-"));
    assert!(interventions.is_empty(), "{interventions:#?}");
    lab.finish()
}

#[tokio::test]
async fn half_a_cluster_is_recovered_within_the_rate_limit() -> Result<()> {
    let lab = Lab::start(Setup { workers: 2, spares: 2, timings: Timings::FAST }).await?;
    let flags = &["--kube-api-qps=3", "--kube-api-burst=2"];
    let _operator = lab.start_operator_with(Launch { flags, server: None, ..Launch::default() }).await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    let workers = &lab.machines()[..2];
    let workloads = deploy_on_each(&lab, workers, 10).await?;

    workers.iter().for_each(Machine::power_off);
    lab.until_moved(&workloads.iter().collect::<Vec<_>>()).await?;
    let deletes = lab.control_plane.audit().pod_deletes("")?;
    let took = deletes[19].received.duration_since(deletes[0].received);
    // They take six seconds at this rate, but a busy machine may delay the first delete.
    assert!(took.as_secs() >= 4, "20 deletes took {took:#}");
    lab.finish()
}

#[tokio::test]
async fn a_cluster_in_which_every_node_is_tainted_is_released() -> Result<()> {
    let lab = Lab::start(Setup { workers: 2, spares: 2, timings: Timings::FAST }).await?;
    let mut operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({"limits": {"maxUnhealthy": "100%"}}))).await?;
    let (workers, spares) = lab.machines().split_at(2);
    let workloads = deploy_on_each(&lab, workers, 2).await?;
    workers.iter().for_each(Machine::power_off);
    lab.until_moved(&workloads.iter().collect::<Vec<_>>()).await?;
    spares.iter().for_each(Machine::power_off);
    for machine in lab.machines() {
        lab.until_phase(machine.name(), "OutOfService").await?;
    }
    operator.terminate().await?;
    the_operator_starts_on_a_tainted_node_and_releases_them_all(&lab).await?;
    lab.finish()
}

#[tokio::test]
async fn ten_nodes_that_are_due_together_all_move_at_five_requests_a_second() -> Result<()> {
    let lab = Lab::start(Setup { workers: 10, spares: 2, timings: Timings::FAST }).await?;
    let flags = &["--kube-api-qps=5", "--kube-api-burst=5"];
    let _operator = lab.start_operator_with(Launch { flags, server: None, ..Launch::default() }).await?;
    let policy = |suspend| quick_policy(json!({"suspend": suspend, "limits": {"maxUnhealthy": "100%"}}));
    lab.apply_policy("default", policy(true)).await?;
    let workers = &lab.machines()[..10];
    let workloads = deploy_on_each(&lab, workers, 4).await?;
    workers.iter().for_each(Machine::power_off);
    for worker in workers {
        lab.until_reason(worker.name(), "Held", "Suspended").await?;
    }

    lab.apply_policy("default", policy(false)).await?;
    lab.until_moved(&workloads.iter().collect::<Vec<_>>()).await?;
    let deletes = lab.control_plane.audit().pod_deletes("worker-")?;
    assert_eq!(deletes.len(), 40);
    lab.finish()
}

async fn the_operator_starts_on_a_tainted_node_and_releases_them_all(lab: &Lab) -> Result<()> {
    lab.machines().iter().for_each(Machine::power_on);
    chart::scale(&lab.cluster, 1).await?;
    until("the chart's pod runs", || {
        lab.view
            .pods()
            .iter()
            .any(|pod| pod.namespace().as_deref() == Some(chart::NAMESPACE) && pod.is_ready())
    })
    .await?;
    assert!(lab.machines().iter().all(|machine| lab.view.out_of_service(machine.name()) == [OUR_TAINT]));

    let _operator = lab.start_operator().await?;
    for machine in lab.machines() {
        lab.until_released(machine.name()).await?;
    }
    Ok(())
}

/// Each StatefulSet is named after its node.
async fn deploy_on_each(lab: &Lab, machines: &[Machine], replicas: usize) -> Result<Vec<Workload>> {
    try_join_all(machines.iter().map(async |machine| {
        let db = Workload::stateful_set(machine.name(), replicas);
        lab.deploy(machine.name(), &[&db]).await?;
        Ok(db)
    }))
    .await
}

async fn return_one_by_one(lab: &Lab, machines: &[Machine], bring_back: fn(&Machine)) -> Result<()> {
    for machine in machines {
        throughout(BETWEEN_RETURNS, "no node is touched", || {
            lab.machines().iter().all(|machine| lab.is_unmarked(machine.name()))
        })
        .await?;
        bring_back(machine);
    }
    Ok(())
}
