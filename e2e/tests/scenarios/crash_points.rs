//! The operator is killed between a write and its reply, at every write of a recovery.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use lab::objects::{NodeExt, PodExt};
use lab::operator::Launch;
use lab::proxy::Call;
use lab::reports::text;
use lab::wait::until;
use lab::{Cases, Lab, Proxy, Setup, Timings, Workload};
use serde_json::json;

use crate::obstacles::attach_behind_kubernetes_back;
use crate::quick_policy;

/// One node for each write that a clean run may make.
const MOST_WRITES: usize = 9;
const ALONE: &[&str] = &["--leader-elect=false"];

/// What a recovery has left, with the node's name taken out.
#[derive(Debug, PartialEq)]
struct State {
    taints: Vec<String>,
    our_keys: Vec<String>,
    pods_left: BTreeSet<String>,
    pods_deleted: Vec<String>,
    records: Vec<String>,
}

/// Each case fails one node, and kills the operator after a different write to that node.
#[tokio::test]
async fn a_crash_after_any_write_ends_in_the_same_state_as_a_clean_run() -> Result<()> {
    let lab = start_lab(1 + MOST_WRITES).await?;
    let (expected, writes) = clean_run(&lab).await?;
    ensure!(writes.len() <= MOST_WRITES, "too many writes: {writes:#?}");
    let nodes: Vec<_> = (0..writes.len()).map(|index| format!("worker-{}", index + 2)).collect();

    let mut counts = HashMap::new();
    let is_the_nth_write_to_the_nth_node = |write: &Call| {
        nodes
            .iter()
            .position(|node| acts_on(write, node))
            .is_some_and(|index| *counts.entry(index).and_modify(|count| *count += 1).or_insert(0) == index)
    };
    let cases = nodes.iter().zip(1..).fold(Cases::default(), |cases, (node, n)| {
        cases.case(format!("a_crash_after_write_{n}"), ends_like_the_clean_run(&lab, node, &expected))
    });
    let (ran, crashes) = with_crashes(&lab, is_the_nth_write_to_the_nth_node, cases.run()).await?;
    assert_eq!(crashes.len(), ran.iter().flatten().count(), "{crashes:#?}");
    eprintln!("{} crashes in separate outages", crashes.len());
    lab.finish()
}

#[tokio::test]
async fn a_crash_after_any_write_or_report_of_one_outage_ends_in_the_same_state_too() -> Result<()> {
    let (lab, node) = (start_lab(2).await?, "worker-2");
    let (expected, writes) = clean_run(&lab).await?;

    // A restart moves each deadline and reports that. If every such report killed the operator, it
    // would never act, so only a report with a new phase or reason does.
    let mut reported = BTreeSet::new();
    let is_new = |write: &Call| {
        !write.resource.starts_with("noderecover") || reported.insert(phases_and_reasons(write))
    };
    let ((), crashes) = with_crashes(&lab, is_new, ends_like_the_clean_run(&lab, node, &expected)).await?;
    assert!(crashes.iter().filter(|write| acts_on(write, node)).count() >= writes.len(), "{crashes:#?}");
    for report in ["noderecoveries", "noderecoverypolicies/status"] {
        assert!(crashes.iter().any(|write| write.resource == report), "no crash after a write to {report}");
    }
    eprintln!("{} crashes in one outage", crashes.len());
    lab.finish()
}

async fn start_lab(workers: usize) -> Result<Lab> {
    // After each restart the operator waits one Lease duration before it starts a recovery.
    let timings = Timings { lease_duration: Duration::from_secs(5), ..Timings::FAST };
    Lab::start(Setup { timings, ..Setup::workers(workers) }).await
}

/// Recovers `worker-1` with no crash. Returns the states to expect, and the writes that it took.
async fn clean_run(lab: &Lab) -> Result<([State; 2], Vec<Call>)> {
    let node = "worker-1";
    let proxy = Proxy::start(&lab.control_plane).await?;
    let operator = lab
        .start_operator_with(Launch { flags: ALONE, server: Some(proxy.url()), ..Launch::default() })
        .await?;
    lab.apply_policy("default", quick_policy(json!({"volumes": {"deleteAttachmentsAfter": "2s"}}))).await?;
    let expected = outage(lab, node).await?;
    drop(operator);
    let writes = proxy.calls(|call| call.was_applied() && acts_on(call, node));
    let kinds: BTreeSet<_> = writes.iter().map(|write| write.resource.as_str()).collect();
    assert_eq!(kinds, ["nodes", "pods", "pods/status", "volumeattachments"].into());
    Ok((expected, writes))
}

