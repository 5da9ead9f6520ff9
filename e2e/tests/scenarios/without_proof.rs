//! With no proof that a node is off, its storage decides whether its volumes move.

use std::time::Instant;

use anyhow::{Result, ensure};
use lab::stand_ins::{DRIVER, LONGHORN, UNLISTED_DRIVER};
use lab::wait::{poll, throughout, until};
use lab::{Lab, Setup, Timings, Workload, cases};
use serde_json::{Value, json};

use crate::{A_WHILE, assert_mentions, quick_policy_for};

#[tokio::test]
async fn only_volumes_that_are_fenced_on_detach_move_on_the_timer() -> Result<()> {
    let lab = Lab::start(Setup::workers(7)).await?;
    let operator = lab.start_operator().await?;
    let db = |node| Workload::stateful_set(node, 1);
    let declared = || json!({"volumes": {"fencedOnDetach": [UNLISTED_DRIVER]}});
    let always = json!({"withoutProof": "Always"});
    cases![
        longhorn_is_held_with_warning_beforehand_until_a_person_confirms(&lab, "worker-1"),
        a_shared_volume_of_a_built_in_driver_is_held(&lab, "worker-2"),
        a_declared_driver_moves_and_its_node_must_reboot(&lab, "worker-3", declared()),
    ]
    .case("built_in", moves(&lab, db("worker-4"), json!({}), "BuiltInDriver"))
    .case("always", moves(&lab, db("worker-5").with_driver(LONGHORN), always, "Always"))
    .case("no_volume", moves(&lab, db("worker-6").without_disks(), json!({}), "NoVolumeAtRisk"))
    .case("undeclared", is_held(&lab, &db("worker-7").with_driver(LONGHORN), declared(), LONGHORN))
    .run()
    .await?;
    assert!(operator.log().contains("Unprotected"));
    lab.finish()
}

async fn longhorn_is_held_with_warning_beforehand_until_a_person_confirms(
    lab: &Lab,
    node: &str,
) -> Result<()> {
    let db = Workload::stateful_set(node, 1).with_driver(LONGHORN);
    warns_beforehand(lab, &db, json!({}), LONGHORN).await?;
    let table = lab.control_plane.kubectl(&["get", "nrp", node]).await?;
    let cells = Vec::from_iter(table.split_whitespace()).join(" ");
    ensure!(cells.contains("DECIDES-BY PROTECTED") && cells.contains("timer False"), "{table}");
    poll("the policy has an Event", async || {
        let events = lab.cluster.operator_events("NodeRecoveryPolicy", node).await?;
        Ok(events.into_iter().find(|event| event.reason.as_deref() == Some("Unprotected")))
    })
    .await?;

    holds_when_cut_off(lab, node, LONGHORN).await?;
    let pod_and_volume = [&format!("default/{node}-0"), &format!("disk-{node}-0")];
    lab.run(&format!("explain {node}"))
        .await?
        .shows(0, &[pod_and_volume[0], pod_and_volume[1], "fence method", "confirm"]);
    lab.machine(node)?.power_off();
    lab.run(&format!("confirm {node} --yes")).await?.shows(0, &["Confirmed."]);
    lab.until_moved(&[&db]).await
}

async fn a_shared_volume_of_a_built_in_driver_is_held(lab: &Lab, node: &str) -> Result<()> {
    let db = Workload::stateful_set(node, 1).with_shared_disks();
    is_held(lab, &db, json!({}), &format!("a shared volume of {DRIVER}")).await
}

async fn a_declared_driver_moves_and_its_node_must_reboot(
    lab: &Lab,
    node: &str,
    settings: Value,
) -> Result<()> {
    moves(lab, Workload::stateful_set(node, 1).with_driver(UNLISTED_DRIVER), settings, "DeclaredDriver")
        .await?;
    lab.machine(node)?.reconnect();
    let record = lab.until_reason(node, "Releasing", "RebootRequired").await?;
    assert_mentions(&record.status["message"], "come back to life");
    throughout(A_WHILE, "the taint stays", || !lab.view.out_of_service(node).is_empty()).await?;
    lab.machine(node)?.power_off();
    lab.machine(node)?.power_on();
    lab.until_released(node).await.map(drop)
}

