//! The real gate, in the kernel. The agents' pods have no device, and only the gate's capabilities.

mod agents;
mod databases;
mod guests;
mod traffic;

use std::time::Duration;

use anyhow::{Result, ensure};
use lab::Lab;
use lab::real::{Enclosure, HUB, RealLab, SHORT_TIMINGS, SPARE, Tap};
use lab::stand_ins::UNLISTED_DRIVER;
use lab::wait::{poll, throughout, until};
use serde_json::{Value, json};

pub const WITH_GATES: [&str; 2] = ["--set", "agent.enabled=true,agent.namespace=kube-system,agent.device="];

/// The gate has its default timeout, because several labs share the machine.
fn policy(mode: &str) -> Value {
    let methods = json!([{"gate": {"drivers": [UNLISTED_DRIVER]}}]);
    json!({"mode": mode, "fencing": {"methods": methods}, "release": {"stableFor": "3s"}})
}

pub async fn arm(lab: &Lab) -> Result<()> {
    lab.apply_policy("default", policy("Enforce")).await?;
    lab.until_all_are_armed().await?;
    until("the witnesses are known to answer", || lab.view.policy("default").is("FencingReady")).await
}

async fn until_ordered(lab: &Lab, node: &str) -> Result<()> {
    let is_ordered = async || Ok((lab.cluster.watchdog(node).await?.spec["provenOff"] == true).then_some(()));
    poll(&format!("{node} is ordered"), is_ordered).await
}

async fn until_rebooted(lab: &Lab, node: &str, boot: &str) -> Result<()> {
    let machine = lab.machine(node)?;
    until(&format!("{node} has rebooted"), || machine.boot_id() != boot).await
}

/// Whether a datagram to iSCSI's port leaves the node on which `run` runs bash. Port 123 always passes, so once
/// that has arrived, a datagram that was sent before it would have too.
async fn gets_out(tap: Tap, address: &str, mut run: impl AsyncFnMut(&str) -> Result<()>) -> Result<bool> {
    poll("NTP gets through", async || {
        run(&format!("echo >/dev/udp/{address}/3260; echo >/dev/udp/{HUB}/123")).await?;
        Ok(tap.has_seen_port(123).then_some(()))
    })
    .await?;
    Ok(tap.has_seen_port(3260))
}

fn ensure_nothing_left(tap: &Tap) -> Result<()> {
    ensure!(!tap.flows().is_empty(), "the tap has not even seen the agent");
    let flows = tap.flows_of_workloads();
    ensure!(flows.is_empty(), "these have passed a closed gate: {flows:?}");
    Ok(())
}
