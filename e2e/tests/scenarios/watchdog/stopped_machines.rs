//! Machines that are cut off, frozen or shut down.

use std::time::{Duration, Instant};

use anyhow::Result;
use lab::objects::PodExt;
use lab::wait::{poll, throughout, until};
use lab::{Lab, Setup, Workload};
use serde_json::json;

use super::{NODE, armed, nothing_resets_for, until_proven};
use crate::A_WHILE;

/// The isolation timeout, less the second that the docs allow and some time for a busy machine.
const EARLIEST_RESET: Duration = Duration::from_millis(8500);

#[tokio::test]
async fn an_agent_whose_writes_are_refused_stays_armed_and_its_node_is_reset_before_it_is_recovered()
-> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let (agents, _operator) = armed(&lab).await?;
    let (agent, db) = (agents.on(NODE)?, Workload::stateful_set("db", 1));
    lab.deploy(NODE, &[&db]).await?;
    refuse_status_writes(&lab).await?;
    agent.delete_pod().await?;
    until("the withdrawal is refused", || agent.log().contains("cannot write the status")).await?;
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
async fn a_frozen_machine_that_was_recovered_is_reset_when_it_resumes_and_none_is_reset_early() -> Result<()>
{
    let lab = Lab::start(Setup::workers(3)).await?;
    let (agents, _operator) = armed(&lab).await?;
    let frozen = [("worker-1", false), ("worker-2", true)];
    for (node, _) in frozen {
        agents.on(node)?.freeze()?;
    }
    for (node, hears_only_witnesses) in frozen {
        until_proven(&lab, node).await?;
        agents.on(node)?.cut_api(hears_only_witnesses);
    }
    assert_eq!(lab.reset_nodes(), [""; 0]);

    for (node, hears_only_witnesses) in frozen {
        let device = lab.watchdog(node)?;
        agents.on(node)?.thaw()?;
        if !hears_only_witnesses {
            lab.machine(node)?.reconnect();
        }
        until("the agent has stopped feeding", || {
            agents.on(node).is_ok_and(|it| it.log().contains("no longer fed"))
        })
        .await?;
        assert!(device.time_left() <= Some(Duration::from_secs(1)));
        until("the node is reset", || device.resets() == 1).await?;
    }

    let (cut_off, began) = (lab.watchdog("worker-3")?, Instant::now());
    agents.on("worker-3")?.isolate(true)?;
    until("the node that is cut off is reset", || cut_off.resets() == 1).await?;
    assert!(began.elapsed() >= EARLIEST_RESET, "{:?}", began.elapsed());
    assert_eq!(lab.reset_nodes(), ["worker-1", "worker-2", "worker-3"]);
    lab.finish()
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
