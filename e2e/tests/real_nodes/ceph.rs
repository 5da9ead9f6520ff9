//! PostgreSQL on Ceph. The bar is the user's own: no acknowledged commit is lost.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use lab::Timings;
use lab::real::{Ceph, Damage, Enclosure, Postgres, RealLab, SHORT_TIMINGS, SPARE};
use lab::reports::text;
use lab::stand_ins::UNLISTED_DRIVER;
use lab::wait::{throughout, until};
use serde_json::json;

use crate::{WITH_AGENTS, arm, fence_with_bmc, quick_policy, timer_policy};

/// Every timing and rate limit is the default, so the downtime is what a user would see.
#[test]
fn a_power_cut_loses_no_commit() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start(Timings::STOCK).await?;
        ceph.enable_blocklist(&lab);
        let _bmc = fence_with_bmc(&lab, json!({})).await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        lab.machine(&node)?.power_off();
        until_failed_over(&lab, &postgres, &node, "Redfish").await?;
        let recorded: SignedDuration = text(&lab.until_served(&node).await?.status["downtime"]).parse()?;
        let difference = recorded.unsigned_abs().abs_diff(postgres.commits.downtime());
        println!("The record gives a downtime of {recorded:#}.");
        ensure!(
            difference <= Timings::STOCK.lease_renewal + Duration::from_secs(3),
            "it is off by {difference:?}"
        );
        ensure_intact(postgres).await?;
        lab.finish()
    })
}

#[test]
fn a_partition_with_power_fencing_loses_no_commit() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start(SHORT_TIMINGS).await?;
        let _bmc = fence_with_bmc(&lab, quick_policy()).await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        lab.machine(&node)?.disconnect();
        until("the node is tainted", || !lab.view.out_of_service(&node).is_empty()).await?;
        assert!(!lab.machine(&node)?.is_powered());
        until_failed_over(&lab, &postgres, &node, "Redfish").await?;
        until("the machine is switched on again", || lab.machine(&node).is_ok_and(|it| it.is_powered()))
            .await?;
        // Its log of mounts is from before the reboot, and only a machine that is off is not asked for it.
        lab.machine(&node)?.power_off();
        ensure_intact(postgres).await?;
        lab.finish()
    })
}

#[test]
fn a_partition_with_a_watchdog_and_no_blocklist_loses_no_commit() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start_with(SHORT_TIMINGS, &WITH_AGENTS).await?;
        arm(&lab, json!({})).await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        lab.machine(&node)?.disconnect();
        until("the node is tainted", || !lab.view.out_of_service(&node).is_empty()).await?;
        assert_eq!(lab.reset_nodes(), [&node], "the node was tainted while it ran");
        until_failed_over(&lab, &postgres, &node, "Watchdog").await?;
        lab.machine(&node)?.reconnect();
        lab.machine(&node)?.power_on();
        lab.until_arming(&node, "Armed").await?;
        ensure_intact(postgres).await?;
        lab.finish()
    })
}

#[test]
fn a_partition_under_the_default_policy_is_held_and_loses_no_commit() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start(SHORT_TIMINGS).await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;
        lab.apply_policy("default", json!({})).await?;
        until("the policy is not Protected", || {
            lab.view.policy("default").condition("Protected")["status"] == "False"
        })
        .await?;

        lab.machine(&node)?.disconnect();
        until("the grace period runs", || lab.view.policy("default").node(&node)["reason"] == "GracePeriod")
            .await?;
        // The default grace period is nearly as long as the lab waits for any one thing.
        throughout(Duration::from_secs(60), "the node has no taint", || lab.is_unmarked(&node)).await?;
        let record = lab.until_reason(&node, "Held", "ProofRequired").await?;
        assert!(text(&record.status["message"]).contains(UNLISTED_DRIVER), "{record}");
        throughout(Duration::from_secs(5), "the node has no taint", || lab.is_unmarked(&node)).await?;

        lab.machine(&node)?.reconnect();
        postgres.commits.until_acknowledged_by(&node).await?;
        lab.until_phase(&node, "Cancelled").await?;
        ensure_intact(postgres).await?;
        lab.finish()
    })
}

