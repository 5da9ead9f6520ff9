//! Most of the fleet stops sending heartbeats. The operator's objects and requests must stay bounded.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ListParams};
use lab::Operator;
use lab::audit::Request;
use lab::wait::poll;
use serde_json::json;
use tokio::time::sleep;

use super::cluster::{Fleet, each};
use super::heartbeat::Heartbeat;
use super::victim::{self, Victim};
use crate::row::{Against, Rows, Unit};
use crate::sample::Sample;

const SILENT: usize = 3_000;
/// This is longer than it takes to mark every node. Otherwise the first would be due before there is a storm.
const GRACE_PERIOD: Duration = Duration::from_secs(60);
/// How long a Lease must be silent before a person's confirmation counts, plus a margin.
const SILENCE: Duration = Duration::from_secs(17);

pub async fn measure(fleet: &Fleet, rounds: usize) -> Result<Rows> {
    eprintln!("silencing {SILENT} nodes");
    Heartbeat::of(fleet, &fleet.machines[SILENT..]).during(measure_storm(fleet, rounds)).await
}

async fn measure_storm(fleet: &Fleet, rounds: usize) -> Result<Rows> {
    let mut operator =
        fleet.start_operator(json!({"gracePeriod": format!("{GRACE_PERIOD:?}")}), None).await?;
    fleet.cluster.records().delete_collection(&Default::default(), &Default::default()).await?;
    let calm = proven_nodes(fleet, rounds).await?;

    let records_before = fleet.cluster.records().list(&Default::default()).await?.items.len();
    let began = Timestamp::now();
    let mut sockets = 0;
    tokio::select! {
        built_up = build_up(fleet) => built_up?,
        error = count_sockets(&operator, &mut sockets) => return Err(error),
    }
    let mut requests = fleet.plane.audit().requests()?;
    // The last reports on the nodes that were proven off before the storm come after its start.
    requests.retain(|request| request.received > began && !request.body.to_string().contains(victim::PREFIX));
    let count = |test: fn(&Request) -> bool| Sample::count(requests.iter().filter(|it| test(it)).count());
    let records = fleet.cluster.records().list(&Default::default()).await?.items.len() - records_before;
    let status_bytes = fleet.policy().await?.status.to_string().len();

    let stormy = proven_nodes(fleet, rounds).await?;
    let peak = Sample::of(&[operator.usage()?], |usage| usage.peak_mib);
    let bare_list = bare_lists(fleet, rounds).await?;
    operator.terminate().await?;
    let proven = "Proof to last delete";
    Ok(Rows::of("A storm of 3,000 silent nodes in 5,000")
        .with(
            "Writes to nodes, pods, attachments",
            Unit::Count,
            count(Request::is_intervention),
            Against::Never,
        )
        .with("Bytes of policy status", Unit::Count, Sample::count(status_bytes), Against::Limit(8192.0))
        .with("Records", Unit::Count, Sample::count(records), Against::Limit(100.0))
        .with("Events", Unit::Count, count(|it| it.resource == "events"), Against::Limit(200.0))
        .with("Connections, watches included", Unit::Count, Sample::count(sockets), Against::Limit(150.0))
        .with("Requests", Unit::Count, count(|_| true), Against::Limit(SILENT as f64))
        .with("Peak memory", Unit::Mebibytes, peak, Against::Limit(40.0))
        .with(proven, Unit::Milliseconds, stormy.clone(), Against::Limit(1000.0))
        .with(proven, Unit::Milliseconds, stormy.clone(), Against::beside("no storm", calm))
        .with(proven, Unit::Milliseconds, stormy, Against::beside("a list of one node's pods", bare_list)))
}

/// Waits until every silent node's grace period has ended, and the operator has reported that.
async fn build_up(fleet: &Fleet) -> Result<()> {
    each(0..SILENT, async |index| fleet.post_readiness(fleet.machines[index].name(), "Unknown").await)
        .await?;
    poll("the policy reports the storm", async || Ok(fleet.policy().await?.is("StormHold").then_some(())))
        .await?;
    sleep(GRACE_PERIOD + Duration::from_secs(10)).await;
    Ok(())
}

async fn count_sockets(operator: &Operator, most: &mut usize) -> anyhow::Error {
    loop {
        match operator.usage() {
            Ok(usage) => *most = usage.sockets.max(*most),
            Err(error) => return error,
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// The milliseconds that the API server takes to list one node's pods, with no operator involved.
async fn bare_lists(fleet: &Fleet, rounds: usize) -> Result<Sample> {
    let of_one_node = ListParams::default().fields("spec.nodeName=node-0");
    let mut times = Vec::new();
    for _ in 0..rounds {
        let began = Instant::now();
        Api::<Pod>::all(fleet.cluster.client()).list(&of_one_node).await?;
        times.push(began.elapsed());
    }
    Ok(Sample::of(&times, |time| time.as_secs_f64() * 1e3))
}

/// In milliseconds.
async fn proven_nodes(fleet: &Fleet, rounds: usize) -> Result<Sample> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        let victim = Victim::join(fleet).await?;
        victim.turn_not_ready().await?;
        sleep(SILENCE).await;
        times.push(victim.be_confirmed_off().await?);
        eprintln!("cleared {:.3} s after the proof", times[times.len() - 1]);
    }
    Ok(Sample::of(&times, |seconds| seconds * 1e3))
}
