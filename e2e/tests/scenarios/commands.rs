//! The commands that an engineer on call uses during and after an outage.
//!
//! `pause` and `cleanup` act on the whole cluster, so each has a cluster of its own.

use std::pin::pin;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, Patch, PatchParams};
use lab::cli::Ran;
use lab::proxy::{Fault, Proxy};
use lab::wait::until;
use lab::{Lab, Setup, Timings, Workload, cases, chart};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::interval;

use crate::quick_policy;

#[tokio::test]
async fn a_person_inspects_confirms_and_releases_single_nodes() -> Result<()> {
    let lab = Lab::start(Setup::workers(9)).await?;
    let _operator = lab.start_operator().await?;
    lab.run("status").await?.shows(0, &["no NodeRecoveryPolicy"]);
    apply_manual_policy(&lab).await?;
    cases![
        a_healthy_node_is_explained_but_not_confirmed_or_released(&lab, "worker-1"),
        confirm_asks_before_it_recovers_a_held_node(&lab, "worker-2"),
        release_lets_a_returned_node_back_in(&lab, "worker-3"),
        status_shows_current_and_recent_recoveries(&lab, "worker-4", "worker-5"),
        release_goes_on_when_another_writer_changes_the_node(&lab, "worker-6"),
        release_leaves_no_permission_on_a_node_that_is_released_meanwhile(&lab, "worker-7"),
        confirm_goes_on_without_its_preview(&lab, "worker-8"),
        confirm_refuses_a_node_that_is_back_but_not_yet_ready(&lab, "worker-9"),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn a_healthy_node_is_explained_but_not_confirmed_or_released(lab: &Lab, node: &str) -> Result<()> {
    lab.deploy(node, &[&Workload::stateful_set("healthy", 2)]).await?;
    lab.run(&format!("explain {node}")).await?.shows(0, &["is Ready"]);
    lab.run("explain worker-99").await?.shows(1, &["no node \"worker-99\""]);
    lab.run(&format!("confirm {node} --yes")).await?.shows(1, &["its kubelet renews its Lease"]);
    lab.run(&format!("release {node} --yes")).await?.shows(1, &["no taint of ours"]);
    Ok(())
}

async fn confirm_goes_on_without_its_preview(lab: &Lab, node: &str) -> Result<()> {
    let resources = ["nodes", "leases", "noderecoverypolicies"];
    let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["list", "watch", "patch"]}]);
    let on_call = lab.kubeconfig_with("on-call", rules).await?;
    lab.machine(node)?.power_off();
    lab.until_phase(node, "Held").await?;
    lab.run_as(&on_call, &format!("confirm {node} --yes"))
        .await?
        .shows(0, &["Cannot show which pods", "Confirmed."]);
    lab.until_phase(node, "OutOfService").await.map(drop)
}

async fn confirm_refuses_a_node_that_is_back_but_not_yet_ready(lab: &Lab, node: &str) -> Result<()> {
    lab.machine(node)?.disconnect();
    lab.until_phase(node, "Held").await?;
    let leases = Api::<Lease>::namespaced(lab.cluster.client(), "kube-node-lease");
    let renew = async || {
        let patch = Patch::Merge(json!({"spec": {"renewTime": MicroTime(Timestamp::now())}}));
        leases.patch(node, &PatchParams::default(), &patch).await
    };
    renew().await?;
    let (command, mut heartbeats) = (format!("confirm {node} --yes"), interval(Timings::FAST.lease_renewal));
    let mut confirming = pin!(lab.run(&command));
    let ran = loop {
        tokio::select! {
            ran = &mut confirming => break ran?,
            _ = heartbeats.tick() => renew().await?,
        };
    };
    ran.shows(1, &["its kubelet renews its Lease"]);
    Ok(())
}