#[test]
fn a_partition_on_a_timer_with_the_blocklist_loses_no_commit() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start(SHORT_TIMINGS).await?;
        ceph.enable_blocklist(&lab);
        let mut policy = quick_policy();
        policy["volumes"] = json!({"fencedOnDetach": [UNLISTED_DRIVER]});
        lab.apply_policy("default", policy).await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        let old_server_resumed = partition_and_return(&lab, &postgres, &node).await?;
        // A read that hung on the blocklisted node would keep its kubelet from ending the old server.
        ceph.read_on_every_node().await?;
        lab.block_api_server(&node, false).await?;
        let record = lab.until_reason(&node, "Releasing", "RebootRequired").await?;
        assert_eq!(record.status["allowedBy"], "DeclaredDriver", "{record}");
        ensure_intact(postgres).await?;
        assert!(!old_server_resumed);
        lab.finish()
    })
}

/// This is what `withoutProof: Always` risks, and it shows that the other tests' checks can fail.
#[test]
fn a_partition_on_a_timer_without_the_blocklist_destroys_data() -> Result<()> {
    Enclosure::default().run(async || {
        let (lab, ceph, node) = start(SHORT_TIMINGS).await?;
        lab.apply_policy("default", timer_policy()).await?;
        let postgres = Postgres::start(&lab, &ceph, &node).await?;

        assert!(partition_and_return(&lab, &postgres, &node).await?, "the old server did not resume");
        lab.block_api_server(&node, false).await?;
        let damage = postgres.find_damage().await?;
        println!("{damage:#?}");
        assert!(damage.iter().any(|it| matches!(it, Damage::LostCommits(_) | Damage::Unreadable(_))));
        lab.finish()
    })
}

/// Also returns the node to break, which is not that of the leading operator.
async fn start(timings: Timings) -> Result<(RealLab, Ceph, String)> {
    start_with(timings, &[]).await
}

pub async fn start_with(timings: Timings, helm_flags: &[&str]) -> Result<(RealLab, Ceph, String)> {
    let lab = RealLab::with(&["node-recovery", "postgres"], timings).await?;
    let (ceph, ()) = tokio::try_join!(Ceph::start(&lab), lab.install_with(helm_flags))?;
    let node = lab.other_worker().await?;
    Ok((lab, ceph, node))
}

/// Cuts the node off until the database has moved, and returns whether the old server then goes on
/// acknowledging commits. The node then reaches Ceph and the client, but not yet the API server.
/// Otherwise its kubelet would race with the old server, and might end it in time.
async fn partition_and_return(lab: &RealLab, postgres: &Postgres<'_>, node: &str) -> Result<bool> {
    lab.machine(node)?.disconnect();
    until_failed_over(lab, postgres, node, "Assumed").await?;
    lab.block_api_server(node, true).await?;
    lab.machine(node)?.reconnect();
    postgres.commits.goes_on_serving(node).await
}

pub async fn until_failed_over(
    lab: &RealLab,
    postgres: &Postgres<'_>,
    node: &str,
    evidence: &str,
) -> Result<()> {
    postgres.commits.until_acknowledged_by(SPARE).await?;
    println!("The client could not commit for {:.1?}.", postgres.commits.downtime());
    let record = lab.until_phase(node, "OutOfService").await?;
    assert_eq!(record.status["evidence"], evidence, "{record}");
    Ok(())
}

pub async fn ensure_intact(postgres: Postgres<'_>) -> Result<()> {
    let damage = postgres.find_damage().await?;
    ensure!(damage.is_empty(), "the database is damaged: {damage:#?}");
    Ok(())
}