async fn ends_like_the_clean_run(lab: &Lab, node: &str, expected: &[State; 2]) -> Result<()> {
    assert_eq!(&outage(lab, node).await?, expected, "{node} differs from the clean run");
    Ok(())
}

/// Kills and restarts the operator after each fatal write until `outages` ends. Also returns those writes.
async fn with_crashes<T>(
    lab: &Lab,
    is_fatal: impl FnMut(&Call) -> bool,
    outages: impl Future<Output = Result<T>>,
) -> Result<(T, Vec<Call>)> {
    let mut crashes = Vec::new();
    let outcome = tokio::select! {
        outcome = outages => outcome?,
        Err(error) = keep_crashing(lab, is_fatal, &mut crashes) => return Err(error),
    };
    Ok((outcome, crashes))
}

async fn keep_crashing(
    lab: &Lab,
    mut is_fatal: impl FnMut(&Call) -> bool,
    crashes: &mut Vec<Call>,
) -> Result<Infallible> {
    loop {
        let proxy = Proxy::start(&lab.control_plane).await?;
        let turnstile = proxy.turnstile().await;
        let operator = lab
            .launch_operator(Launch { flags: ALONE, server: Some(proxy.url()), ..Launch::default() })
            .await?;
        crashes.push(turnstile.kill_after(operator, &mut is_fatal).await?);
    }
}

/// An outage that needs every kind of write. Returns the state once cleared, and once released.
async fn outage(lab: &Lab, node: &str) -> Result<[State; 2]> {
    let db = Workload::stateful_set(&format!("{node}-db"), 1);
    let leaving = Workload::stateful_set(&format!("{node}-leaving"), 1).without_disks();
    let (web, loner) =
        (Workload::deployment(&format!("{node}-web")), Workload::pod(&format!("{node}-loner")));
    lab.deploy(node, &[&db, &leaving, &web, &loner]).await?;
    attach_behind_kubernetes_back(lab, &format!("{node}-stray"), node).await?;

    lab.machine(node)?.power_off();
    // With a Terminating pod, the checkpoint and the taint are two patches, with a delete between them.
    lab.control_plane.kubectl(&["delete", "pod", &format!("{node}-leaving-0"), "--wait=false"]).await?;
    lab.until_moved(&[&db, &leaving, &web]).await?;
    lab.until_phase(node, "OutOfService").await?;
    until("no attachment is left", || lab.view.attachments().iter().all(|it| it.spec.node_name != node))
        .await?;
    let cleared = state(lab, node)?;

    lab.machine(node)?.power_on();
    lab.until_released(node).await?;
    lab.until_running_on(node, &loner).await?;
    until("the policy no longer lists the node", || lab.view.policy("default").node(node).is_null()).await?;
    let released = state(lab, node)?;
    ensure!(cleared != released, "the states do not show a release");
    Ok([cleared, released])
}

fn state(lab: &Lab, name: &str) -> Result<State> {
    let node = lab.view.node(name).context("the node is gone")?;
    let role = |pod: &str| pod.split('-').nth(2).unwrap_or(pod).to_owned();
    let keys = node.annotations().keys().chain(node.labels().keys());
    let pods = lab.view.pods_on(name).into_iter().filter(|pod| !pod.is_terminating());
    let deletes = lab.control_plane.audit().pod_deletes(&format!("{name}-"))?;
    let mut pods_deleted: Vec<_> =
        deletes.iter().filter(|delete| delete.code < 300).map(|delete| role(&delete.name)).collect();
    pods_deleted.sort();
    let records = lab.view.records().into_iter().filter(|record| record.spec["nodeName"] == name);
    Ok(State {
        taints: node.out_of_service(),
        our_keys: keys.filter(|key| key.starts_with("noderecovery.")).cloned().collect(),
        pods_left: pods.map(|pod| role(&pod.name_any())).collect(),
        pods_deleted,
        records: records
            .map(|it| format!("{} {} {}", it.phase(), it.reason(), it.status["evidence"]))
            .collect(),
    })
}

/// Leaves out reports, and the attachments that Kubernetes may clear first: their number varies.
fn acts_on(call: &Call, node: &str) -> bool {
    call.is_recovery_write()
        && call.resource != "noderecoveries"
        && (call.name == node || call.name.starts_with(&format!("{node}-")))
}

/// What a record or a status says, without its times.
fn phases_and_reasons(report: &Call) -> String {
    let status = &report.body["status"];
    let parts = status["nodes"].as_array().into_iter().flatten().chain([status]);
    let stages: Vec<_> = parts.map(|part| [text(&part["phase"]), text(&part["reason"])]).collect();
    format!("{} {stages:?}", report.name)
}