async fn confirm_asks_before_it_recovers_a_held_node(lab: &Lab, node: &str) -> Result<()> {
    let db = Workload::stateful_set("held", 2);
    lab.deploy(node, &[&db, &Workload::stateful_set("pinned", 1).with_local_disks(node)]).await?;
    lab.machine(node)?.power_off();
    lab.until_reason(node, "Held", "NoProof").await?;
    let next = format!("that it is off: node-recovery confirm {node}");
    lab.run(&format!("explain {node}")).await?.shows(0, &["Held (NoProof)", &next]);
    let declined = lab.run_typing(&format!("confirm {node}"), "n\n").await?;
    declined.shows(1, &["default/held-0", "nothing was changed"]);
    assert!(!declined.stdout.contains("pinned-0"), "{declined:#?}");
    assert!(lab.is_unmarked(node));
    confirm(lab, node).await?;
    lab.until_moved(&[&db]).await
}

async fn release_lets_a_returned_node_back_in(lab: &Lab, node: &str) -> Result<()> {
    let db = Workload::stateful_set("db", 2);
    lab.deploy(node, &[&db]).await?;
    power_off_and_confirm(lab, &[node]).await?;
    lab.until_moved(&[&db]).await?;

    power_on_until_it_awaits_release(lab, node).await?;
    let story = lab.run(&format!("explain {node} -o json")).await?.json()?;
    assert_eq!(story["nextCommand"], format!("node-recovery release {node}"));
    release(lab, node).await?;
    lab.run(&format!("explain {node}"))
        .await?
        .shows(0, &["Its last outage", "default/db-1 ForceDeleted", "TaintRemoved"]);
    Ok(())
}

async fn release_goes_on_when_another_writer_changes_the_node(lab: &Lab, node: &str) -> Result<()> {
    power_off_and_confirm(lab, &[node]).await?;
    power_on_until_it_awaits_release(lab, node).await?;
    run_overtaken(lab, &format!("release {node} --yes"), relabel(lab, node))
        .await?
        .shows(0, &["may be released"]);
    lab.until_released(node).await.map(drop)
}

async fn release_leaves_no_permission_on_a_node_that_is_released_meanwhile(
    lab: &Lab,
    node: &str,
) -> Result<()> {
    power_off_and_confirm(lab, &[node]).await?;
    power_on_until_it_awaits_release(lab, node).await?;
    run_overtaken(lab, &format!("release {node} --yes"), release(lab, node)).await?.shows(0, &[]);
    let stored = lab.control_plane.kubectl(&["get", "node", node, "-o", "json"]).await?;
    assert!(!stored.contains("noderecovery.dev/release"), "{stored}");
    Ok(())
}

async fn status_shows_current_and_recent_recoveries(lab: &Lab, current: &str, recent: &str) -> Result<()> {
    power_off_and_confirm(lab, &[current, recent]).await?;
    power_on_until_it_awaits_release(lab, recent).await?;
    release(lab, recent).await?;
    // Without --all, the nodes of the other cases may share its row.
    lab.run("status --all").await?.shows(0, &[&format!("{current} OutOfService"), "RECENTLY"]);
    // Output for programs is not wrapped.
    let yaml = lab.run("status -o yaml").await?;
    assert!(yaml.code == Some(0) && yaml.stdout.contains("phase: OutOfService"), "{yaml:#?}");
    Ok(())
}

#[tokio::test]
async fn pause_holds_every_node_and_resume_asks_first() -> Result<()> {
    let lab = Lab::start(Setup::workers(3)).await?;
    let _operator = lab.start_operator().await?;
    apply_manual_policy(&lab).await?;
    lab.deploy("worker-1", &[&Workload::stateful_set("db", 2)]).await?;

    lab.run("pause --reason firmware").await?.shows(0, &["Paused default"]);
    lab.run("pause --for 1s").await?.shows(0, &["default keeps its longer pause"]);
    lab.machines()[..3].iter().for_each(lab::Machine::power_off);
    watch_until(&lab, "Suspended").await?;
    lab.run("status").await?.shows(0, &["Leader: node-recovery", "Paused: firmware", "Held Suspended"]);
    lab.run("resume").await?.shows(1, &["These nodes are due", "pass --yes"]);
    lab.run_typing("resume default", "y\n").await?.shows(0, &["Resumed default"]);
    lab.until_reason("worker-1", "Held", "NoProof").await?;
    lab.finish()
}

