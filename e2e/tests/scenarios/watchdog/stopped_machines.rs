//! Machines that are cut off, frozen or shut down.

use std::time::Duration;

use anyhow::Result;
use lab::objects::PodExt;
use lab::wait::{poll, throughout, until};
use lab::{Agents, Lab, Setup, Workload};
use serde_json::json;

use super::{NODE, armed, nothing_resets_for, until_proven};
use crate::A_WHILE;

#[tokio::test]
async fn an_agent_whose_writes_are_refused_stays_armed_and_its_node_is_reset_before_it_is_recovered()
-> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let (agents, _operator) = armed(&lab).await?;
    let (agent, db) = (agents.on(NODE)?, Workload::stateful_set("db", 1));
    lab.deploy(NODE, &[&db]).await?;
    refuse_status_writes(&lab).await?;
    agent.delete_pod().await?;
    until_agent_logs(&agents, NODE, "cannot write the status").await?;
    throughout(A_WHILE, "the device runs", || lab.watchdog(NODE).is_ok_and(|it| it.is_running())).await?;

    agent.isolate(true)?;
    until("the node is reset or tainted", || !lab.reset_nodes().is_empty() || !lab.is_unmarked(NODE)).await?;
    assert!(lab.reset_nodes() == [NODE] && lab.is_unmarked(NODE), "the node was tainted while it ran");
    until_proven(&lab, NODE).await?;
    lab.until_moved(&[&db]).await?;
    lab.finish()
}

async fn refuse_status_writes(lab: &Lab) -> Result<()> {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["nodewatchdogs/status"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "reason": "Forbidden"}],
    });
    let binding = json!({"policyName": "refuse", "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        let (version, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": "refuse"}));
        lab.cluster
            .apply(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
            .await?;
    }
    let dry_run =
        ["patch", "nwd", NODE, "--subresource=status", "--type=merge", "--patch={}", "--dry-run=server"];
    let refusal =
        poll("the policy is in force", async || Ok(lab.control_plane.kubectl(&dry_run).await.err())).await?;
    assert!(refusal.to_string().contains("denied request"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_frozen_machine_that_was_recovered_is_reset_when_it_resumes() -> Result<()> {
    let lab = Lab::start(Setup::workers(3)).await?;
    let (agents, _operator) = armed(&lab).await?;
    let frozen = ["worker-1", "worker-2", "worker-3"];
    for node in frozen {
        agents.on(node)?.freeze()?;
    }
    for node in frozen {
        until_proven(&lab, node).await?;
    }
    assert_eq!(lab.reset_nodes(), [""; 0]);

    let [slept, hears_api_server, hears_witnesses] = frozen;
    agents.on(slept)?.thaw()?;
    lab.machine(slept)?.reconnect();
    until_agent_logs(&agents, slept, "as after a sleep").await?;

    // A new process cannot see that time has passed, like one whose clock stood still.
    agents.on(hears_api_server)?.drop_udp(true)?;
    agents.on(hears_witnesses)?.cut_api(true);
    for node in [hears_api_server, hears_witnesses] {
        agents.on(node)?.kill();
        until_agent_logs(&agents, node, "has ordered a reset").await?;
        agents.on(node)?.thaw()?;
    }
    until("all three are reset", || lab.reset_nodes() == frozen).await?;
    assert_eq!(lab.watchdog(slept)?.timeout(), Duration::from_secs(1));
    lab.finish()
}

async fn until_agent_logs(agents: &Agents, node: &str, words: &str) -> Result<()> {
    let agent = agents.on(node)?;
    until(&format!("the agent of {node} logs: {words}"), || agent.log().contains(words)).await
}

#[tokio::test]
async fn a_node_that_is_shut_down_has_time_for_that_and_is_recovered() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let (agents, _operator) = armed(&lab).await?;
    let (agent, db) = (agents.on(NODE)?, Workload::stateful_set("db", 1));
    lab.deploy(NODE, &[&db]).await?;

    lab.machine(NODE)?.begin_shutdown();
    until("the agent has gone", || agent.pod().is_none_or(|pod| !pod.is_ready())).await?;
    // Longer than the device's usual timeout.
    nothing_resets_for(&lab, Duration::from_secs(6)).await?;
    assert!(lab.watchdog(NODE)?.is_running() && lab.view.out_of_service(NODE).is_empty());
    lab.machine(NODE)?.power_off();

    until_proven(&lab, NODE).await?;
    lab.until_moved(&[&db]).await?;
    assert_eq!(lab.reset_nodes(), [""; 0]);
    lab.finish()
}
