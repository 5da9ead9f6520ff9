//! Writes that are refused, lost, or overtaken by someone else's. No node holds up another.

use std::time::Duration;

use anyhow::{Context, Result};
use lab::objects::NodeExt;
use lab::operator::Launch;
use lab::proxy::{ALWAYS, Call, Fault};
use lab::wait::until;
use lab::{Lab, Port, Proxy, Setup, Workload, cases};
use serde_json::json;

use crate::obstacles::{allow_deletes_of, attach_behind_kubernetes_back, block_deletes_of};
use crate::{OUR_TAINT, assert_mentions, quick_policy};

#[tokio::test]
async fn recoveries_end_properly_when_writes_are_refused_lost_or_overtaken() -> Result<()> {
    let lab = Lab::start(Setup::workers(8)).await?;
    let proxy = Proxy::start(&lab.control_plane).await?;
    let _operator =
        lab.start_operator_with(Launch { server: Some(proxy.url()), ..Launch::default() }).await?;
    lab.apply_policy("default", quick_policy(json!({"volumes": {"deleteAttachmentsAfter": "3s"}}))).await?;
    cases![
        a_dead_webhook_is_reported_and_retried_while_other_nodes_go_on(&lab, &proxy, "worker-1", "worker-8"),
        retry_after_is_honoured(&lab, &proxy, "worker-2"),
        server_errors_are_retried_with_backoff(&lab, &proxy, "worker-3"),
        a_lost_reply_repeats_nothing(&lab, &proxy, "worker-4"),
        no_taint_is_lost_to_a_race(&lab, &proxy, "worker-5"),
        a_node_deleted_halfway_is_still_cleared(&lab, &proxy, "worker-6"),
        a_404_from_a_proxy_is_retried(&lab, &proxy, "worker-7"),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn a_dead_webhook_is_reported_and_retried_while_other_nodes_go_on(
    lab: &Lab,
    proxy: &Proxy,
    node: &str,
    other_node: &str,
) -> Result<()> {
    let db = deploy(lab, node, "guarded").await?;
    deploy(lab, other_node, "bystander").await?;
    let nobody_listens = Port::reserve()?;
    block_deletes_of(lab, &db, &nobody_listens).await?;
    lab.machine(node)?.power_off();
    lab.machine(other_node)?.power_off();
    assert_mentions(&lab.until_pod_fate(node, "guarded-0", "DeleteFailed").await?["message"], "webhook");
    until("the delete is retried", || proxy.calls(|call| call.deletes_pod("guarded")).len() >= 5).await?;
    assert_backs_off(&proxy.calls(|call| call.deletes_pod("guarded")));
    lab.until_phase(other_node, "OutOfService").await?;

    allow_deletes_of(lab, &db).await?;
    lab.until_moved(&[&db]).await
}

async fn retry_after_is_honoured(lab: &Lab, proxy: &Proxy, node: &str) -> Result<()> {
    let wait = Duration::from_secs(4);
    let db = deploy(lab, node, "throttled").await?;
    proxy.inject(Fault::Throttle(wait), 2, |call| call.deletes_pod("throttled"));
    lab.machine(node)?.power_off();
    assert_mentions(&lab.until_pod_fate(node, "throttled-0", "DeleteFailed").await?["message"], "429");
    lab.until_moved(&[&db]).await?;

    let gaps = gaps(&proxy.calls(|call| call.deletes_pod("throttled")));
    // The operator's clock counts whole milliseconds.
    assert!(gaps[..2].iter().all(|gap| *gap + Duration::from_millis(2) >= wait), "{gaps:?}");
    Ok(())
}

async fn server_errors_are_retried_with_backoff(lab: &Lab, proxy: &Proxy, node: &'static str) -> Result<()> {
    let db = deploy(lab, node, "failing").await?;
    proxy.inject(Fault::Fail, 4, |call| call.patches_node(node));
    proxy.inject(Fault::Fail, 4, |call| call.deletes_pod("failing"));
    lab.machine(node)?.power_off();
    lab.until_moved(&[&db]).await?;
    assert_backs_off(&proxy.calls(|call| call.patches_node(node)));
    assert_backs_off(&proxy.calls(|call| call.deletes_pod("failing")));

    proxy.inject(Fault::Fail, 2, |call| call.patches_node(node));
    lab.machine(node)?.power_on();
    lab.until_released(node).await?;
    Ok(())
}

async fn a_404_from_a_proxy_is_retried(lab: &Lab, proxy: &Proxy, node: &str) -> Result<()> {
    let db = deploy(lab, node, "misrouted").await?;
    let no_route = proxy.inject(Fault::NoRoute, ALWAYS, |call| call.deletes_pod("misrouted"));
    lab.machine(node)?.power_off();
    assert_mentions(&lab.until_pod_fate(node, "misrouted-0", "DeleteFailed").await?["message"], "a proxy's");
    proxy.lift(no_route);
    lab.until_moved(&[&db]).await
}

async fn a_lost_reply_repeats_nothing(lab: &Lab, proxy: &Proxy, node: &'static str) -> Result<()> {
    let db = deploy(lab, node, "unanswered").await?;
    proxy.inject(Fault::LoseReply, ALWAYS, |call| call.patches_node(node) || call.deletes_pod("unanswered"));
    proxy.inject(Fault::LoseReply, 2, move |call| call.body["spec"]["nodeName"] == node);
    lab.machine(node)?.power_off();
    lab.until_moved(&[&db]).await?;
    assert_eq!(lab.view.out_of_service(node), [OUR_TAINT]);
    lab.machine(node)?.power_on();
    lab.until_released(node).await?;

    assert_eq!(proxy.calls(|call| call.was_applied() && call.deletes_pod("unanswered")).len(), 1);
    assert_eq!(proxy.calls(|call| call.was_applied() && call.patches_node(node)).len(), 2);
    assert_eq!(lab.view.records().iter().filter(|record| record.spec["nodeName"] == node).count(), 1);
    Ok(())
}

async fn no_taint_is_lost_to_a_race(lab: &Lab, proxy: &Proxy, node: &'static str) -> Result<()> {
    let patches = || proxy.calls(|call| call.patches_node(node)).len();
    let overtake_the_next_patch = async |key: &str| {
        let (before, hold) = (patches(), proxy.inject(Fault::Hold, ALWAYS, |call| call.patches_node(node)));
        until("the operator patches the node", || patches() > before).await?;
        lab.cluster.taint(node, json!({"key": key, "effect": "NoSchedule"})).await?;
        proxy.lift(hold);
        anyhow::Ok(())
    };
    let theirs = ["lab.test/at-the-taint", "lab.test/at-the-release"];

    lab.machine(node)?.power_off();
    overtake_the_next_patch(theirs[0]).await?;
    lab.until_phase(node, "OutOfService").await?;
    assert_eq!(lab.view.out_of_service(node), [OUR_TAINT]);

    let before = patches();
    lab.control_plane.kubectl(&["taint", "node", node, "node.kubernetes.io/out-of-service-"]).await?;
    until("our taint is put back", || {
        proxy.calls(|call| call.patches_node(node))[before..].iter().any(Call::was_applied)
            && lab.view.out_of_service(node) == [OUR_TAINT]
    })
    .await?;

    lab.machine(node)?.power_on();
    overtake_the_next_patch(theirs[1]).await?;
    lab.until_released(node).await?;
    let node = lab.view.node(node).context("the node is gone")?;
    for key in theirs {
        assert!(node.taints().iter().any(|taint| taint.key == key), "{key} is lost");
    }
    Ok(())
}

async fn a_node_deleted_halfway_is_still_cleared(lab: &Lab, proxy: &Proxy, node: &str) -> Result<()> {
    let db = deploy(lab, node, "orphan").await?;
    attach_behind_kubernetes_back(lab, "stray", node).await?;
    let halfway =
        proxy.inject(Fault::Fail, ALWAYS, |call| call.deletes_pod("orphan") || call.name == "stray");
    lab.machine(node)?.power_off();
    lab.until_pod_fate(node, "orphan-0", "DeleteFailed").await?;
    lab.control_plane.kubectl(&["delete", "node", node]).await?;
    proxy.lift(halfway);

    lab.until_moved(&[&db]).await?;
    let record = lab.until_reason(node, "Retired", "NodeDeleted").await?;
    assert_eq!(record.pod("orphan-0")["fate"], "ForceDeleted", "it must not be left to PodGC");
    until("no attachment is left", || lab.view.attachments().iter().all(|it| it.spec.node_name != node)).await
}

async fn deploy(lab: &Lab, node: &str, name: &str) -> Result<Workload> {
    let db = Workload::stateful_set(name, 1);
    lab.deploy(node, &[&db]).await?;
    Ok(db)
}

fn gaps(calls: &[Call]) -> Vec<Duration> {
    calls.windows(2).map(|pair| pair[1].arrived - pair[0].arrived).collect()
}

/// Doubling from 200 ms, the fourth wait is at least 1.6 s.
#[track_caller]
fn assert_backs_off(calls: &[Call]) {
    let gaps = gaps(calls);
    assert!(gaps[3] > Duration::from_millis(1500), "{gaps:?}");
}
