//! Two replicas, of which the leader dies, stops, or loses its Lease.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use lab::{
    Lab, Proxy, Setup, Workload, chart,
    operator::Launch,
    proxy::{ALWAYS, Call, Fault},
    reports::text,
    wait::{poll, throughout, until, wait_for},
};
use serde_json::json;

use crate::{A_WHILE, quick_policy};

const NODE: &str = "worker-1";
/// A takeover after a crash falls within it.
const GRACE_PERIOD: Duration = Duration::from_secs(18);

#[tokio::test]
async fn a_standby_takes_over_and_keeps_the_grace_period() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let first = lab.start_operator().await?;
    let first_name = until_leader_is_not(&lab, "").await?;
    let mut second = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({"gracePeriod": format!("{GRACE_PERIOD:?}")}))).await?;
    let db = Workload::stateful_set("db", 1);
    lab.deploy(NODE, &[&db]).await?;

    lab.machine(NODE)?.power_off();
    let announced: Timestamp = wait_for("the end of the grace period is announced", || {
        text(&lab.view.policy("default").node(NODE)["until"]).parse().ok()
    })
    .await?;
    drop(first);
    let second_name = until_leader_is_not(&lab, &first_name).await?;
    lab.until_moved(&[&db]).await?;
    let requests = lab.control_plane.audit().requests()?;
    let acted = requests.iter().find(|it| it.is_intervention()).context("no intervention")?.received;
    assert!(acted >= announced, "acted at {acted}, before the time first announced, {announced}");
    // A grace period that began again at the takeover would end no earlier than this.
    let takeover = requests.iter().find(|it| it.body["spec"]["holderIdentity"] == *second_name);
    let if_restarted = takeover.context("no takeover")?.received + GRACE_PERIOD - Duration::from_secs(1);
    let nodes = requests.iter().map(|it| &it.body["status"]["nodes"][0]);
    let ends = nodes.filter(|it| it["phase"] == "Waiting").filter_map(|it| it["until"].as_str());
    let latest = ends.map(str::parse).collect::<Result<Vec<Timestamp>, _>>()?.into_iter().max();
    assert!(latest.context("no end was announced")? < if_restarted, "the grace period began again");

    let _third = lab.start_operator().await?;
    assert!(second.terminate().await?.success());
    until_leader_is_not(&lab, &second_name).await?;
    until("the audit log shows that the Lease was given up, and so did not have to expire", || {
        let requests = lab.control_plane.audit().requests().unwrap_or_default();
        let mut writes = requests.iter().filter(|it| it.resource == "leases" && it.verb == "update");
        writes.any(|it| it.code == 200 && it.body["spec"]["holderIdentity"].is_null())
    })
    .await?;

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
