//! The gate's agents as processes on loopback. Their gates are stand-ins, which hold a deadline and stop nothing.

mod broken_agents;

use std::time::Duration;

use anyhow::Result;
use lab::agents::LOOPBACK;
use lab::reports::text;
use lab::stand_ins::{LONGHORN, UNLISTED_DRIVER};
use lab::wait::{poll, throughout, until};
use lab::{Agents, Lab, Operator, Setup, Workload};
use serde_json::{Value, json};

use crate::{A_WHILE, assert_mentions};

const NODE: &str = "worker-1";

fn policy(mode: &str, gate: Value) -> Value {
    json!({"mode": mode, "fencing": {"methods": [{"gate": gate}]}, "release": {"stableFor": "2s"}})
}

/// The machine that runs the scenarios is busy, so they do not take the shortest timeout.
fn gate() -> Value {
    json!({"isolationTimeout": "6s"})
}

async fn armed(lab: &Lab, policy: Value) -> Result<(Agents, Operator)> {
    let agents = Agents::start(lab, LOOPBACK).await?;
    let operator = lab.start_operator_with_agents().await?;
    lab.apply_policy("default", policy).await?;
    lab.until_all_are_armed().await?;
    until("FencingReady is True", || lab.view.policy("default").is("FencingReady")).await?;
    Ok((agents, operator))
}

async fn until_gated(lab: &Lab, node: &str) -> Result<()> {
    let record = lab.until_phase(node, "OutOfService").await?;
    assert_eq!(record.status["evidence"], "Gate", "{record}");
    assert_mentions(&record.status["message"], "may still be on");
    Ok(())
}

async fn until_closed(agents: &Agents, node: &str, is_closed: bool) -> Result<()> {
    let gate = &agents.on(node)?.gate;
    let state = if is_closed { "closed" } else { "open" };
    until(&format!("the gate of {node} is {state}"), || gate.exists() && gate.is_closed() == is_closed).await
}

#[tokio::test]
async fn from_observe_to_a_power_cut_that_takes_the_leader_too() -> Result<()> {
    let lab = Lab::start(Setup { spares: 3, ..Setup::workers(1) }).await?;
    let agents = Agents::start(&lab, LOOPBACK).await?;
    let leader = lab.start_operator_with_agents().await?;
    lab.apply_policy("default", policy("Observe", gate())).await?;
    an_isolation_is_only_counted(&lab, &agents).await?;

    let standby = lab.start_operator_with_agents().await?;
    lab.apply_policy("default", policy("Enforce", gate())).await?;
    lab.until_all_are_armed().await?;
    let db = Workload::stateful_set("db", 2).with_driver(LONGHORN);
    lab.deploy(NODE, &[&db]).await?;
    lab.run(&format!("preflight {NODE}")).await?.shows(0, &["by Gate"]);

    lab.machine(NODE)?.power_off();
    drop(leader);
    lab.until_moved(&[&db]).await?;
    until_gated(&lab, NODE).await?;
    lab.run(&format!("explain {NODE}")).await?.shows(0, &["It is cut off, and may still be on."]);
    lab.run("report").await?.shows(0, &["Gate. The node's gate had closed for good"]);
    standby.until_metric(r#"node_recovery_gated_nodes{policy="default"} 1"#).await?;
    lab.machine(NODE)?.power_on();
    lab.until_released(NODE).await?;
    lab.until_all_are_armed().await?;

    lab.run("pause --reason maintenance").await?.shows(0, &[]);
    let gate = &agents.on(NODE)?.gate;
    until("the gate is removed", || !gate.exists()).await?;
    lab.finish()
}

async fn an_isolation_is_only_counted(lab: &Lab, agents: &Agents) -> Result<()> {
    let agent = agents.on(NODE)?;
    lab.until_arming(NODE, "Observe").await?;
    until("a gate counts", || agent.gate.exists()).await?;
    agent.cut_api(true);
    agent.drop_udp(true)?;
    throughout(Duration::from_secs(9), "the gate stops nothing", || !agent.gate.is_closed()).await?;
    agent.cut_api(false);
    agent.drop_udp(false)?;
    poll("the closure is reported", async || {
        Ok((lab.cluster.watchdog(NODE).await?.status["gate"]["closures"] == 1).then_some(()))
    })
    .await?;
    lab.run("status").await?.shows(0, &["Gates armed: 0 of 4. Longest closure:", "Not armed (Observe)."]);
    lab.run(&format!("explain {NODE}")).await?.shows(0, &["Closures: 1, the longest for"]);
    assert!(lab.is_unmarked(NODE));
    Ok(())
}

#[tokio::test]
async fn a_volume_beyond_the_gate_is_named_beforehand_and_holds_its_node() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let db = Workload::stateful_set("db", 1).with_driver(UNLISTED_DRIVER);
    lab.deploy(NODE, &[&db]).await?;
    let mut spec = policy("Enforce", gate());
    spec["gracePeriod"] = json!("3s");
    let _running = armed(&lab, spec).await?;
    let cause = format!("The gate does not cut off a volume of {UNLISTED_DRIVER}");
    let protected = || lab.view.policy("default").condition("Protected").clone();
    until("Protected names the driver", || text(&protected()["message"]).contains(&cause)).await?;
    assert_eq!(protected()["status"], "False");
    lab.run(&format!("preflight {NODE}")).await?.shows(3, &[&cause]);

    lab.machine(NODE)?.power_off();
    let record = lab.until_reason(NODE, "Held", "NoProof").await?;
    assert_mentions(&record.status["message"], &cause);
    throughout(A_WHILE, "the node has no taint", || lab.view.out_of_service(NODE).is_empty()).await?;
    assert_eq!(lab.cluster.watchdog(NODE).await?.spec["provenOff"], false);

    let declared = json!({"isolationTimeout": "6s", "drivers": [UNLISTED_DRIVER]});
    lab.apply_policy("default", policy("Enforce", declared)).await?;
    lab.until_moved(&[&db]).await?;
    until_gated(&lab, NODE).await?;
    lab.finish()
}

