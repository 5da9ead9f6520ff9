//! `cargo demo`: a node loses power, and its database comes back on another.

mod console;
mod narrator;
mod rack;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use lab::agents::LOOPBACK;
use lab::power::Devices;
use lab::{Agents, Lab, RateLimits, Setup, Timings, Workload};
use serde_json::json;

use narrator::Narrator;

const NODE: &str = "worker-1";
const STAND_IN_GATE: &str = "a stand-in gate: a file that holds the deadline and stops no packet.\n\
                             The real gate is a program in the node's kernel, which takes root.";

/// Cuts a node's power in a real Kubernetes control plane on loopback, and shows the recovery.
#[derive(Parser)]
#[command(name = "cargo demo")]
struct Args {
    /// Leave the cluster up afterwards, to try kubectl and the nodes' switches.
    #[arg(long)]
    keep: bool,
    /// Let Kubernetes take its usual 40 to 60 s to notice a dead node, instead of 10 s.
    #[arg(long)]
    stock_timings: bool,
    /// Give each node a BMC, and recover ten pods before Kubernetes notices, with its usual timings.
    #[arg(long)]
    fencing: bool,
    /// Give each node a watchdog and its agent, which prove the power cut with no BMC to ask.
    #[arg(long, conflicts_with = "fencing")]
    watchdog: bool,
    /// Give each node an agent with a stand-in for the gate, which proves the power cut within seconds.
    #[arg(long, conflicts_with_all = ["fencing", "watchdog"])]
    gate: bool,
    /// Cut the power of a whole rack instead, and save what `status` shows meanwhile as an SVG picture.
    #[arg(long, value_name = "FILE", exclusive = true)]
    rack: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(picture) = &args.rack {
        return rack::run(picture).await;
    }
    let short = Timings { rate_limits: RateLimits::Stock, ..Timings::FAST };
    let has_agents = args.watchdog || args.gate;
    let timings = if args.stock_timings || args.fencing || has_agents { Timings::STOCK } else { short };

    println!("Starting etcd and a Kubernetes control plane, and installing the chart with Helm.");
    let lab = Lab::start(Setup { timings, ..Setup::workers(1) }).await?;
    println!(
        "Its three nodes are stand-ins. Its files are in {}",
        lab.control_plane.sandbox.folder().display()
    );

    let agents = if has_agents { Some(Agents::start(&lab, LOOPBACK).await?) } else { None };
    let operator =
        if has_agents { lab.start_operator_with_agents().await? } else { lab.start_operator().await? };
    let devices = if args.fencing { Some(Devices::start(&lab).await?) } else { None };
    let release = json!({"stableFor": "5s"});
    let (policy, pods) = match &devices {
        Some(devices) => (json!({"fencing": {"methods": [devices.redfish()]}, "release": release}), 10),
        None if args.watchdog => (
            json!({"fencing": {"methods": [{"watchdog": {"isolationTimeout": "10s"}}]}, "release": release}),
            10,
        ),
        None if args.gate => {
            (json!({"fencing": {"methods": [{"gate": {"isolationTimeout": "3s"}}]}, "release": release}), 1)
        }
        None => (json!({"gracePeriod": "10s", "release": release}), 3),
    };
    lab.apply_policy("default", policy.clone()).await?;
    println!("The operator is running, with the policy {policy}");
    if has_agents {
        lab.until_all_are_armed().await?;
        let stand_in = if args.gate { STAND_IN_GATE } else { "an emulated watchdog device." };
        println!("Each node runs the real agent, on {stand_in}\n\n$ kubectl get nodewatchdogs");
        println!("{}", lab.control_plane.kubectl(&["get", "nodewatchdogs"]).await?);
    }
    tell_the_story(&lab, pods).await?;
    if args.keep {
        console::run(&lab).await?;
    }
    drop((operator, agents));
    lab.close();
    Ok(())
}

async fn tell_the_story(lab: &Lab, pods: usize) -> Result<()> {
    let db = Workload::stateful_set("db", pods);
    lab.deploy(NODE, &[&db]).await?;
    let count = if pods == 1 { "one pod".to_owned() } else { format!("{pods} pods") };
    println!("The StatefulSet db has {count} on {NODE}, with a ReadWriteOnce disk for each.\n");

    let machine = lab.machine(NODE)?;
    let narrator = Narrator::new(lab, NODE, &db);
    let story = async {
        narrator.say(&format!("** {NODE} loses power **"));
        machine.power_off();
        lab.until_moved(&[&db]).await?;
        let downtime = narrator.elapsed();
        if lab.view.is_ready(NODE) {
            narrator
                .say(&format!("** every pod is back, and Kubernetes still thinks that {NODE} is Ready **"));
        }
        lab.until_phase(NODE, "OutOfService").await?;

        narrator.say(&format!("** the power of {NODE} is back **"));
        machine.power_on();
        lab.until_released(NODE).await?;
        lab.until_served(NODE).await?;
        anyhow::Ok(downtime)
    };
    let downtime = narrator.during(story).await?;

    lab.ensure_no_harm()?;
    println!(
        "\nThe database was back {downtime:.1?} after the power cut. Without the operator it would still be down."
    );
    println!("No disk was held by two nodes, no replacement pod was killed, and the taint is gone.\n");
    println!("$ kubectl get noderecoveries");
    println!("{}", lab.control_plane.kubectl(&["get", "noderecoveries"]).await?);
    let report = lab.run("report").await?;
    ensure!(report.code == Some(0), "the report failed");
    Ok(())
}
