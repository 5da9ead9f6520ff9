//! The watchdog agent in its real pod, with a stand-in device that cuts the node's power when it runs out.

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use lab::Report;
use lab::chart::{self, NAMESPACE};
use lab::real::{Enclosure, RealLab, SHORT_TIMINGS, SPARE, writer, writes_on};
use lab::reports::text;
use lab::wait::{throughout, until};
use serde_json::{Value, json};

use crate::{WITH_AGENTS, arm, database_on, quick_policy, until_handed_over, write_on};

async fn armed_lab(policy: Value) -> Result<RealLab> {
    let lab = RealLab::with(&["node-recovery"], SHORT_TIMINGS).await?;
    lab.install_with(&WITH_AGENTS).await?;
    arm(&lab, policy).await?;
    Ok(lab)
}

#[test]
fn a_control_plane_that_is_away_for_five_minutes_makes_no_watchdog_reset() -> Result<()> {
    Enclosure::default().run(async || {
        let mut lab = armed_lab(json!({})).await?;
        lab.control_plane.power_off();
        no_reset_for_half_the_time(&lab, 3).await?;
        // The control plane runs on no node here, so a witness dies in place of the one that it would run on.
        lab.machine(SPARE)?.power_off();
        until("its device has stopped", || running_devices(&lab) == 2).await?;
        no_reset_for_half_the_time(&lab, 2).await?;
        lab.machine(SPARE)?.power_on();
        lab.control_plane.power_cycle().await?;
        arm(&lab, json!({"gracePeriod": "3m"})).await?;
        assert!(lab.reset_nodes().is_empty() && lab.is_unmarked("worker-1") && lab.is_unmarked("worker-2"));
        // An API server that has just started refuses requests until it has read its roles.
        lab.close();
        Ok(())
    })
}

async fn no_reset_for_half_the_time(lab: &RealLab, devices: usize) -> Result<()> {
    throughout(Duration::from_secs(150), "the watchdogs run, and none has run out", || {
        lab.reset_nodes().is_empty() && running_devices(lab) == devices
    })
    .await
}

#[test]
fn a_power_cut_is_proven_by_the_watchdog_and_so_is_one_of_the_whole_cluster() -> Result<()> {
    Enclosure::default().run(async || {
        // The grace period is the default, so only proof can move the pods in time.
        let mut lab = armed_lab(json!({"release": {"stableFor": "3s"}})).await?;
        let (first, second) = (lab.other_worker().await?, lab.leading_worker().await?);
        let db = database_on(&lab, &first).await?;
        lab.machine(&first)?.power_off();
        until_handed_over(&lab, &first, &db).await?;
        until_proven(&lab, &first).await?;
        lab.machine(&first)?.power_on();
        lab.until_released(&first).await?;
        lab.until_all_are_armed().await?;

        let db = writer("other", 1);
        write_on(&lab, &second, &db).await?;
        lab.machines().iter().for_each(|machine| machine.power_off());
        until("every writer is dead", || !writes_on(&second) && !writes_on(SPARE)).await?;
        lab.control_plane.power_cycle().await?;
        for node in [&first, SPARE] {
            lab.machine(node)?.power_on();
        }
        until_handed_over(&lab, &second, &db).await?;
        until_proven(&lab, &second).await?;
        assert!(lab.reset_nodes().is_empty() && lab.is_unmarked(&first) && lab.is_unmarked(SPARE));
        lab.ensure_no_harm()?;
        lab.close();
        Ok(())
    })
}

#[test]
fn a_firewall_disarms_the_watchdog_and_a_dead_kubelet_gets_it_an_order() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = armed_lab(quick_policy()).await?;
        let node = lab.other_worker().await?;
        let db = database_on(&lab, &node).await?;

        lab.block_witnesses(&node, true).await?;
        until("FencingReady names the port", || fencing_problem(&lab).contains("UDP port 9473")).await?;
        until("the device is stopped", || running_devices(&lab) == 2).await?;
        assert!(lab.reset_nodes().is_empty());
        lab.block_witnesses(&node, false).await?;
        lab.until_all_are_armed().await?;

        lab.freeze_kubelet(&node).await?;
        until("the node is NotReady", || !lab.view.is_ready(&node)).await?;
        assert!(writes_on(&node) && lab.reset_nodes().is_empty());
        until("the node is tainted", || !lab.view.out_of_service(&node).is_empty()).await?;
        assert_eq!(lab.reset_nodes(), [&node], "the node was tainted while it ran");
        until_handed_over(&lab, &node, &db).await?;
        assert!(until_proven(&lab, &node).await?.status.to_string().contains("PoweringOff"));

        lab.machine(&node)?.power_on();
        lab.until_released(&node).await?;
        assert!(lab.until_arming(&node, "Armed").await?.spec["resetBootID"].is_null());
        lab.finish()
    })
}

#[test]
fn no_upgrade_or_uninstall_makes_a_watchdog_reset() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = armed_lab(quick_policy()).await?;
        let upgrade =
            async |values| lab.helm("upgrade", &["--reset-then-reuse-values", "--set", values]).await;

        let old = Vec::from_iter(lab.view.agent_pods().iter().map(|pod| pod.uid()));
        upgrade("log.format=text").await?;
        until("the old agents are gone", || {
            lab.view.agent_pods().iter().all(|pod| !old.contains(&pod.uid()))
        })
        .await?;
        lab.until_all_are_armed().await?;

        upgrade("agent.enabled=false").await?;
        until_agents_are_gone(&lab).await?;
        upgrade("agent.enabled=true").await?;
        for next_has_a_hook in [true, false] {
            lab.until_all_are_armed().await?;
            chart::uninstall(&lab.control_plane).await?;
            until_agents_are_gone(&lab).await?;
            let hook = format!("--set=uninstallHook.enabled={next_has_a_hook}");
            lab.install_with(&[WITH_AGENTS[0], WITH_AGENTS[1], &hook]).await?;
        }

        lab.until_all_are_armed().await?;
        chart::uninstall(&lab.control_plane).await?;
        lab.control_plane.kubectl(&["delete", "namespace", NAMESPACE, "--wait=false"]).await?;
        until_agents_are_gone(&lab).await?;
        lab.close();
        Ok(())
    })
}

async fn until_agents_are_gone(lab: &RealLab) -> Result<()> {
    until("the agents are gone, and their devices stopped", || {
        lab.view.agent_pods().is_empty() && running_devices(lab) == 0
    })
    .await?;
    assert_eq!(lab.reset_nodes(), [""; 0]);
    Ok(())
}

async fn until_proven(lab: &RealLab, node: &str) -> Result<Report> {
    let record = lab.until_phase(node, "OutOfService").await?;
    assert_eq!(record.status["evidence"], "Watchdog", "{record}");
    Ok(record)
}

fn running_devices(lab: &RealLab) -> usize {
    lab.machines().iter().filter(|it| lab.watchdog(it.name()).is_ok_and(|device| device.is_running())).count()
}

fn fencing_problem(lab: &RealLab) -> String {
    text(&lab.view.policy("default").condition("FencingReady")["message"]).to_owned()
}
