//! Nodes that are not Ready, but whose pods the operator must not delete.

use anyhow::{Result, ensure};
use lab::objects::OUT_OF_SERVICE;
use lab::wait::{throughout, until};
use lab::{Lab, Setup, Workload, cases};
use serde_json::json;

use crate::{A_WHILE, GRACE_PERIOD, quick_policy, quick_policy_for};

#[tokio::test]
async fn a_node_that_is_alive_drained_or_in_other_hands_loses_no_pod_to_the_operator() -> Result<()> {
    let lab = Lab::start(Setup::workers(6)).await?;
    let _operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    cases![
        a_short_outage_leaves_no_trace(&lab, "worker-1"),
        a_live_kubelet_holds_the_recovery(&lab, "worker-2"),
        a_slow_start_is_waited_out(&lab, "worker-3"),
        a_shutdown_is_recovered_only_once_the_power_is_gone(&lab, "worker-4"),
        a_drained_node_keeps_its_cordon_and_ends_untainted(&lab, "worker-5"),
        an_administrators_taint_is_never_touched(&lab, "worker-6"),
    ]
    .run()
    .await?;
    let deletes = lab.control_plane.audit().pod_deletes("")?;
    assert!(deletes.is_empty(), "{deletes:#?}");
    lab.finish()
}

async fn a_short_outage_leaves_no_trace(lab: &Lab, node: &str) -> Result<()> {
    lab.apply_policy("patient", quick_policy_for(node, json!({"priority": 1, "gracePeriod": "2m"}))).await?;
    let db = Workload::stateful_set("blip", 1);
    lab.deploy(node, &[&db]).await?;

    lab.machine(node)?.disconnect();
    until("the outage is noticed", || lab.view.policy("patient").node(node)["phase"] == "Waiting").await?;
    throughout(GRACE_PERIOD + A_WHILE, "the governing policy's grace period counts", || {
        lab.is_unmarked(node)
    })
    .await?;
    lab.machine(node)?.reconnect();
    until("the outage is forgotten", || lab.view.policy("patient").node(node).is_null()).await?;

    lab.until_running_on(node, &db).await?;
    ensure!(lab.view.record(node).is_none(), "a short outage got a record");
    never_wrote_to(lab, node)
}

async fn a_live_kubelet_holds_the_recovery(lab: &Lab, node: &str) -> Result<()> {
    lab.deploy(node, &[&Workload::stateful_set("alive", 1)]).await?;
    lab.machine(node)?.stop_runtime();
    is_held_as_alive(lab, node).await?;
    lab.machine(node)?.heal();
    lab.until_phase(node, "Cancelled").await?;
    never_wrote_to(lab, node)
}

async fn a_slow_start_is_waited_out(lab: &Lab, node: &str) -> Result<()> {
    let machine = lab.machine(node)?;
    machine.power_off();
    machine.power_on_slowly();
    is_held_as_alive(lab, node).await?;
    machine.heal();
    lab.until_phase(node, "Cancelled").await?;
    never_wrote_to(lab, node)
}

async fn a_shutdown_is_recovered_only_once_the_power_is_gone(lab: &Lab, node: &str) -> Result<()> {
    let db = Workload::stateful_set("halting", 1);
    lab.deploy(node, &[&db]).await?;
    lab.machine(node)?.begin_shutdown();
    is_held_as_alive(lab, node).await?;
    assert_eq!(lab.disks.holders("disk-halting-0"), [node]);

    lab.machine(node)?.power_off();
    lab.until_moved(&[&db]).await?;
    lab.until_phase(node, "OutOfService").await?;
    Ok(())
}

async fn a_drained_node_keeps_its_cordon_and_ends_untainted(lab: &Lab, node: &str) -> Result<()> {
    let (db, agent) = (Workload::stateful_set("drained", 1), Workload::daemon_set("agent", node));
    lab.deploy(node, &[&db, &agent]).await?;
    lab.control_plane.kubectl(&["drain", node, "--ignore-daemonsets", "--timeout=2m"]).await?;
    lab.until_moved(&[&db]).await?;

    lab.machine(node)?.power_off();
    lab.until_phase(node, "OutOfService").await?;
    lab.machine(node)?.power_on();
    lab.until_released(node).await?;
    assert_eq!(lab.view.node(node).and_then(|node| node.spec.as_ref()?.unschedulable), Some(true));
    lab.until_running_on(node, &agent).await
}

async fn an_administrators_taint_is_never_touched(lab: &Lab, node: &str) -> Result<()> {
    // The taint evicts nothing, so a delete could only be the operator's. It looks just like the operator's own.
    let taint = json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoSchedule"});
    lab.deploy(node, &[&Workload::stateful_set("foreign", 1)]).await?;
    lab.cluster.taint(node, taint).await?;
    lab.machine(node)?.power_off();
    lab.until_reason(node, "Held", "ForeignTaint").await?;

    lab.machine(node)?.power_on();
    lab.until_phase(node, "Cancelled").await?;
    throughout(A_WHILE, "the taint stands", || lab.view.out_of_service(node).len() == 1).await?;
    never_wrote_to(lab, node)
}

async fn is_held_as_alive(lab: &Lab, node: &str) -> Result<()> {
    lab.until_reason(node, "Held", "KubeletAlive").await?;
    // This is longer than the operator would wait for a node without heartbeats.
    let span = lab::Timings::FAST.lease_duration + GRACE_PERIOD;
    throughout(span, &format!("{node} is left alone"), || lab.is_unmarked(node)).await
}

fn never_wrote_to(lab: &Lab, node: &str) -> Result<()> {
    let mut writes = lab.control_plane.audit().writes()?;
    writes.retain(|write| write.resource == "nodes" && write.name == node);
    ensure!(writes.is_empty(), "the operator wrote to {node}: {writes:#?}");
    Ok(())
}
