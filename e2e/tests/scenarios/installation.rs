//! An installation that is incomplete, out of reach, or removed.

use anyhow::Result;
use jiff::Timestamp;
use lab::operator::Launch;
use lab::wait::{poll, throughout, until};
use lab::{Lab, Operator, Port, Setup, chart};
use serde_json::json;

use crate::{A_WHILE, quick_policy};

/// Backing off from a few watches takes a few dozen requests. A hot loop takes thousands.
const MOST_REQUESTS: usize = 60;

#[tokio::test]
async fn a_broken_installation_gives_one_clear_message_and_no_hot_loop() -> Result<()> {
    let lab = Lab::start(Setup::workers(0)).await?;
    let kubectl = async |args: &[&str]| lab.control_plane.kubectl(args).await;

    let nobody_listens = Port::reserve()?;
    let astray = lab
        .launch_operator(Launch {
            server: Some(format!("https://{}", nobody_listens.address())),
            ..Launch::default()
        })
        .await?;
    complains_once(&lab, &astray, &["API server"]).await?;
    drop(astray);

    kubectl(&["delete", "crd", "noderecoverypolicies.noderecovery.dev"]).await?;
    let mut early = lab.launch_operator(Launch::default()).await?;
    complains_once(&lab, &early, &["CRD", "not installed", "node-recovery crd"]).await?;
    kubectl(&[
        "create",
        "--filename",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../crds/noderecoverypolicies.yaml"),
    ])
    .await?;
    early.until_ready().await?;
    early.terminate().await?;

    kubectl(&["delete", "rolebinding", "node-recovery-node-leases", "--namespace=kube-node-lease"]).await?;
    let account = format!("--as=system:serviceaccount:{}:{}", chart::NAMESPACE, chart::RELEASE);
    let can_i = ["auth", "can-i", "list", "leases", "--namespace=kube-node-lease", &account];
    poll("the permission is gone", async || Ok(kubectl(&can_i).await.err())).await?;
    let forbidden = lab.launch_operator(Launch::default()).await?;
    complains_once(&lab, &forbidden, &["permission", "leases"]).await?;

    // `finish` would object to the refusals, which were the point here.
    lab.close();
    Ok(())
}

#[tokio::test]
async fn uninstalling_the_chart_keeps_the_crds_and_the_policies() -> Result<()> {
    let lab = Lab::start(Setup::workers(0)).await?;
    lab.cluster.apply(lab::cluster::policy_manifest("default", quick_policy(json!({})))).await?;
    chart::uninstall(&lab.control_plane).await?;

    let left = lab.control_plane.kubectl(&["get", "noderecoverypolicies,noderecoveries", "-o=name"]).await?;
    assert_eq!(left.trim(), "noderecoverypolicy.noderecovery.dev/default");
    let deleted = ["get", "crd", "-o=jsonpath={.items[*].metadata.deletionTimestamp}"];
    assert_eq!(lab.control_plane.kubectl(&deleted).await?, "");

    // What was kept does not stand in the way of installing again.
    chart::install(&lab.control_plane, &lab.cluster).await?;
    let _operator = lab.start_operator().await?;
    until("the kept policy is in force", || lab.view.policy("default").is("Ready")).await?;
    lab.finish()
}

#[tokio::test]
async fn the_replicas_run_on_nodes_with_the_control_plane_taint_of_openshift() -> Result<()> {
    let lab = Lab::start(Setup::workers(0)).await?;
    let taint = json!({"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"});
    lab.cluster.taint("spare-1", taint).await?;
    chart::scale(&lab.cluster, 2).await?;
    until("both replicas are on the only node", || lab.view.pods_on("spare-1").len() == 2).await?;
    lab.finish()
}

async fn complains_once(lab: &Lab, operator: &Operator, words: &[&str]) -> Result<()> {
    until("the operator complains", || !operator.complaints().is_empty()).await?;
    let since = Timestamp::now();
    throughout(A_WHILE, "there is one complaint", || operator.complaints().len() == 1).await?;
    let complaint = operator.complaints().remove(0);
    assert!(
        words.iter().all(|word| complaint.contains(word)),
        "{complaint} does not mention all of {words:?}"
    );

    let mut requests = lab.control_plane.audit().requests()?;
    requests.retain(|request| request.received > since);
    assert!(requests.len() <= MOST_REQUESTS, "{} requests in {A_WHILE:?}", requests.len());
    assert_eq!(operator.probe("/healthz").await?, 200, "a restart would not help");
    assert_eq!(operator.probe("/readyz").await?, 503);
    Ok(())
}
