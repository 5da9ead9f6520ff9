//! What `preflight` predicts, against what a power cut then does.

mod surprises;
mod truth;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kube::ResourceExt;
use lab::cluster::policy_manifest;
use lab::objects::PodExt;
use lab::reports::text;
use lab::wait::{throughout, until};
use lab::workload::only_node;
use lab::{Lab, Setup, Workload};
use serde_json::json;

use crate::{A_WHILE, quick_policy};

const NODE: &str = "worker-1";

#[tokio::test]
async fn preflight_predicts_each_pods_fate() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let _operator = lab.start_operator().await?;
    let workloads = one_of_each_kind();
    lab.deploy(NODE, &Vec::from_iter(workloads.iter().map(|(workload, _)| workload))).await?;
    serve_a_webhook_from_the_node(&lab).await?;

    lab.run("preflight")
        .await?
        .shows(3, &["Held (worker-1)", "No policy selects the node", "spare-1 and 2 more"]);
    let file = lab.control_plane.sandbox.folder().join("policy.json");
    std::fs::write(&file, policy_manifest("default", json!({"mode": "Observe"})).to_string())?;
    let tried = lab.run(&format!("preflight {NODE} -f {}", file.display())).await?;
    tried.shows(
        3,
        &[
            "ObserveMode",
            "Until then: Stateful pods that would stay down: 6",
            "in about 2m52s",
            "OnlyWebhook",
            "default/plain loses 2 of 2",
        ],
    );

    lab.apply_policy("default", quick_policy(json!({}))).await?;
    lab.run("preflight spare-1").await?.shows(0, &["Every stateful pod would come back"]);
    lab.run("preflight -l kubernetes.io/hostname!=spare-1").await?.shows(3, &["Storm"]);
    lab.run("preflight worker-9").await?.shows(1, &["no node \"worker-9\""]);
    lab.run(&format!("preflight {NODE}")).await?.shows(3, &["might stay down: 4"]);
    let forecast = lab.run(&format!("preflight {NODE} -o json")).await?.json()?;
    let pods = forecast["failures"][0]["nodes"][0]["pods"].as_array().context("no pods")?;
    let predicted: BTreeMap<_, _> = pods.iter().map(|pod| (text(&pod["name"]), text(&pod["fate"]))).collect();

    let mut expectations = Vec::new();
    for (workload, fate) in &workloads {
        let pod = lab.view.pods_of(workload.name()).pop().context("it has no pod")?;
        assert_eq!(predicted[&*format!("default/{}", pod.name_any())], *fate, "{}", workload.name());
        expectations.push((workload, pod.uid(), *fate));
    }
    let all_came_true =
        || expectations.iter().all(|(workload, uid, fate)| came_true(&lab, workload, uid, fate));
    lab.machine(NODE)?.power_off();
    until("every prediction has come true", all_came_true).await?;
    throughout(A_WHILE, "every prediction holds", all_came_true).await?;
    lab.finish()
}

fn one_of_each_kind() -> Vec<(Workload, &'static str)> {
    let set = |name| Workload::stateful_set(name, 1);
    let preferred = json!([{"weight": 100, "preference": only_node(NODE)}]);
    let tolerant = json!({
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
    });
    let no_spare = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["spare-1", "spare-2"]}]});
    let choosy = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [no_spare]}});
    vec![
        (Workload::stateful_set("plain", 2), "Moved"),
        (Workload::deployment("web"), "Moved"),
        (set("local").with_local_disks(NODE), "Pinned"),
        (set("kept").pod_metadata(json!({"finalizers": ["lab.test/backup"]})), "KeptByFinalizer"),
        (set("tolerant").without_disks().pod_spec(tolerant), "LandsOnDeadNode"),
        (set("choosy").pod_spec(json!({"affinity": {"nodeAffinity": choosy}})), "NoNodeFits"),
        (Workload::pod("bare"), "LeftToKubernetes"),
        (Workload::daemon_set("agent", NODE), "LeftToKubernetes"),
    ]
}

fn came_true(lab: &Lab, workload: &Workload, old: &Option<String>, fate: &str) -> bool {
    lab.view.pods_of(workload.name()).iter().any(|pod| {
        let (is_old, node) = (pod.uid() == *old, pod.node());
        match fate {
            "Moved" => !is_old && node != Some(NODE) && pod.is_ready(),
            "KeptByFinalizer" => is_old && pod.is_terminating(),
            "LandsOnDeadNode" => !is_old && node == Some(NODE),
            "NoNodeFits" => !is_old && node.is_none(),
            _ => is_old && !pod.is_terminating(),
        }
    })
}

/// Its selector matches no pod, so that it is never called.
async fn serve_a_webhook_from_the_node(lab: &Lab) -> Result<()> {
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "gate", "namespace": "default", "labels": {"kubernetes.io/service-name": "gate"}},
        "addressType": "FQDN",
        "endpoints": [{"addresses": ["gate.lab.test"], "nodeName": NODE}],
    });
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "gate"},
        "webhooks": [{
            "name": "gate.lab.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "default", "name": "gate"}},
            "objectSelector": {"matchLabels": {"lab.test/gated": "true"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}],
        }],
    });
    lab.cluster.apply(slice).await?;
    lab.cluster.apply(webhook).await.map(drop)
}