/// Here and below, the node, its policy and its workload all have the same name.
async fn moves(lab: &Lab, db: Workload, settings: Value, rule: &str) -> Result<()> {
    let node = db.name();
    lab.deploy(node, &[&db]).await?;
    lab.apply_policy(node, quick_policy_for(node, settings)).await?;
    until(&format!("policy {node} is Protected"), || lab.view.policy(node).is("Protected")).await?;
    lab.machine(node)?.disconnect();
    lab.until_moved(&[&db]).await?;
    let record = lab.until_phase(node, "OutOfService").await?;
    assert_eq!([&record.status["evidence"], &record.status["allowedBy"]], ["Assumed", rule], "{record}");
    Ok(())
}

async fn is_held(lab: &Lab, db: &Workload, settings: Value, cause: &str) -> Result<()> {
    warns_beforehand(lab, db, settings, cause).await?;
    holds_when_cut_off(lab, db.name(), cause).await
}

async fn warns_beforehand(lab: &Lab, db: &Workload, settings: Value, cause: &str) -> Result<()> {
    let node = db.name();
    lab.deploy(node, &[db]).await?;
    lab.apply_policy(node, quick_policy_for(node, settings)).await?;
    let protected = || lab.view.policy(node).condition("Protected").clone();
    until(&format!("policy {node} is not Protected"), || protected()["status"] == "False").await?;
    assert_mentions(&protected()["message"], cause);
    lab.run(&format!("preflight {node}")).await?.shows(3, &["ProofRequired", cause, "Add a fence method"]);
    Ok(())
}

async fn holds_when_cut_off(lab: &Lab, node: &str, cause: &str) -> Result<()> {
    lab.machine(node)?.disconnect();
    let record = lab.until_reason(node, "Held", "ProofRequired").await?;
    assert_mentions(&record.status["message"], cause);
    throughout(A_WHILE, &format!("{node} has no taint"), || lab.is_unmarked(node)).await?;
    ensure!(lab.control_plane.audit().pod_deletes(node)?.is_empty(), "a pod was deleted without proof");
    Ok(())
}

/// Every timing is the default. The cloud controller deletes a Node once it is not Ready.
#[tokio::test]
async fn a_terminated_instance_is_recovered_inside_its_grace_period() -> Result<()> {
    const NODE: &str = "worker-1";
    let lab = Lab::start(Setup { timings: Timings::STOCK, ..Setup::workers(1) }).await?;
    let _operator = lab.start_operator().await?;
    let db = Workload::stateful_set("db", 1);
    lab.deploy(NODE, &[&db]).await?;
    lab.apply_policy("default", json!({})).await?;

    lab.machine(NODE)?.power_off();
    until("the node is not Ready", || !lab.view.is_ready(NODE)).await?;
    lab.control_plane.kubectl(&["delete", "node", NODE]).await?;
    let deleted = Instant::now();
    lab.until_moved(&[&db]).await?;
    println!("The database was back {:.1?} after its Node was deleted.", deleted.elapsed());
    let record = lab.until_phase(NODE, "Retired").await?;
    assert_eq!(
        [&record.status["evidence"], &record.status["allowedBy"]],
        ["Assumed", "BuiltInDriver"],
        "{record}"
    );
    // Kubernetes would take a minute over the first, and six over the second.
    assert_eq!(record.pod("db-0")["fate"], "ForceDeleted", "{record}");
    assert!(lab.control_plane.audit().interventions()?.iter().any(|it| it.resource == "volumeattachments"));
    lab.finish()
}
