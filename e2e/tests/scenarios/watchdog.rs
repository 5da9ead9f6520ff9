//! The watchdog's agents as processes on loopback.

mod chart_changes;
mod lost_witnesses;
mod stopped_machines;

use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use lab::agents::LOOPBACK;
use lab::reports::text;
use lab::wait::{poll, throughout, until};
use lab::{Agents, Lab, Operator, Setup, Workload};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::{A_WHILE, assert_mentions};

const NODE: &str = "worker-1";
const OTHER: &str = "spare-1";

fn policy(mode: &str) -> Value {
    let methods = json!([{"watchdog": {"isolationTimeout": "10s"}}]);
    json!({"mode": mode, "fencing": {"methods": methods}, "release": {"stableFor": "2s"}})
}

/// Longer than the isolation timeout, so that a node which had lost its permits would have been reset.
const LONG_ENOUGH_TO_RESET: Duration = Duration::from_secs(13);

async fn armed(lab: &Lab) -> Result<(Agents, Operator)> {
    let agents = Agents::start(lab, LOOPBACK).await?;
    let operator = lab.start_operator_with_agents().await?;
    lab.apply_policy("default", policy("Enforce")).await?;
    lab.until_all_are_armed().await?;
    until("FencingReady is True", || lab.view.policy("default").is("FencingReady")).await?;
    Ok((agents, operator))
}

async fn nothing_resets_for(lab: &Lab, span: Duration) -> Result<()> {
    throughout(span, "no node has been reset", || lab.reset_nodes().is_empty()).await
}

async fn until_proven(lab: &Lab, node: &str) -> Result<()> {
    let record = lab.until_phase(node, "OutOfService").await?;
    assert_eq!(record.status["evidence"], "Watchdog", "{record}");
    assert_eq!(lab.cluster.watchdog(node).await?.spec["provenOff"], true);
    Ok(())
}

async fn until_fencing_ready_says(lab: &Lab, words: &str) -> Result<()> {
    until(&format!("FencingReady says: {words}"), || {
        let condition = lab.view.policy("default").condition("FencingReady").clone();
        condition["status"] == "False" && text(&condition["message"]).contains(words)
    })
    .await
}

#[tokio::test]
async fn from_observe_to_a_power_cut_that_the_watchdog_proves_over_ipv6() -> Result<()> {
    let lab = Lab::start(Setup { spares: 3, ..Setup::workers(1) }).await?;
    let mut operator = lab.start_operator().await?;
    lab.apply_policy("default", policy("Observe")).await?;
    until("the policy says what is missing", || {
        lab.view.policy("default").status["fencingProblems"].is_array()
    })
    .await?;
    assert_mentions(&lab.view.policy("default").condition("FencingReady")["message"], "agent.enabled=true");
    operator.terminate().await?;

    let agents = Agents::start(&lab, Ipv6Addr::LOCALHOST.into()).await?;
    let operator = lab.start_operator_with_agents().await?;
    lab.until_arming(NODE, "Observe").await?;
    until("the witnesses answer", || lab.view.policy("default").is("FencingReady")).await?;
    assert!(!lab.watchdog(NODE)?.is_running());
    lab.run("status").await?.shows(0, &["Watchdogs armed: 0 of 4.", "Not armed (Observe)."]);

    lab.apply_policy("default", policy("Enforce")).await?;
    lab.until_all_are_armed().await?;
    an_agent_can_write_only_its_own_status(&lab).await?;
    junk_changes_nothing_and_nothing_is_written_at_rest(&lab).await?;
    a_stopped_agent_shows_everywhere(&lab, &agents, &operator).await?;

    let db = Workload::stateful_set("db", 2);
    lab.deploy(NODE, &[&db]).await?;
    lab.machine(NODE)?.power_off();
    lab.until_moved(&[&db]).await?;
    assert_eq!(lab.until_phase(NODE, "OutOfService").await?.status["evidence"], "Watchdog");
    lab.run(&format!("explain {NODE}")).await?.shows(0, &["Armed. That is its last report"]);
    lab.run("report").await?.shows(0, &["Watchdog. The node was unreachable"]);
    lab.machine(NODE)?.power_on();
    lab.until_released(NODE).await?;
    lab.until_arming(NODE, "Armed").await?;

    lab.run("pause --reason shutdown").await?.shows(0, &[]);
    lab.until_arming(NODE, "Suspended").await?;
    until("the device is stopped", || lab.watchdog(NODE).is_ok_and(|it| !it.is_running())).await?;
    assert_eq!(lab.reset_nodes(), [""; 0]);
    lab.finish()
}

