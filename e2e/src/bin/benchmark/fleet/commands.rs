//! The commands that a person waits for, each beside the kubectl command that they would type otherwise.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kube::api::DynamicObject;
use lab::sandbox::output_of;
use lab::wait::poll;
use lab::workload::merge;
use serde_json::json;

use super::cluster::{Fleet, create, each};
use super::heartbeat::Heartbeat;
use crate::row::{Against, Row, Rows, Unit};
use crate::sample::Sample;

const MOST_HELD_RECORDS: usize = 100;
const NODES: &str = "kubectl get nodes";
const PODS: &str = "kubectl get pods -A";

/// What to measure, our command, some words that show it to have done its work, and kubectl's command.
type Pair = (&'static str, &'static str, &'static str, &'static str);

const CALM: [Pair; 3] = [
    ("status", "status", "No node is in trouble", NODES),
    ("explain", "explain node-0", "node-0", NODES),
    ("init", "init", "mode: Observe", PODS),
];
const IN_TROUBLE: [Pair; 3] = [
    ("status", "status", "OUTAGE", NODES),
    ("explain", "explain node-0", "Phase:", NODES),
    ("report", "report", "### Workloads", NODES),
];

pub async fn measure(rounds: usize) -> Result<Vec<Row>> {
    let small = ["10 nodes, 40 pods", "10 nodes, 5 in trouble"];
    let large = ["5,000 nodes, 20,000 pods", "5,000 nodes, 500 in trouble"];
    let mut rows = on_a_cluster(small, 10, 5, rounds).await?;
    rows.extend(on_a_cluster(large, 5_000, 500, rounds).await?);
    Ok(rows)
}

async fn on_a_cluster(
    cases: [&'static str; 2],
    nodes: usize,
    troubled: usize,
    rounds: usize,
) -> Result<Vec<Row>> {
    let mut fleet = Fleet::start().await?;
    fleet.grow_to(nodes, nodes * 4).await?;
    fleet.add_volumes(nodes).await?;
    // Each node in trouble is then held.
    let policy = json!({"gracePeriod": "3s", "fencing": {"methods": [{"cloudShutdownTaint": {}}]}, "limits": {"maxUnhealthy": "100%"}});
    let (fleet, all) = (&fleet, Heartbeat::of(&fleet, &fleet.machines));
    let (_operator, calm) = all
        .during(async {
            let operator = fleet.start_operator(policy, None).await?;
            let rows = compare(fleet, Rows::of(cases[0]), &CALM, rounds).await?;
            let peak = peak_memory_of_init(fleet).await?;
            Ok((operator, rows.with("Peak memory of init", Unit::Mebibytes, peak, Against::Limit(100.0))))
        })
        .await?;

    let healthy = Heartbeat::of(fleet, &fleet.machines[troubled..]);
    let in_trouble = healthy.during(async {
        each(0..troubled, async |index| fleet.post_readiness(fleet.machines[index].name(), "Unknown").await)
            .await?;
        let held = until_records_settle(fleet, troubled.min(MOST_HELD_RECORDS)).await?;
        add_ended_records(fleet, &held, troubled).await?;
        compare(fleet, Rows::of(cases[1]), &IN_TROUBLE, rounds).await
    });
    Ok(calm.into_iter().chain(in_trouble.await?).collect())
}

/// Returns the records, once the operator has stopped listing the pods of their nodes.
async fn until_records_settle(fleet: &Fleet, count: usize) -> Result<Vec<DynamicObject>> {
    let mut listed_before = 0;
    poll("the records have their pods", async || {
        tokio::time::sleep(Duration::from_secs(5)).await;
        let records = fleet.cluster.records().list(&Default::default()).await?.items;
        let listed = records.iter().filter(|record| record.data["status"]["pods"].is_array()).count();
        let held = records.iter().filter(|record| record.data["status"]["phase"] == "Held").count();
        let has_settled = held >= count && listed > 0 && listed == listed_before;
        listed_before = listed;
        Ok(has_settled.then_some(records))
    })
    .await
}

/// Only some held nodes have records. Copies of one, as earlier outages of other nodes, make up the rest.
async fn add_ended_records(fleet: &Fleet, held: &[DynamicObject], total: usize) -> Result<()> {
    let model = held.iter().find(|it| it.data["status"]["pods"].is_array()).context("no record has pods")?;
    each(held.len()..total, async |index| {
        let (mut copy, node) = (json!(model), fleet.machines[fleet.machines.len() - index].name());
        copy["metadata"] =
            json!({"name": format!("{node}-earlier"), "labels": {"noderecovery.dev/node": node}});
        let ended = json!({"phase": "Cancelled", "reason": "NodeReturned", "endedAt": Timestamp::now()});
        merge(&mut copy, json!({"spec": {"nodeName": node, "nodeUID": node}, "status": ended}));
        create(&fleet.cluster.records(), copy).await
    })
    .await
}

/// The two commands take turns. The first turn does not count, as it fills kubectl's cache of the API.
async fn compare(fleet: &Fleet, mut rows: Rows, pairs: &[Pair], rounds: usize) -> Result<Rows> {
    for &(measure, ours, words, theirs) in pairs {
        let mut times = Vec::new();
        for _ in 0..=rounds {
            let began = Instant::now();
            let output = output_of(command(fleet, ours).await?).await?;
            let between = Instant::now();
            fleet.plane.kubectl(&Vec::from_iter(theirs.split(' ').skip(1))).await?;
            times.push([between - began, between.elapsed()].map(|it| it.as_secs_f64() * 1e3));
            ensure!(output.contains(words), "{ours} did not print {words:?}: {output}");
        }
        let [our_times, their_times] = [0, 1].map(|side| Sample::of(&times[1..], |it| it[side]));
        rows = rows.with(measure, Unit::Milliseconds, our_times, Against::within(1.0, theirs, their_times));
    }
    Ok(rows)
}

async fn command(fleet: &Fleet, line: &str) -> Result<std::process::Command> {
    let mut command = fleet.plane.sandbox.command(lab::operator::binary().await?);
    command.args(line.split(' ')).arg("--kubeconfig").arg(fleet.plane.admin_kubeconfig());
    Ok(command)
}

/// Its standard error is a full pipe, so that it waits at its very end and its peak can still be read.
async fn peak_memory_of_init(fleet: &Fleet) -> Result<Sample> {
    let ((_reader, mut writer), policy) =
        (std::io::pipe()?, fleet.plane.sandbox.folder().join("policy.yaml"));
    let filling = vec![0; rustix::pipe::fcntl_getpipe_size(&writer)?];
    std::io::Write::write_all(&mut writer, &filling)?;
    let mut init = tokio::process::Command::from(command(fleet, "init").await?);
    let init = init.stdout(fs::File::create(&policy)?).stderr(writer).kill_on_drop(true).spawn()?;
    poll("init has printed its policy", async || Ok((fs::metadata(&policy)?.len() > 0).then_some(())))
        .await?;
    Ok(Sample::of(&[lab::Usage::of(init.id().context("init has ended")?)?], |usage| usage.peak_mib))
}
