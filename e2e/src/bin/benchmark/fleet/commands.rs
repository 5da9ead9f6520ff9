//! The commands that a person waits for, each beside the kubectl command that they would type otherwise.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lab::sandbox::output_of;
use lab::wait::poll;
use serde_json::json;

use super::cluster::{Fleet, each};
use super::heartbeat::Heartbeat;
use crate::row::{Against, Row, Rows, Unit};
use crate::sample::Sample;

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
    ("explain", "explain node-0", "NoProof", NODES),
    ("report", "report", "default/db0-0", NODES),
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
    // Each node in trouble is then held, and gets a record that lists its pods.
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
        poll("each node in trouble is held, with its pods in its record", async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let records = fleet.cluster.records().list(&Default::default()).await?;
            let statuses = records.iter().map(|record| &record.data["status"]);
            let held = statuses.filter(|it| it["reason"] == "NoProof" && it["pods"].is_array());
            Ok((held.count() == troubled).then_some(()))
        })
        .await?;
        compare(fleet, Rows::of(cases[1]), &IN_TROUBLE, rounds).await
    });
    Ok(calm.into_iter().chain(in_trouble.await?).collect())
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
