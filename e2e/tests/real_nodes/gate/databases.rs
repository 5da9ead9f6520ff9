//! PostgreSQL on Ceph with no blocklist, so that only the gate keeps the old server from its disk.

use lab::real::{Ceph, Postgres};

use super::*;
use crate::ceph::{ensure_intact, start_with, until_failed_over};

async fn start() -> Result<(RealLab, Ceph, String)> {
    let started = start_with(SHORT_TIMINGS, &WITH_GATES).await?;
    arm(&started.0).await?;
    Ok(started)
}

#[test]
fn a_power_cut_of_the_leaders_node_loses_no_commit() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, _) = start().await?;
        let node = lab.leading_worker().await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        lab.machine(&node)?.power_off();
        until_failed_over(&lab, &postgres, &node, "Gate").await?;
        ensure_intact(postgres).await?;
        lab.finish()
    })
}

/// On a timer, this is what destroys the database.
#[test]
fn a_node_that_is_cut_off_and_then_reaches_its_storage_again_sends_nothing() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start().await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        lab.machine(&node)?.disconnect();
        until_ordered(&lab, &node).await?;
        let tap = Tap::on(&lab, &node).await?;
        lab.block_all_but_workloads(&node, true).await?;
        lab.machine(&node)?.reconnect();
        stays_closed_until_it_has_rebooted(&lab, postgres, &node, tap).await?;
        lab.finish()
    })
}

#[test]
fn a_node_that_reaches_only_its_storage_and_its_clients_stops_before_its_pod_moves() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start().await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        lab.block_all_but_workloads(&node, true).await?;
        let before = Tap::on(&lab, &node).await?;
        until("the node still works", || !before.flows_of_workloads().is_empty()).await?;
        drop(before);
        until_ordered(&lab, &node).await?;
        let tap = Tap::on(&lab, &node).await?;
        stays_closed_until_it_has_rebooted(&lab, postgres, &node, tap).await?;
        lab.finish()
    })
}

/// The node is ordered and does not know it. Its cable leads to its storage and its clients.
async fn stays_closed_until_it_has_rebooted(
    lab: &RealLab,
    postgres: Postgres<'_>,
    node: &str,
    tap: Tap,
) -> Result<()> {
    let (boot, acknowledged) = (lab.machine(node)?.boot_id(), postgres.commits.count(node));
    until_failed_over(lab, &postgres, node, "Gate").await?;
    ensure!(lab.machine(node)?.boot_id() == boot, "the node has rebooted before it could hear of the order");

    lab.block_all_but_workloads(node, false).await?;
    until_rebooted(lab, node, &boot).await?;
    ensure_nothing_left(&tap)?;
    ensure!(postgres.commits.count(node) == acknowledged, "the old server has acknowledged a commit");
    lab.until_released(node).await?;
    // Its log of mounts is from before the reboot, and only a machine that is off is not asked for it.
    lab.machine(node)?.power_off();
    ensure_intact(postgres).await
}

#[test]
fn a_switch_that_is_away_for_a_minute_moves_nothing_and_breaks_no_connection() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start().await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;
        let boots = || Vec::from_iter(lab.machines().iter().map(|machine| machine.boot_id()));
        let (before, is_untouched) = (boots(), || lab.machines().iter().all(|it| lab.is_unmarked(it.name())));

        lab.machines().iter().for_each(|machine| machine.disconnect());
        throughout(Duration::from_secs(60), "no node is tainted", is_untouched).await?;
        lab.machines().iter().for_each(|machine| machine.reconnect());
        postgres.commits.until_acknowledged_by(&node).await?;
        println!("The client could not commit for {:.1?}.", postgres.commits.downtime());
        lab.until_nodes_are_ready().await?;
        lab.until_all_are_armed().await?;

        assert!(!postgres.commits.has_lost_a_connection() && postgres.commits.count(SPARE) == 0);
        assert!(is_untouched() && boots() == before);
        for machine in lab.machines() {
            let watchdog = lab.cluster.watchdog(machine.name()).await?;
            assert!(
                watchdog.spec["resetBootID"].is_null() && watchdog.status["gate"]["closures"] == 1,
                "{watchdog}"
            );
        }
        ensure_intact(postgres).await?;
        lab.finish()
    })
}
