//! Controllers and people who edit what a recovery relies on.

use std::time::{Duration, Instant};

use anyhow::Result;
use lab::objects::OUT_OF_SERVICE;
use lab::operator::Launch;
use lab::proxy::{ALWAYS, Call, Fault};
use lab::wait::{poll, throughout, until};
use lab::{Lab, Proxy, Setup, Workload};
use serde_json::json;

use crate::{A_WHILE, OUR_TAINT, quick_policy};

const NODE: &str = "worker-1";

#[tokio::test]
async fn a_removed_taint_is_put_back_at_once_and_then_with_backoff_and_a_warning() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let proxy = Proxy::start(&lab.control_plane).await?;
    let _operator =
        lab.start_operator_with(Launch { server: Some(proxy.url()), ..Launch::default() }).await?;
    lab.apply_policy("default", quick_policy(json!({"release": {"mode": "Manual"}}))).await?;
    let db = Workload::stateful_set("db", 1);
    lab.deploy(NODE, &[&db]).await?;
    let remove_our_taint = async || {
        lab.view.when(|| !lab.view.out_of_service(NODE).is_empty()).await;
        lab.cluster.untaint(NODE, OUT_OF_SERVICE).await?;
        anyhow::Ok(Instant::now())
    };

    // The delete keeps failing, so that it would go on being sent while the taint is off.
    let failing = proxy.inject(Fault::Fail, ALWAYS, |call| call.deletes_pod("db"));
    lab.machine(NODE)?.power_off();
    let removed = remove_our_taint().await?;
    let taints = || proxy.calls(|call| call.patches_node(NODE) && call.was_applied());
    until("the taint is put back", || taints().len() > 1).await?;
    let is_untainted = |call: &Call| (removed..taints()[1].arrived).contains(&call.arrived);
    let deletes = proxy.calls(|call| call.deletes_pod("db"));
    // One delete may already have been in flight.
    assert!(deletes.iter().filter(|call| is_untainted(call)).count() <= 1, "{deletes:#?}");
    proxy.lift(failing);
    lab.until_moved(&[&db]).await?;

    lab.machine(NODE)?.power_on();
    lab.until_reason(NODE, "Releasing", "ManualRelease").await?;
    let before = taints().len();
    let fight = async {
        loop {
            remove_our_taint().await?;
        }
    };
    if let Ok(anyhow::Result::<()>::Err(error)) = tokio::time::timeout(Duration::from_secs(15), fight).await {
        return Err(error);
    }
    assert!((2..=8).contains(&(taints().len() - before)), "{} rounds", taints().len() - before);
    lab.until_record(NODE, "warns", |record| record.warns("TaintContested")).await?;
    until("the taint stands again", || lab.view.out_of_service(NODE) == [OUR_TAINT]).await?;
    lab.finish()
}

#[tokio::test]
async fn a_label_on_a_lease_is_no_heartbeat_and_a_dropped_seal_stays_on_show() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    let kubectl = async |line: &str| lab.control_plane.kubectl(&Vec::from_iter(line.split(' '))).await;
    lab.machine(NODE)?.power_off();
    let cleared = lab.until_phase(NODE, "OutOfService").await?;

    for label in ["first=yes", "second=yes"] {
        kubectl(&format!("label lease {NODE} --namespace kube-node-lease {label}")).await?;
    }
    let is_unchanged = || lab.view.record(NODE).is_some_and(|record| record.status == cleared.status);
    throughout(A_WHILE, "the record is as it was", is_unchanged).await?;

    kubectl(&format!("label node {NODE} noderecovery.node-restriction.kubernetes.io/seal-")).await?;
    lab.machine(NODE)?.power_on();
    until("the node is back", || lab.view.is_ready(NODE)).await?;
    lab.until_reason(NODE, "Held", "ClaimUnreadable").await?;
    let remedy = format!("taint node {NODE} {OUT_OF_SERVICE}-");
    lab.run("status").await?.shows(0, &["ClaimUnreadable", &format!("kubectl {remedy}")]);
    poll("a metric counts the node", async || {
        Ok(operator.metrics().await?.contains(r#"held_nodes{reason="ClaimUnreadable"} 1"#).then_some(()))
    })
    .await?;

    kubectl(&remedy).await?;
    lab.until_record(NODE, "has ended", |record| record.status["endedAt"].is_string()).await?;
    lab.finish()
}
