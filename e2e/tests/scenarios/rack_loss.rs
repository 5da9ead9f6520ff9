//! A rack loses its power at night: what the engineer on call is told, types, and writes up afterwards.

use anyhow::Result;
use futures::future::try_join_all;
use lab::chat::Chat;
use lab::wait::until;
use lab::{Lab, Setup, Workload};
use serde_json::json;

use crate::quick_policy;

const RACK: &str = "example.com/rack=r12";
/// It is not in the rack, and comes last by name.
const LAST: &str = "worker-9";

#[tokio::test]
async fn twenty_two_nodes_are_confirmed_at_once_and_the_one_that_is_still_held_comes_first() -> Result<()> {
    let (lab, chat) = (Lab::start(Setup { spares: 2, ..Setup::workers(23) }).await?, Chat::start().await?);
    let _operator = lab.start_operator().await?;
    let workers = Vec::from_iter(lab.machines()[..23].iter().map(lab::Machine::name));
    let rack = Vec::from_iter(workers.iter().copied().filter(|node| *node != LAST));
    let sets =
        Vec::from_iter(workers.iter().map(|node| Workload::stateful_set(&node.replace("worker", "db"), 1)));
    try_join_all(workers.iter().zip(&sets).map(async |(node, set)| {
        let (zone, rack) = if *node == LAST { ("north", "r1") } else { ("south", "r12") };
        let labels = json!({"topology.kubernetes.io/zone": zone, "example.com/rack": rack});
        lab.cluster.patch_node(node, json!({"metadata": {"labels": labels}})).await?;
        lab.deploy(node, &[set]).await
    }))
    .await?;
    let settings = json!({
        "fencing": {"probeAfter": "5s"},
        "limits": {"maxUnhealthy": 23},
        "release": {"mode": "Manual"},
        "notify": [chat.webhook(&lab, "on-call").await?],
    });
    lab.apply_policy("default", quick_policy(settings)).await?;

    lab.machines()[..23].iter().for_each(lab::Machine::power_off);
    chat.until_told("on-call", "NeedsAction", &["23 nodes", "NoProof"]).await?;
    fits_the_screen(&lab, &["WORKLOADS DOWN: 23", "south worker-1 +21 Held NoProof"]).await?;
    lab.run(&format!("confirm spare-1 -l {RACK} --yes")).await?.shows(1, &["spare-1 is not off"]);
    let confirmed = lab.run_typing(&format!("confirm -l {RACK} --reason *dark*<!channel>"), "y\n").await?;
    assert_eq!(confirmed.shows(0, &["Are all 22 machines switched off?"]).stderr.matches("[y/N]").count(), 1);

    chat.until_told("on-call", "Recovered", &["22 nodes"]).await?;
    let screen = fits_the_screen(&lab, &["south worker-1 +21 OutOfService Cleared Confirmed 22/22"]).await?;
    let next = screen.lines().find(|line| line.starts_with("Next")).unwrap_or_default();
    assert!(
        screen.starts_with("OUTAGE  23 nodes") && next.contains(&format!("{LAST}: Waiting for a person"))
    );
    assert!(screen.contains(&format!("NEEDS A PERSON\n! {LAST}: Held (NoProof)")), "{screen}");
    lab.run("status --all").await?.shows(0, &["worker-23 OutOfService"]);

    for node in &rack {
        lab.machine(node)?.power_on();
    }
    try_join_all(rack.iter().map(|node| lab.until_reason(node, "Releasing", "ManualRelease"))).await?;
    lab.run_typing(&format!("release -l {RACK} --reason checked"), "y\n")
        .await?
        .shows(0, &["Release all 22 nodes?"]);
    chat.until_told("on-call", "Released", &["22 nodes"]).await?;
    let is_unsigned = |node| {
        lab.view
            .node(node)
            .is_some_and(|it| !format!("{:?}", it.metadata.annotations).contains("noderecovery"))
    };
    until("no annotation of ours is left", || rack.iter().all(|node| is_unsigned(node))).await?;
    for event in ["Recovering", "Recovered", "Released"] {
        assert_eq!(chat.messages("on-call").iter().filter(|it| it["event"] == event).count(), 1, "{event}");
    }

    let overrides = [r"by admin. Reason: \*dark\*\<!channel\>", "by admin. Reason: checked"];
    lab.run("report")
        .await?
        .shows(
            0,
            &["23 nodes failed", "22 of 23 stateful pods serve again", "not every node is back in service"],
        )
        .shows(0, &overrides);
    let incidents = lab.run("report worker-3 -o json").await?.json()?["incidents"].take();
    assert_eq!((incidents[0]["records"].as_array().map(Vec::len), &incidents[1]), (Some(23), &json!(null)));
    lab.finish()
}

async fn fits_the_screen(lab: &Lab, parts: &[&str]) -> Result<String> {
    let ran = lab.run("status").await?;
    assert!(ran.shows(0, parts).stdout.lines().count() < 24);
    Ok(ran.stdout)
}
