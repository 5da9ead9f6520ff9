//! The main recovery after a power cut, with everything that a user sees of it.

use anyhow::{Context, Result};
use jiff::Timestamp;
use lab::reports::text;
use lab::wait::{poll, throughout, until};
use lab::{Lab, Setup, Workload, chart};
use serde_json::json;

use crate::{A_WHILE, OUR_TAINT, quick_policy};

const NODE: &str = "worker-1";

#[tokio::test]
async fn a_database_comes_back_after_a_power_cut_and_its_node_is_released() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let mut operator = lab.start_operator().await?;
    assert_eq!(operator.probe("/healthz").await?, 200);
    lab.apply_policy("default", quick_policy(json!({"gracePeriod": "6s"}))).await?;
    let (db, web) = (Workload::stateful_set("db", 2), Workload::deployment("web"));
    let (agent, loner) = (Workload::daemon_set("agent", NODE), Workload::pod("loner"));
    lab.deploy(NODE, &[&db, &web, &agent, &loner]).await?;
    let status = lab.view.policy("default").status;
    assert_eq!([&status["selectedNodes"], &status["governedNodes"], &status["unhealthyNodes"]], [3, 3, 0]);
    nothing_is_written_at_rest(&lab).await?;

    lab.machine(NODE)?.power_off();
    the_grace_period_is_announced_and_kept(&lab).await?;
    lab.until_moved(&[&db, &web]).await?;
    the_record_and_the_policy_tell_what_happened(&lab).await?;
    nothing_is_written_at_rest(&lab).await?;

    lab.machine(NODE)?.power_on();
    let record = lab.until_released(NODE).await?;
    assert_eq!(record.phases(), ["Clearing", "OutOfService", "Releasing", "Released"]);
    assert!(record.status["endedAt"].is_string() && !record.warns("NotRebooted"), "{record}");
    assert_eq!(lab.view.records().len(), 1);
    lab.until_running_on(NODE, &agent).await?;
    lab.until_running_on(NODE, &loner).await?;
    until("the policy reports no recovery", || lab.view.policy("default").status["recoveringNodes"] == 0)
        .await?;
    events_are_published(&lab).await?;
    nothing_is_written_at_rest(&lab).await?;
    every_write_was_guarded(&lab)?;

    assert!(operator.terminate().await?.success());
    assert_eq!(operator.complaints().iter().find(|line| !line.contains("WARN")), None);
    let holder =
        ["get", "lease", chart::RELEASE, "-n", chart::NAMESPACE, "-o=jsonpath={.spec.holderIdentity}"];
    assert_eq!(lab.control_plane.kubectl(&holder).await?, "", "the leader's Lease is given up");
    lab.finish()
}

async fn the_grace_period_is_announced_and_kept(lab: &Lab) -> Result<()> {
    until("the policy lists the node as Waiting", || {
        lab.view.policy("default").node(NODE)["phase"] == "Waiting"
    })
    .await?;
    let announced: Timestamp = text(&lab.view.policy("default").node(NODE)["until"]).parse()?;
    until("the node is tainted", || lab.view.out_of_service(NODE) == [OUR_TAINT]).await?;

    let writes = lab.control_plane.audit().writes()?;
    let first =
        writes.iter().find(|write| ["nodes", "pods", "noderecoveries"].contains(&write.resource.as_str()));
    let acted = first.context("the audit log shows no action")?.received;
    assert!(acted >= announced, "the first action came at {acted}, before the announced {announced}");
    Ok(())
}

async fn the_record_and_the_policy_tell_what_happened(lab: &Lab) -> Result<()> {
    lab.until_served(NODE).await?;
    let record = lab.until_phase(NODE, "OutOfService").await?;
    let node = lab.view.node(NODE).context("the node is gone")?;
    assert_eq!(record.spec, json!({"nodeName": NODE, "nodeUID": node.metadata.uid, "policyName": "default"}));
    assert_eq!(record.status["evidence"], "Assumed");
    for pod in ["db-0", "db-1"] {
        let disk = format!("disk-{pod}");
        assert_eq!(record.pod(pod)["fate"], "ForceDeleted");
        assert_eq!(record.volume(&disk)["fate"], "Detached");
        assert_eq!(lab.disks.holders(&disk).len(), 1);
    }
    assert_eq!(record.pod("loner")["fate"], "Skipped");

    until("the policy reports the recovery", || lab.view.policy("default").is("Recovering")).await?;
    let policy = lab.view.policy("default");
    assert!(policy.is("Ready"), "an outage must not block a pipeline that waits on Ready");
    assert_eq!([&policy.status["unhealthyNodes"], &policy.status["recoveringNodes"]], [1, 1]);
    Ok(())
}

async fn events_are_published(lab: &Lab) -> Result<()> {
    for (kind, name) in [("Node", NODE), ("NodeRecoveryPolicy", "default")] {
        poll(&format!("{kind} {name} has Events for the start and the end of the recovery"), async || {
            Ok((lab.cluster.operator_events(kind, name).await?.len() >= 2).then_some(()))
        })
        .await?;
    }
    Ok(())
}

async fn nothing_is_written_at_rest(lab: &Lab) -> Result<()> {
    let audit = lab.control_plane.audit();
    poll("the last reports have been written", async || {
        let last = audit.writes()?.pop().context("the audit log shows no write at all")?;
        Ok((Timestamp::now().duration_since(last.received).as_secs() >= 2).then_some(()))
    })
    .await?;
    let before = audit.writes()?.len();
    let rest = throughout(A_WHILE, "the operator writes nothing", || {
        audit.writes().is_ok_and(|writes| writes.len() == before)
    })
    .await;
    let written = audit.writes()?.split_off(before);
    rest.with_context(|| format!("the operator wrote at rest: {written:#?}"))
}

fn every_write_was_guarded(lab: &Lab) -> Result<()> {
    let audit = lab.control_plane.audit();
    for write in audit.writes()? {
        match (write.verb.as_str(), write.resource.as_str()) {
            ("delete", _) => assert!(write.body["preconditions"]["uid"].is_string(), "no UID: {write:?}"),
            (_, "nodes") => {
                assert!(write.body.to_string().contains("resourceVersion"), "no version: {write:?}")
            }
            (_, "noderecoverypolicies/status") => {
                assert!(write.body["spec"].is_null(), "a spec: {write:?}")
            }
            (_, "noderecoveries" | "events" | "pods/status") => {}
            _ => panic!("a write that a plain recovery has no need of: {write:?}"),
        }
    }
    assert_eq!(lab.view.policy("default").generation, 1);

    let is_forced = |prefix| -> Result<Vec<bool>> {
        Ok(audit.pod_deletes(prefix)?.iter().map(|delete| delete.body["gracePeriodSeconds"] == 0).collect())
    };
    assert_eq!(is_forced("db-")?, [true, true]);
    assert_eq!(is_forced("web-")?, [false]);
    assert_eq!(audit.pod_deletes("")?.len(), 3, "the DaemonSet's pod and the bare pod are left alone");
    Ok(())
}