async fn an_agent_can_write_only_its_own_status(lab: &Lab) -> Result<()> {
    let kubeconfig = lab.agent_kubeconfig(NODE, &lab.control_plane.url()).await?;
    let replace = async |node: &str, subresource: &str| {
        let object = serde_json::to_vec(&lab.cluster.watchdogs().get(node).await?)?;
        let file = lab.control_plane.sandbox.write("watchdog.json", object)?;
        let path = format!("--raw=/apis/noderecovery.dev/v1alpha1/nodewatchdogs/{node}{subresource}");
        let [kubeconfig, file] = [&kubeconfig, &file].map(|it| it.to_string_lossy());
        lab.control_plane.kubectl(&["--kubeconfig", &kubeconfig, "replace", &path, "--filename", &file]).await
    };
    replace(NODE, "/status").await?;
    for (node, subresource, why) in
        [(OTHER, "/status", "only the NodeWatchdog of its own node"), (NODE, "", "cannot update")]
    {
        let error = replace(node, subresource).await.expect_err("the write was accepted").to_string();
        assert!(error.contains(why), "{error}");
    }
    Ok(())
}

async fn junk_changes_nothing_and_nothing_is_written_at_rest(lab: &Lab) -> Result<()> {
    let before = lab.cluster.watchdog(NODE).await?.status;
    let (agent, socket) =
        (text(&before["address"]).parse::<SocketAddr>()?, UdpSocket::bind("[::1]:0").await?);
    // With the right seal, this would get an answer.
    let (witness, call) =
        (json!({"node": NODE, "address": agent}), json!({"process": 1, "serial": 1, "at": 0}));
    let question = json!({"Vouch": {"boot_id": "1"}});
    let unsealed =
        json!({"Request": {"witness": witness, "call": call, "node": OTHER, "question": question}});
    for junk in [Vec::new(), vec![0xff; 31], vec![b'['; 60_000], format!("{unsealed}{:32}", "").into_bytes()]
    {
        socket.send_to(&junk, agent).await?;
    }
    throughout(A_WHILE, "junk gets no answer", || socket.try_recv(&mut [0]).is_err()).await?;
    assert_eq!(lab.cluster.watchdog(NODE).await?.status, before);
    Ok(())
}

async fn a_stopped_agent_shows_everywhere(lab: &Lab, agents: &Agents, operator: &Operator) -> Result<()> {
    agents.on(OTHER)?.hold_starts(true);
    agents.on(OTHER)?.delete_pod().await?;
    lab.until_arming(OTHER, "Stopped").await?;
    lab.run("status").await?.shows(0, &["Watchdogs armed: 3 of 4.", "spare-1: Not armed (Stopped)."]);
    lab.run(&format!("explain {OTHER}")).await?.shows(0, &["Watchdog: Not armed (Stopped)."]);
    lab.run(&format!("explain {NODE}")).await?.shows(0, &["Watchdog: Armed."]);
    let table = lab.control_plane.kubectl(&["get", "nwd", OTHER, "--no-headers"]).await?;
    assert!(table.split_whitespace().take(4).eq([OTHER, "false", "Stopped", "10s"]), "{table}");
    let series = [
        r#"node_recovery_armed_nodes{policy="default"} 3"#,
        r#"node_recovery_unarmed_nodes{policy="default"} 1"#,
    ];
    poll("the metrics count it", async || {
        let metrics = operator.metrics().await?;
        Ok(series.iter().all(|it| metrics.contains(it)).then_some(()))
    })
    .await
}
