//! Agents that are down while their nodes run.

use super::*;

fn take_down(agents: &Agents, node: &str) -> Result<()> {
    agents.on(node)?.hold_starts(true);
    agents.on(node)?.kill();
    Ok(())
}

async fn remove_gate(lab: &Lab, agents: &Agents, node: &str) -> Result<lab::cli::Ran> {
    lab.run(&format!("remove-gate {}", agents.on(node)?.places())).await
}

#[tokio::test]
async fn one_agent_that_is_down_is_reported_at_once_and_ordered_after_the_grace_period() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let (agents, operator) = armed(&lab, policy("Enforce", gate())).await?;
    let db = Workload::stateful_set("db", 1).with_driver(LONGHORN);
    lab.deploy(NODE, &[&db]).await?;
    let (agent, boot) = (agents.on(NODE)?, lab.machine(NODE)?.boot_id());

    take_down(&agents, NODE)?;
    let record = lab.until_reason(NODE, "Held", "GateClosed").await?;
    assert_mentions(&record.status["message"], "node-recovery remove-gate");
    crate::monitoring::until_alert(&lab, &operator, crate::monitoring::GATE_CLOSED).await?;
    throughout(A_WHILE, "the node is closed, and not tainted", || {
        agent.gate.is_closed() && lab.is_unmarked(NODE)
    })
    .await?;
    agent.hold_starts(false);
    until_closed(&agents, NODE, false).await?;
    lab.until_phase(NODE, "Cancelled").await?;

    let mut spec = policy("Enforce", gate());
    spec["gracePeriod"] = json!("8s");
    lab.apply_policy("default", spec).await?;
    lab.until_all_are_armed().await?;
    take_down(&agents, NODE)?;
    lab.until_moved(&[&db]).await?;
    until_gated(&lab, NODE).await?;
    remove_gate(&lab, &agents, NODE).await?.shows(1, &["the operator has ordered a reboot"]);
    throughout(A_WHILE, "heartbeats do not release the node", || {
        lab.view.is_ready(NODE) && agent.gate.is_closed() && !lab.view.out_of_service(NODE).is_empty()
    })
    .await?;

    agent.hold_starts(false);
    lab.until_released(NODE).await?;
    assert_ne!(lab.machine(NODE)?.boot_id(), boot);
    lab.finish()
}

#[tokio::test]
async fn if_every_agent_is_down_no_node_is_ordered_and_a_person_can_remove_the_gates() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let mut spec = policy("Enforce", gate());
    spec["gracePeriod"] = json!("1s");
    let (agents, _operator) = armed(&lab, spec).await?;
    let nodes = Vec::from_iter(lab.machines().iter().map(|machine| machine.name()));
    remove_gate(&lab, &agents, NODE).await?.shows(1, &["the agent is running"]);

    nodes.iter().try_for_each(|node| take_down(&agents, node))?;
    until("FencingReady says how to take the gates away", || {
        text(&lab.view.policy("default").condition("FencingReady")["message"]).contains("remove-gate")
    })
    .await?;
    for node in &nodes {
        until_closed(&agents, node, true).await?;
        assert!(lab.cluster.watchdog(node).await?.spec["resetBootID"].is_null());
        remove_gate(&lab, &agents, node).await?.shows(0, &["The gate is removed."]);
        assert!(!agents.on(node)?.gate.exists() && lab.is_unmarked(node));
        assert_eq!(lab.cluster.watchdog(node).await?.status["armed"], false);
    }
    remove_gate(&lab, &agents, NODE).await?.shows(0, &["This node has no gate."]);

    nodes.iter().try_for_each(|node| agents.on(node).map(|agent| agent.hold_starts(false)))?;
    lab.until_all_are_armed().await?;
    lab.finish()
}
