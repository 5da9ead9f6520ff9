//! Two replicas, of which the leader dies, stops, or loses its Lease.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use lab::operator::Launch;
use lab::proxy::{ALWAYS, Call, Fault};
use lab::reports::text;
use lab::wait::{poll, throughout, until, wait_for};
use lab::{Lab, Proxy, Setup, Workload, chart};
use serde_json::json;

use crate::{A_WHILE, quick_policy};

const NODE: &str = "worker-1";

#[tokio::test]
async fn a_standby_takes_over_in_time_and_keeps_the_grace_period() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let first = lab.start_operator().await?;
    let first_name = until_leader_is_not(&lab, "").await?;
    let mut second = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({"gracePeriod": "18s"}))).await?;
    let db = Workload::stateful_set("db", 1);
    lab.deploy(NODE, &[&db]).await?;

    lab.machine(NODE)?.power_off();
    let announced: Timestamp = wait_for("the end of the grace period is announced", || {
        text(&lab.view.policy("default").node(NODE)["until"]).parse().ok()
    })
    .await?;
    drop(first);
    let crashed = Instant::now();
    let second_name = until_leader_is_not(&lab, &first_name).await?;
    let after_a_crash = crashed.elapsed();
    assert!(after_a_crash < Duration::from_secs(15), "took over {after_a_crash:?} after a crash");

    lab.until_moved(&[&db]).await?;
    let interventions = lab.control_plane.audit().interventions()?;
    let lateness = interventions.first().context("no intervention")?.received.duration_since(announced);
    assert!((0..5).contains(&lateness.as_secs()), "acted {lateness:#} after the time first announced");

    let _third = lab.start_operator().await?;
    let stopped = Instant::now();
    assert!(second.terminate().await?.success());
    until_leader_is_not(&lab, &second_name).await?;
    let after_a_stop = stopped.elapsed();
    assert!(after_a_stop < Duration::from_secs(3), "took over {after_a_stop:?} after SIGTERM");
    eprintln!("takeover: {after_a_crash:.1?} after a crash, {after_a_stop:.1?} after SIGTERM");

    lab.machine(NODE)?.power_on();
    lab.until_released(NODE).await?;
    lab.finish()
}

/// Only the Lease is cut off. That is the worst case, as any other write would still get through.
#[tokio::test]
async fn a_leader_that_cannot_renew_stops_writing_before_the_standby_starts() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let (old, new) = (Proxy::start(&lab.control_plane).await?, Proxy::start(&lab.control_plane).await?);
    let behind = |proxy: &Proxy| Launch { server: Some(proxy.url()), ..Launch::default() };
    let _leader = lab.start_operator_with(behind(&old)).await?;
    until_leader_is_not(&lab, "").await?;
    let _standby = lab.start_operator_with(behind(&new)).await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    let db = Workload::stateful_set("db", 10).without_disks();
    lab.deploy(NODE, &[&db]).await?;

    // The deletes keep failing, so both replicas always have something to write.
    old.inject(Fault::Fail, ALWAYS, |call| call.deletes_pod("db"));
    let failing = new.inject(Fault::Fail, ALWAYS, |call| call.deletes_pod("db"));
    lab.machine(NODE)?.power_off();
    until("the leader is deleting", || !old.calls(|call| call.deletes_pod("db")).is_empty()).await?;
    old.inject(Fault::Hold, ALWAYS, |call| call.resource == "leases" && call.name == chart::RELEASE);

    let took_over = wait_for("the standby writes", || {
        new.calls(|call| call.is_recovery_write() || call.method == "PUT").first().map(|call| call.arrived)
    })
    .await?;
    let is_late = |call: &Call| call.is_recovery_write() && call.arrived >= took_over;
    throughout(A_WHILE * 2, "the old leader writes nothing", || old.calls(is_late).is_empty()).await?;
    new.lift(failing);
    lab.until_moved(&[&db]).await?;
    lab.finish()
}

/// Returns the new leader's name.
async fn until_leader_is_not(lab: &Lab, former: &str) -> Result<String> {
    let leases = Api::<Lease>::namespaced(lab.cluster.client(), chart::NAMESPACE);
    poll("there is a new leader", async || {
        let holder = leases.get_opt(chart::RELEASE).await?.and_then(|lease| lease.spec?.holder_identity);
        Ok(holder.filter(|holder| !holder.is_empty() && holder != former))
    })
    .await
}