/// The random histories have the moments in between.
#[tokio::test]
async fn a_partition_that_heals_either_opens_the_gate_or_reboots_the_node() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let (agents, mut operator) = armed(&lab, policy("Enforce", gate())).await?;
    let db = Workload::stateful_set("db", 1).with_driver(LONGHORN);
    lab.deploy(NODE, &[&db]).await?;
    let (agent, boot) = (agents.on(NODE)?, lab.machine(NODE)?.boot_id());

    // With no operator, no order comes. Witnesses alone do not open the gate.
    operator.terminate().await?;
    agent.isolate(true)?;
    until_closed(&agents, NODE, true).await?;
    agent.drop_udp(false)?;
    let _operator = lab.start_operator_with_agents().await?;
    throughout(A_WHILE, "the gate is closed", || agent.gate.is_closed()).await?;
    agent.isolate(false)?;
    until_closed(&agents, NODE, false).await?;
    lab.until_nodes_are_ready().await?;
    assert!(lab.is_unmarked(NODE) && lab.machine(NODE)?.boot_id() == boot);

    lab.until_all_are_armed().await?;
    agent.isolate(true)?;
    until("the node is tainted", || !lab.view.out_of_service(NODE).is_empty()).await?;
    assert!(agent.gate.is_closed(), "the node was tainted while its gate was open");
    agent.isolate(false)?;
    let machine = lab.machine(NODE)?;
    until("the node has rebooted", || {
        let is_open = !agent.gate.is_closed();
        let has_rebooted = machine.boot_id() != boot;
        assert!(!is_open || has_rebooted || !machine.is_powered(), "the gate has opened after the order");
        has_rebooted
    })
    .await?;
    lab.until_moved(&[&db]).await?;
    lab.until_released(NODE).await?;
    lab.finish()
}

#[tokio::test]
async fn a_control_plane_that_is_away_for_five_minutes_closes_no_gate() -> Result<()> {
    let mut lab = Lab::start(Setup::workers(1)).await?;
    let (agents, _operator) = armed(&lab, policy("Enforce", json!({}))).await?;
    let all = lab.machines().iter().map(|it| agents.on(it.name())).collect::<Result<Vec<_>>>()?;
    lab.control_plane.power_off();
    let all_are_open = || all.iter().all(|agent| agent.gate.exists() && !agent.gate.is_closed());
    throughout(Duration::from_secs(305), "every gate is there and open", all_are_open).await?;
    lab.close();
    Ok(())
}
