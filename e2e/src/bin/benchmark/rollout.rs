//! How long an upgrade of the chart takes with an armed agent on each of 500 nodes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lab::agents::LOOPBACK;
use lab::chart::{self, NAMESPACE, RELEASE};
use lab::cluster::policy_manifest;
use lab::{Agents, Lab, Setup, Timings};
use serde_json::json;
use tokio::time::sleep;

use crate::row::{Against, Row, Rows, Unit};
use crate::sample::Sample;

const NODES: usize = 500;
const HELMS_DEFAULT_WAIT: f64 = 300.0;

pub async fn measure() -> Result<Vec<Row>> {
    let lab = Lab::start(Setup { workers: 1, spares: NODES - 1, timings: Timings::STOCK }).await?;
    let agents = Agents::start(&lab, LOOPBACK).await?;
    let _operator = lab.start_operator_with_agents().await?;
    lab.cluster
        .apply(policy_manifest("default", json!({"fencing": {"methods": [{"watchdog": {}}]}})))
        .await?;
    until_armed(&lab, NODES, "12s").await?;

    let began = Instant::now();
    upgrade(&lab, "20s", "--wait").await?;
    let helm = began.elapsed();
    until_armed(&lab, NODES, "20s").await?;
    let armed = began.elapsed();

    lab.machine("worker-1")?.power_off();
    let began = Instant::now();
    upgrade(&lab, "30s", "--wait=false").await?;
    until_armed(&lab, NODES - 1, "30s").await?;
    let with_one_down = began.elapsed();

    let (seconds, limit) =
        (|it| Sample::of(&[it], Duration::as_secs_f64), || Against::Limit(HELMS_DEFAULT_WAIT));
    let rows = Rows::of("An upgrade of 500 agents")
        .with("Until Helm's wait ends", Unit::Seconds, seconds(helm), limit())
        .with("Until all are armed again", Unit::Seconds, seconds(armed), limit())
        .with("The same, with a node down", Unit::Seconds, seconds(with_one_down), limit())
        .with("Nodes reset", Unit::Count, Sample::count(lab.reset_nodes().len()), Against::Never);
    drop(agents);
    lab.finish()?;
    Ok(Vec::from_iter(rows))
}

/// The shutdown timeout tells the agents of one upgrade from those of the last.
async fn upgrade(lab: &Lab, shutdown_timeout: &str, wait: &str) -> Result<()> {
    let (chart, value) = (chart::folder(), format!("--set=agent.shutdownTimeout={shutdown_timeout}"));
    let arguments = ["upgrade", RELEASE, &chart, "--namespace", NAMESPACE, "--reuse-values", &value, wait];
    lab.control_plane.helm(&arguments).await.map(drop)
}

async fn until_armed(lab: &Lab, nodes: usize, shutdown_timeout: &str) -> Result<()> {
    let began = Instant::now();
    loop {
        // Listing them all is costly.
        sleep(Duration::from_secs(5)).await;
        let objects = lab.cluster.watchdogs().list(&Default::default()).await?.items;
        let statuses = objects.iter().map(|object| &object.data["status"]);
        let armed =
            statuses.filter(|it| it["armed"] == true && it["shutdownTimeout"] == shutdown_timeout).count();
        if armed >= nodes {
            return Ok(());
        }
        ensure!(began.elapsed() < Duration::from_secs(600), "only {armed} of {nodes} nodes are armed");
    }
}
