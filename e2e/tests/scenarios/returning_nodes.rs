//! Nodes that come back at a bad moment, or in a doubtful state.

use std::time::{Duration, Instant};

use anyhow::Result;
use kube::ResourceExt;
use lab::wait::{throughout, until, wait_for};
use lab::{Lab, Port, Setup, Workload, cases};
use serde_json::json;

use crate::obstacles::{allow_deletes_of, block_deletes_of};
use crate::{A_WHILE, OUR_TAINT, assert_mentions, quick_policy_for};

#[tokio::test]
async fn a_returning_node_is_released_only_when_that_is_safe() -> Result<()> {
    let lab = Lab::start(Setup::workers(5)).await?;
    let _operator = lab.start_operator().await?;
    cases![
        a_return_halfway_through_clearing_stops_the_deletes(&lab, "worker-1"),
        a_node_that_was_only_cut_off_waits_for_its_old_processes(&lab, "worker-2"),
        a_required_reboot_is_waited_for(&lab, "worker-3"),
        a_manual_release_waits_for_a_person(&lab, "worker-4"),
        a_node_that_cannot_become_ready_is_released_in_the_end(&lab, "worker-5"),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn a_return_halfway_through_clearing_stops_the_deletes(lab: &Lab, node: &str) -> Result<()> {
    lab.apply_policy(node, quick_policy_for(node, json!({"release": {"stableFor": "10s"}}))).await?;
    let (mover, stayer) = (Workload::stateful_set("mover", 1), Workload::stateful_set("stayer", 1));
    lab.deploy(node, &[&mover, &stayer]).await?;
    let original = lab.view.pod("stayer-0").and_then(|pod| pod.uid());
    let nobody_listens = Port::reserve()?;
    block_deletes_of(lab, &stayer, &nobody_listens).await?;

    lab.machine(node)?.power_off();
    lab.until_moved(&[&mover]).await?;
    let entry = lab.until_pod_fate(node, "stayer-0", "DeleteFailed").await?;
    assert_mentions(&entry["message"], "webhook");

    lab.machine(node)?.power_on();
    lab.until_phase(node, "Releasing").await?;
    allow_deletes_of(lab, &stayer).await?;
    let attempts = lab.control_plane.audit().pod_deletes("stayer")?.len();
    lab.until_released(node).await?;

    lab.until_running_on(node, &stayer).await?;
    assert_eq!(lab.view.pod("stayer-0").and_then(|pod| pod.uid()), original);
    assert_eq!(lab.control_plane.audit().pod_deletes("stayer")?.len(), attempts);
    Ok(())
}

async fn a_node_that_was_only_cut_off_waits_for_its_old_processes(lab: &Lab, node: &str) -> Result<()> {
    let time_to_stop = Duration::from_secs(12);
    lab.apply_policy(node, quick_policy_for(node, json!({}))).await?;
    let db = Workload::stateful_set("slow", 1)
        .pod_spec(json!({"terminationGracePeriodSeconds": time_to_stop.as_secs()}));
    lab.deploy(node, &[&db]).await?;
    lab.machine(node)?.disconnect();
    lab.until_moved(&[&db]).await?;

    let returned = Instant::now();
    lab.machine(node)?.reconnect();
    lab.until_reason(node, "Releasing", "OldProcesses").await?;
    let record = lab.until_released(node).await?;
    assert!(returned.elapsed() >= time_to_stop, "released after {:?}", returned.elapsed());
    assert!(record.warns("NotRebooted"), "{record}");
    Ok(())
}

async fn a_required_reboot_is_waited_for(lab: &Lab, node: &str) -> Result<()> {
    let release = json!({"requireReboot": true, "cleanupTimeout": "3s"});
    lab.apply_policy(node, quick_policy_for(node, json!({"release": release}))).await?;
    let machine = lab.machine(node)?;
    machine.disconnect();
    lab.until_phase(node, "OutOfService").await?;
    machine.reconnect();
    stays_tainted(lab, node, "RebootRequired").await?;

    machine.power_off();
    machine.power_on();
    lab.until_released(node).await?;
    Ok(())
}

async fn a_manual_release_waits_for_a_person(lab: &Lab, node: &str) -> Result<()> {
    let release = json!({"mode": "Manual", "cleanupTimeout": "3s"});
    lab.apply_policy(node, quick_policy_for(node, json!({"release": release}))).await?;
    lab.machine(node)?.power_off();
    lab.until_phase(node, "OutOfService").await?;
    lab.machine(node)?.power_on();
    stays_tainted(lab, node, "ManualRelease").await?;

    lab.control_plane.kubectl(&["annotate", "node", node, "noderecovery.dev/release=true"]).await?;
    lab.until_released(node).await?;
    let permission_remains =
        lab.view.node(node).is_some_and(|node| node.annotations().contains_key("noderecovery.dev/release"));
    assert!(!permission_remains, "the permission is good for one recovery only");
    Ok(())
}

async fn a_node_that_cannot_become_ready_is_released_in_the_end(lab: &Lab, node: &str) -> Result<()> {
    lab.apply_policy(node, quick_policy_for(node, json!({"release": {"cleanupTimeout": "6s"}}))).await?;
    lab.machine(node)?.power_off();
    lab.until_phase(node, "OutOfService").await?;
    lab.machine(node)?.power_on_slowly();
    // Check the first record: the node is still not Ready, so the operator may open another.
    let record = wait_for(&format!("the first record of {node} is Released"), || {
        let first = lab.view.records().into_iter().find(|record| record.spec["nodeName"] == node);
        first.filter(|record| record.phase() == "Released")
    })
    .await?;
    assert!(record.warns("CleanupTimedOut") && !lab.view.is_ready(node), "{record}");
    until(&format!("{node} is untainted"), || lab.is_unmarked(node)).await
}

async fn stays_tainted(lab: &Lab, node: &str, reason: &str) -> Result<()> {
    lab.until_reason(node, "Releasing", reason).await?;
    throughout(A_WHILE * 2, &format!("{node} is tainted"), || lab.view.out_of_service(node) == [OUR_TAINT])
        .await
}
