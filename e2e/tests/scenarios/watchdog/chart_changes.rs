//! Upgrades and uninstalls of the chart, under the real DaemonSet controller.

use anyhow::Result;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::{Api, ResourceExt};
use lab::chart::{self, AGENT, NAMESPACE, RELEASE};
use lab::objects::PodExt;
use lab::reports::text;
use lab::wait::{poll, until};
use lab::{Agents, Lab, Setup};
use serde_json::{Value, json};

use super::{LONG_ENOUGH_TO_RESET, NODE, armed, nothing_resets_for, policy};
use crate::quick_policy;

#[tokio::test]
async fn agents_move_to_another_namespace_and_are_rolled_out_past_a_node_that_is_down() -> Result<()> {
    let lab = Lab::start(Setup { spares: 3, ..Setup::workers(1) }).await?;
    let (agents, _operator) = armed(&lab).await?;
    lab.control_plane.kubectl(&["create", "namespace", "agents"]).await?;
    agents.on(NODE)?.hold_starts(true);
    Agents::upgrade(&lab, json!({"namespace": "agents"})).await?;
    until("every old agent has gone", || {
        lab.view.agent_pods().iter().all(|pod| pod.namespace().as_deref() == Some("agents"))
    })
    .await?;
    let quota = Api::<ResourceQuota>::namespaced(lab.cluster.client(), "agents").get(AGENT).await?;
    assert_eq!(
        json!(quota.spec)["scopeSelector"]["matchExpressions"][0]["values"][0],
        "system-node-critical"
    );

    lab.apply_policy("default", quick_policy(policy("Enforce"))).await?;
    agents.on(NODE)?.isolate(true)?;
    let record = lab.until_reason(NODE, "Held", "NoProof").await?;
    assert!(text(&record.status["message"]).contains("not armed (Stopped)"), "{record}");
    until_spares_are_armed_with(&lab, "12s").await?;

    Agents::upgrade(&lab, json!({"namespace": "agents", "shutdownTimeout": "20s"})).await?;
    until_spares_are_armed_with(&lab, "20s").await?;

    lab.control_plane.kubectl(&["delete", "namespace", "agents", "--wait=false"]).await?;
    until("the agents that can be stopped have gone", || {
        lab.view.agent_pods().iter().all(|pod| pod.node() == Some(NODE))
    })
    .await?;
    assert!(lab.machines().iter().all(|it| lab.watchdog(it.name()).is_ok_and(|it| !it.is_running())));
    assert!(lab.reset_nodes().is_empty() && lab.is_unmarked(NODE));
    lab.finish()
}

async fn until_spares_are_armed_with(lab: &Lab, shutdown_timeout: &str) -> Result<()> {
    for node in ["spare-1", "spare-2", "spare-3"] {
        poll(&format!("the new agent of {node} is armed"), async || {
            let status = lab.until_arming(node, "Armed").await?.status;
            Ok((status["shutdownTimeout"] == shutdown_timeout).then_some(()))
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn no_uninstall_resets_a_node_even_if_the_api_server_is_away_for_part_of_it() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let (agents, operator) = armed(&lab).await?;
    let nodes = Vec::from_iter(lab.machines().iter().map(|machine| machine.name()));

    // One agent can disarm at once. Of the others, one hears that it must stop, and one does not.
    lab.machine(nodes[2])?.disconnect();
    for node in &nodes[1..] {
        agents.on(node)?.cut_api(true);
    }
    drop(operator);
    chart::uninstall(&lab.control_plane).await?;
    until("the first device is stopped", || lab.watchdog(NODE).is_ok_and(|it| !it.is_running())).await?;
    nothing_resets_for(&lab, LONG_ENOUGH_TO_RESET).await?;
    lab.machine(nodes[2])?.reconnect();
    for node in &nodes[1..] {
        agents.on(node)?.cut_api(false);
    }
    until_agents_are_gone(&lab).await?;

    chart::install(&lab.control_plane, &lab.cluster).await?;
    Agents::upgrade(&lab, json!({})).await?;
    let operator = lab.start_operator_with_agents().await?;
    lab.until_all_are_armed().await?;
    drop(operator);
    prune_all_but_the_crds(&lab).await?;
    until_agents_are_gone(&lab).await?;
    for node in nodes {
        assert_eq!(lab.cluster.watchdog(node).await?.status["armed"], false);
    }
    lab.finish()
}

/// Deletes what Argo CD or Flux would, in the worst order: the DaemonSet goes last.
async fn prune_all_but_the_crds(lab: &Lab) -> Result<()> {
    let plane = &lab.control_plane;
    let manifest = plane.helm(&["get", "manifest", RELEASE, "--namespace", NAMESPACE]).await?;
    let mut items: Vec<Value> = serde_saphyr::from_multiple(&manifest)?;
    items.retain(|item| {
        let annotations = &item["metadata"]["annotations"];
        let is_kept = annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
            && annotations["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false";
        !is_kept && item["kind"] != "CustomResourceDefinition"
    });
    items.sort_by_key(|item| item["kind"] == "DaemonSet");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let file = plane.sandbox.write("pruned.json", list.to_string())?;
    plane.kubectl(&["delete", "--wait=false", "--filename", &file.to_string_lossy()]).await.map(drop)
}

async fn until_agents_are_gone(lab: &Lab) -> Result<()> {
    until("the agents are gone", || lab.view.agent_pods().is_empty()).await?;
    for machine in lab.machines() {
        assert!(!lab.watchdog(machine.name())?.is_running(), "{}", machine.name());
    }
    assert_eq!(lab.reset_nodes(), [""; 0]);
    Ok(())
}