#[tokio::test]
async fn cleanup_releases_what_is_safe_and_the_rest_only_by_force() -> Result<()> {
    let lab = Lab::start(Setup::workers(3)).await?;
    let mut operator = lab.start_operator().await?;
    apply_manual_policy(&lab).await?;
    // One node has been released, one is back and awaits its release, and one is still off.
    power_off_and_confirm(&lab, &["worker-1", "worker-2", "worker-3"]).await?;
    tokio::try_join!(
        power_on_until_it_awaits_release(&lab, "worker-1"),
        power_on_until_it_awaits_release(&lab, "worker-2"),
    )?;
    release(&lab, "worker-1").await?;
    operator.terminate().await?;
    lab.control_plane.helm(&["uninstall", "node-recovery", "--namespace", chart::NAMESPACE]).await?;

    let theirs = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoSchedule"});
    lab.cluster.taint("spare-4", theirs).await?;
    lab.run("cleanup --yes").await?.shows(3, &["worker-2: safe", "worker-3: not safe", "it is not back"]);
    until("worker-2 is released", || lab.is_unmarked("worker-2")).await?;
    assert!(!lab.is_unmarked("worker-3"));
    run_overtaken(&lab, "cleanup --force --yes", relabel(&lab, "worker-3")).await?.shows(0, &["released: 1"]);
    until("worker-3 is released", || lab.is_unmarked("worker-3")).await?;
    lab.run("cleanup").await?.shows(0, &["No node has the operator's taints"]);
    assert!(!lab.view.out_of_service("spare-4").is_empty());
    lab.finish()
}

/// Under this policy only a person can confirm that a node is off, or release it.
async fn apply_manual_policy(lab: &Lab) -> Result<()> {
    let settings = json!({"release": {"mode": "Manual"}, "fencing": {"probeAfter": "5s"}});
    lab.apply_policy("default", quick_policy(settings)).await
}

async fn power_off_and_confirm(lab: &Lab, nodes: &[&str]) -> Result<()> {
    for node in nodes {
        lab.machine(node)?.power_off();
    }
    for node in nodes {
        lab.until_reason(node, "Held", "NoProof").await?;
        confirm(lab, node).await?;
    }
    Ok(())
}

async fn confirm(lab: &Lab, node: &str) -> Result<()> {
    lab.run_typing(&format!("confirm {node}"), "yes\n").await?.shows(0, &["Confirmed"]);
    lab.until_phase(node, "OutOfService").await.map(drop)
}

async fn power_on_until_it_awaits_release(lab: &Lab, node: &str) -> Result<()> {
    lab.machine(node)?.power_on();
    lab.until_reason(node, "Releasing", "ManualRelease").await.map(drop)
}

async fn release(lab: &Lab, node: &str) -> Result<()> {
    lab.run(&format!("release {node} --yes")).await?.shows(0, &["ManualRelease"]);
    lab.until_released(node).await.map(drop)
}

/// Runs a command, and holds its first patch back until another writer has finished.
async fn run_overtaken(lab: &Lab, line: &str, other_writer: impl Future<Output = Result<()>>) -> Result<Ran> {
    let proxy = Proxy::start(&lab.control_plane).await?;
    let hold = proxy.inject(Fault::Hold, 1, |call| call.method == "PATCH");
    let overtake = async {
        until("the command sends its patch", || !proxy.calls(|call| call.method == "PATCH").is_empty())
            .await?;
        other_writer.await?;
        proxy.lift(hold);
        Ok(())
    };
    let (ran, ()) = tokio::try_join!(lab.run_behind(&proxy, line), overtake)?;
    assert!(!proxy.calls(|call| call.code == Some(409)).is_empty(), "the patch met no conflict");
    Ok(ran)
}

async fn relabel(lab: &Lab, node: &str) -> Result<()> {
    lab.cluster.patch_node(node, json!({"metadata": {"labels": {"lab.test/overtaken": "true"}}})).await
}

async fn watch_until(lab: &Lab, word: &str) -> Result<()> {
    let mut watch = lab.command("status --watch").await?.spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().context("it has no output")?).lines();
    let shown = async {
        while !lines.next_line().await?.context("the watch ended")?.contains(word) {}
        Ok(())
    };
    tokio::time::timeout(std::time::Duration::from_secs(120), shown).await?
}
