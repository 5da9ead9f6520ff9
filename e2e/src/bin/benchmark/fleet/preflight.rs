//! How the time for a preflight of each node in turn grows with the cluster.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kube::api::PostParams;
use lab::cluster::policy_manifest;
use lab::sandbox::output_of;
use serde_json::{Value, json};

use super::cluster::{Fleet, create, each};
use super::objects;
use crate::row::{Against, Row, Rows, Unit};
use crate::sample::Sample;

const PODS_PER_NODE: usize = 10;
const REPLICAS: usize = 4;
const ZONES: usize = 5;
const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
/// The kernel counts the CPU time of finished processes in these.
const TICKS_PER_SECOND: f64 = 100.0;

struct Run {
    seconds: f64,
    cpu_seconds: f64,
}

pub async fn measure(rounds: usize) -> Result<Vec<Row>> {
    let (small, large) = (runs(200, rounds).await?, runs(2_000, rounds).await?);
    let compare = |rows: Rows, name, measure: fn(&Run) -> f64| {
        let tenth = Against::within(15.0, "200 nodes, 2,000 pods", Sample::of(&small, measure));
        rows.with(name, Unit::Seconds, Sample::of(&large, measure), tenth)
    };
    let rows = compare(Rows::of("Preflight of each of 2,000 nodes, 20,000 pods"), "Time", |it| it.seconds);
    let rows = compare(rows, "CPU time", |it| it.cpu_seconds);
    Ok(Vec::from_iter(rows))
}

async fn runs(nodes: usize, rounds: usize) -> Result<Vec<Run>> {
    let (fleet, pods) = (build(nodes).await?, nodes * PODS_PER_NODE);
    let mut runs = Vec::new();
    for _ in 0..rounds {
        let mut command = fleet.plane.sandbox.command(lab::operator::binary().await?);
        command.args(["preflight", "-o", "json", "--kubeconfig"]).arg(fleet.plane.admin_kubeconfig());
        let (began, cpu_before) = (Instant::now(), cpu_seconds_of_children()?);
        let output = output_of(command).await?;
        runs.push(Run {
            seconds: began.elapsed().as_secs_f64(),
            cpu_seconds: cpu_seconds_of_children()? - cpu_before,
        });
        // It would be quick for the wrong reason if it had not looked for a node for every pod.
        let moved = output.matches(r#""fate": "Moved""#).count();
        ensure!(moved == pods - nodes, "it promised only {moved} of {pods} pods");
    }
    Ok(runs)
}

async fn build(nodes: usize) -> Result<Fleet> {
    let mut fleet = Fleet::start().await?;
    fleet.grow_to(nodes, 0).await?;
    let name = |index: usize| fleet.machines[index % nodes].name();
    each(0..nodes, async |index| {
        let mut zone = json!({"metadata": {"labels": {ZONE: format!("zone-{}", index % ZONES)}}});
        // No controller runs that would take off the not-ready taint of a new Node.
        zone["spec"] = json!({"taints": null});
        fleet.cluster.patch_node(name(index), zone).await
    })
    .await?;
    each(0..nodes * PODS_PER_NODE, async |index| {
        create(&fleet.pods(), pod(index, index / nodes == PODS_PER_NODE - 1)).await?;
        let pod = format!("db{index}-0");
        let binding = json!({"metadata": {"name": pod}, "target": {"name": name(index)}});
        let _: Value =
            fleet.pods().create_subresource("binding", &pod, &PostParams::default(), &binding).await?;
        Ok(())
    })
    .await?;
    fleet.add_volumes(nodes * PODS_PER_NODE / 4).await?;
    let methods = json!([{"redfish": {"url": "https://{node}-bmc.lab.test", "secretName": "bmc"}}]);
    fleet.cluster.apply(policy_manifest("default", json!({"fencing": {"methods": methods}}))).await?;
    Ok(fleet)
}

/// Each has required anti-affinity, by node or by zone, and a third have a spread constraint too. The last
/// on each node belongs to one DaemonSet.
fn pod(index: usize, is_daemon: bool) -> Value {
    let (mut pod, group) = (objects::pod(&format!("db{index}"), ""), index / REPLICAS);
    let labels = json!({"app": format!("group{group}")});
    let term = |key| json!({"labelSelector": {"matchLabels": labels}, "topologyKey": key});
    let apart =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [term([HOST, HOST, ZONE][group % 3])]});
    pod["spec"]["affinity"] = json!({"podAntiAffinity": apart});
    if group % 3 == 0 {
        let mut spread = term(ZONE);
        (spread["maxSkew"], spread["whenUnsatisfiable"]) = (json!(1), json!("DoNotSchedule"));
        pod["spec"]["topologySpreadConstraints"] = json!([spread]);
    }
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1", "memory": "4Gi"}});
    pod["metadata"]["labels"] = labels;
    if is_daemon {
        let owner = &mut pod["metadata"]["ownerReferences"][0];
        (owner["kind"], owner["uid"]) = (json!("DaemonSet"), json!("daemon"));
    }
    pod
}

fn cpu_seconds_of_children() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(')').context("/proc/self/stat has no name")?;
    let ticks: Result<f64, _> = fields.split_whitespace().skip(13).take(2).map(str::parse::<f64>).sum();
    Ok(ticks? / TICKS_PER_SECOND)
}
