//! Settings that change whether, when and how a recovery runs.

use std::time::Instant;

use anyhow::Result;
use lab::wait::{throughout, until};
use lab::{Lab, Setup, Workload, cases};
use serde_json::{Value, json};

use crate::{A_WHILE, GRACE_PERIOD, OUR_TAINT, quick_policy_for};

#[tokio::test]
async fn each_node_is_treated_as_its_own_policy_says() -> Result<()> {
    let lab = Lab::start(Setup::workers(6)).await?;
    let _operator = lab.start_operator().await?;
    cases![
        observing_changes_nothing_and_enforcing_starts_a_fresh_grace_period(&lab, "worker-1"),
        suspending_stops_a_recovery_but_not_a_release(&lab, "worker-2"),
        the_highest_priority_governs_and_the_overlap_is_reported(&lab, "worker-3"),
        an_ended_record_expires(&lab, "worker-4"),
        no_execute_is_added_after_the_deletes(&lab, "worker-5"),
        a_node_that_no_policy_selects_is_left_alone(&lab, "worker-6"),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn observing_changes_nothing_and_enforcing_starts_a_fresh_grace_period(
    lab: &Lab,
    node: &str,
) -> Result<()> {
    let db = cut_power_under(lab, node, json!({"mode": "Observe"})).await?;
    let record = lab.until_reason(node, "Held", "ObserveMode").await?;
    assert_eq!(record.status["mode"], "Observe");
    is_left_alone(lab, node, &db).await?;

    let enforced = Instant::now();
    lab.apply_policy(node, quick_policy_for(node, json!({"mode": "Enforce"}))).await?;
    until("the node has a checkpoint", || !lab.is_unmarked(node)).await?;
    assert!(enforced.elapsed() >= GRACE_PERIOD, "it got its checkpoint after {:?}", enforced.elapsed());
    lab.until_moved(&[&db]).await
}

async fn suspending_stops_a_recovery_but_not_a_release(lab: &Lab, node: &str) -> Result<()> {
    let db = cut_power_under(lab, node, json!({"suspend": true})).await?;
    lab.until_reason(node, "Held", "Suspended").await?;
    is_left_alone(lab, node, &db).await?;

    lab.apply_policy(node, quick_policy_for(node, json!({"suspend": false}))).await?;
    lab.until_moved(&[&db]).await?;
    lab.apply_policy(node, quick_policy_for(node, json!({"suspend": true}))).await?;
    lab.machine(node)?.power_on();
    lab.until_released(node).await?;
    Ok(())
}

async fn the_highest_priority_governs_and_the_overlap_is_reported(lab: &Lab, node: &str) -> Result<()> {
    // It is first by name, so only its priority can make it lose.
    lab.apply_policy("a-loser", quick_policy_for(node, json!({"mode": "Observe"}))).await?;
    let db = cut_power_under(lab, node, json!({"priority": 10})).await?;
    lab.until_moved(&[&db]).await?;
    assert_eq!(lab.until_phase(node, "OutOfService").await?.spec["policyName"], node);

    let loser = lab.view.policy("a-loser");
    assert!(loser.is("Overlapping"), "{loser}");
    assert_eq!([&loser.status["selectedNodes"], &loser.status["governedNodes"]], [1, 0]);
    Ok(())
}

async fn an_ended_record_expires(lab: &Lab, node: &str) -> Result<()> {
    cut_power_under(lab, node, json!({"history": {"ttl": "4s"}})).await?;
    lab.until_phase(node, "OutOfService").await?;
    throughout(A_WHILE, "an open record is kept", || lab.view.record(node).is_some()).await?;
    lab.machine(node)?.power_on();
    lab.until_released(node).await?;
    until("the ended record is deleted", || lab.view.record(node).is_none()).await
}

async fn no_execute_is_added_after_the_deletes(lab: &Lab, node: &str) -> Result<()> {
    let db = cut_power_under(lab, node, json!({"taint": {"addNoExecute": true}})).await?;
    lab.until_moved(&[&db]).await?;
    until("both effects stand", || lab.view.out_of_service(node) == ["nodeshutdown:NoExecute", OUR_TAINT])
        .await?;

    let adds_no_execute = |body: &Value| {
        let mut taints = body["spec"]["taints"].as_array().into_iter().flatten();
        taints.any(|taint| taint["value"] == "nodeshutdown" && taint["effect"] == "NoExecute")
    };
    let writes = lab.control_plane.audit().writes()?;
    let delete = writes.iter().position(|write| write.verb == "delete" && write.name.starts_with(db.name()));
    let taint = writes.iter().position(|write| write.name == node && adds_no_execute(&write.body));
    assert!(
        delete.is_some() && delete < taint,
        "the delete is write {delete:?}, and NoExecute is write {taint:?}"
    );

    lab.machine(node)?.power_on();
    lab.until_released(node).await?;
    Ok(())
}

async fn a_node_that_no_policy_selects_is_left_alone(lab: &Lab, node: &str) -> Result<()> {
    let db = Workload::stateful_set("ungoverned", 1);
    lab.deploy(node, &[&db]).await?;
    lab.machine(node)?.power_off();
    until("the node is not Ready", || !lab.view.is_ready(node)).await?;
    is_left_alone(lab, node, &db).await?;
    assert!(lab.view.record(node).is_none());
    Ok(())
}

/// Gives the node a policy of its own and a database, then cuts its power.
async fn cut_power_under(lab: &Lab, node: &str, settings: Value) -> Result<Workload> {
    lab.apply_policy(node, quick_policy_for(node, settings)).await?;
    let db = Workload::stateful_set(&format!("db-{node}"), 1);
    lab.deploy(node, &[&db]).await?;
    lab.machine(node)?.power_off();
    Ok(db)
}

async fn is_left_alone(lab: &Lab, node: &str, db: &Workload) -> Result<()> {
    throughout(GRACE_PERIOD + A_WHILE, &format!("{node} is left alone"), || lab.is_unmarked(node)).await?;
    assert!(lab.control_plane.audit().pod_deletes(db.name())?.is_empty());
    Ok(())
}
