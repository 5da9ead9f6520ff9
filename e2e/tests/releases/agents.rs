//! An upgrade from the latest release's chart, operator and agents, while every node is armed.
//!
//! `RELEASED_CHECKOUT=DIR cargo test --test releases -- --ignored` runs it, where DIR is that release, built.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use lab::agents::LOOPBACK;
use lab::chart::{NAMESPACE, RELEASE};
use lab::operator::{self, Launch};
use lab::wait::{poll, throughout};
use lab::{Agents, Lab, Setup};
use serde_json::json;

/// Its kubelet is cut off for part of the upgrade, so that agents of both releases must work together.
const LATE: &str = "worker-1";

#[tokio::test]
#[ignore = "needs RELEASED_CHECKOUT, a checkout of the latest release in which `cargo build` has run"]
async fn an_upgrade_from_the_latest_releases_agents_resets_no_node() -> Result<()> {
    let checkout = PathBuf::from(env::var_os("RELEASED_CHECKOUT").context("RELEASED_CHECKOUT is not set")?);
    let (binary, chart) =
        (checkout.join("target/debug/node-recovery"), checkout.join("charts/node-recovery"));
    let lab = Lab::start(Setup { spares: 3, ..Setup::workers(1) }).await?;
    let agents = Agents::prepare(&lab, lab.machines(), LOOPBACK).await?;
    for machine in lab.machines() {
        agents.on(machine.name())?.set_binary(&binary);
    }
    let values = format!("--set-json=agent={},replicaCount=0", Agents::values());
    let install = ["upgrade", RELEASE, &chart.to_string_lossy(), "--namespace", NAMESPACE, &values];
    lab.control_plane.helm(&install).await?;
    let launch = Launch { flags: &["--agents"], binary: Some(&binary), ..Launch::default() };
    let mut released = lab.start_operator_with(launch).await?;
    let methods = json!([{"watchdog": {"isolationTimeout": "10s"}}]);
    lab.apply_policy("default", json!({"fencing": {"methods": methods}})).await?;
    lab.until_all_are_armed().await?;

    for machine in lab.machines() {
        agents.on(machine.name())?.set_binary(operator::binary().await?);
    }
    lab.machine(LATE)?.disconnect();
    Agents::upgrade(&lab, json!({})).await?;
    released.terminate().await?;
    let _operator = lab.start_operator_with_agents().await?;
    for node in ["spare-1", "spare-2", "spare-3"] {
        until_upgraded(&lab, node).await?;
    }
    throughout(Duration::from_secs(15), "the old agent is armed, and no node is reset or tainted", || {
        lab.watchdog(LATE).is_ok_and(|it| it.is_running())
            && lab.reset_nodes().is_empty()
            && lab.is_unmarked(LATE)
    })
    .await?;
    lab.machine(LATE)?.reconnect();
    until_upgraded(&lab, LATE).await?;

    lab.machine(LATE)?.power_off();
    assert_eq!(lab.until_phase(LATE, "OutOfService").await?.status["evidence"], "Watchdog");
    assert_eq!(lab.reset_nodes(), [""; 0]);
    lab.finish()
}

async fn until_upgraded(lab: &Lab, node: &str) -> Result<()> {
    poll(&format!("the new agent of {node} is armed"), async || {
        Ok(lab.until_arming(node, "Armed").await?.status["shutdownTimeout"].is_string().then_some(()))
    })
    .await
}
