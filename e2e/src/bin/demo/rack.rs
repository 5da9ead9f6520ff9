//! `cargo demo --rack`: one of four racks loses its power, and `status` tells of it.

use std::fs;
use std::path::Path;

use anstyle::{Color, RgbColor};
use anstyle_svg::Term;
use anyhow::{Context, Result, ensure};
use lab::agents::LOOPBACK;
use lab::stand_ins::CEPH;
use lab::{Agents, Lab, RateLimits, Setup, Timings, Workload};
use serde_json::json;

/// Each node of the rack that fails, and its StatefulSets with their replicas.
const RACK: [(&str, [(&str, usize); 2]); 3] = [
    ("worker-1", [("orders", 3), ("sessions", 2)]),
    ("worker-2", [("ledger", 2), ("search", 3)]),
    ("worker-3", [("events", 3), ("users", 2)]),
];

/// Saves the screen as an SVG picture, while some of the pods have moved and others have not.
pub async fn run(picture: &Path) -> Result<()> {
    println!("Starting a control plane, and twelve stand-in nodes in four racks. Each has a stand-in gate.");
    let timings = Timings { rate_limits: RateLimits::Stock, ..Timings::STOCK };
    let lab = Lab::start(Setup { workers: 3, spares: 9, timings }).await?;
    for (machines, rack) in lab.machines().chunks(3).zip(["rack-a", "rack-b", "rack-c", "rack-d"]) {
        for machine in machines {
            let labelled = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": rack}}});
            lab.cluster.patch_node(machine.name(), labelled).await?;
        }
    }
    let agents = Agents::start(&lab, LOOPBACK).await?;
    let operator = lab.start_operator_with_agents().await?;
    lab.apply_policy("default", json!({"fencing": {"methods": [{"gate": {}}]}})).await?;
    let mut databases = Vec::new();
    for (node, sets) in RACK {
        let sets = sets.map(|(name, replicas)| Workload::stateful_set(name, replicas).with_driver(CEPH));
        lab.deploy(node, &sets.each_ref()).await?;
        databases.extend(sets);
    }
    lab.until_all_are_armed().await?;

    println!("** rack-a loses power **\n");
    for (node, _) in RACK {
        lab.machine(node)?.power_off();
    }
    let serving = |(node, _): &(&str, _)| lab.view.record(node)?.status["serving"].as_u64();
    lab.view.when(|| RACK.iter().filter_map(serving).sum::<u64>() >= 4).await;
    let status = lab.command("status").await?.env("CLICOLOR_FORCE", "1").output().await?;
    ensure!(status.status.success(), "status failed: {}", String::from_utf8_lossy(&status.stderr));
    let screen = format!("$ node-recovery status\n{}", String::from_utf8(status.stdout)?);
    println!("{screen}");
    let (paper, ink) = (Color::Rgb(RgbColor(246, 248, 250)), Color::Rgb(RgbColor(31, 35, 40)));
    fs::write(picture, Term::new().bg_color(paper).fg_color(ink).render_svg(&screen))
        .with_context(|| format!("cannot write {}", picture.display()))?;

    lab.until_moved(&Vec::from_iter(&databases)).await?;
    println!("Every database is back. The picture is in {}", picture.display());
    drop((operator, agents));
    lab.finish()
}
