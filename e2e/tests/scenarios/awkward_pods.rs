//! Pods that a plain force delete would mishandle, all on one dead node.

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use lab::objects::PodExt;
use lab::wait::{poll, throughout};
use lab::workload::only_node;
use lab::{Lab, Setup, Workload, cases};
use serde_json::json;

use crate::{A_WHILE, assert_mentions, quick_policy};

const NODE: &str = "worker-1";
const LISTED_FINALIZER: &str = "lab.test/listed";
const UNLISTED_FINALIZER: &str = "lab.test/unlisted";

#[tokio::test]
async fn each_awkward_pod_gets_its_own_fate_and_holds_up_no_other() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let _operator = lab.start_operator().await?;
    let pods = json!({"forceDeleteOwners": ["StatefulSet", "Broker.lab.test"], "removeFinalizers": [LISTED_FINALIZER]});
    lab.apply_policy("default", quick_policy(json!({"pods": pods}))).await?;

    let plain = Workload::stateful_set("plain", 1);
    let listed = Workload::stateful_set("listed", 1).pod_metadata(json!({"finalizers": [LISTED_FINALIZER]}));
    let unlisted =
        Workload::stateful_set("unlisted", 1).pod_metadata(json!({"finalizers": [UNLISTED_FINALIZER]}));
    let local = Workload::stateful_set("local", 1).with_local_disks(NODE);
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only_node(NODE)]}});
    let tied = Workload::stateful_set("tied", 1).pod_spec(json!({"affinity": {"nodeAffinity": required}}));
    let (tolerant, job, broker) = (tolerant_set(), disruptable_job(), pod_of_a_broker(&lab).await?);
    lab.deploy(NODE, &[&plain, &listed, &unlisted, &local, &tied, &tolerant, &job, &broker]).await?;

    lab.machine(NODE)?.power_off();
    lab.until_moved(&[&plain]).await?;
    let stayers = cases![
        a_listed_finalizer_is_removed(&lab, &listed),
        a_pod_of_a_listed_owner_is_force_deleted(&lab),
        a_pod_with_a_local_disk_is_pinned(&lab, &local),
        a_pod_with_node_affinity_is_pinned(&lab, &tied),
        an_unlisted_finalizer_is_named_and_left_in_place(&lab, &unlisted),
        a_replacement_on_the_dead_node_is_reported_and_not_deleted(&lab, &tolerant),
        a_job_goes_on_without_counting_a_failure(&lab, &job),
    ]
    .run()
    .await?;

    // If its case was not selected, this pod is still there and would delay the release.
    if lab.view.pod("unlisted-0").is_some_and(|pod| pod.node() == Some(NODE)) {
        remove_the_unlisted_finalizer(&lab).await?;
    }
    lab.machine(NODE)?.power_on();
    lab.until_released(NODE).await?;
    for Stayer { set, deletes } in stayers.into_iter().flatten().flatten() {
        lab.until_running_on(NODE, set).await?;
        let pod = format!("{}-0", set.name());
        assert_eq!(lab.control_plane.audit().pod_deletes(&pod)?.len(), deletes, "deletes of {pod}");
    }
    lab.finish()
}

/// A StatefulSet whose pod must run on the node again once the node is released. The cases share
/// the node, so they return this and the scenario checks it after they have all ended.
struct Stayer<'a> {
    set: &'a Workload,
    /// How often the operator must have deleted the pod by then.
    deletes: usize,
}

type Outcome<'a> = Result<Option<Stayer<'a>>>;

async fn a_listed_finalizer_is_removed<'a>(lab: &Lab, set: &Workload) -> Outcome<'a> {
    lab.until_moved(&[set]).await?;
    Ok(None)
}

async fn a_pod_of_a_listed_owner_is_force_deleted<'a>(lab: &Lab) -> Outcome<'a> {
    lab.until_pod_fate(NODE, "broker", "ForceDeleted").await?;
    // Records and pods come by different watches, so the record may be ahead.
    tokio::time::sleep(A_WHILE).await;
    assert!(lab.view.pod("broker").is_none());
    Ok(None)
}

async fn a_pod_with_a_local_disk_is_pinned<'a>(lab: &Lab, set: &'a Workload) -> Outcome<'a> {
    lab.until_pod_fate(NODE, "local-0", "Pinned").await?;
    Ok(Some(Stayer { set, deletes: 0 }))
}

async fn a_pod_with_node_affinity_is_pinned<'a>(lab: &Lab, set: &'a Workload) -> Outcome<'a> {
    lab.until_pod_fate(NODE, "tied-0", "Pinned").await?;
    Ok(Some(Stayer { set, deletes: 0 }))
}

async fn an_unlisted_finalizer_is_named_and_left_in_place<'a>(lab: &Lab, set: &Workload) -> Outcome<'a> {
    let entry = lab.until_pod_fate(NODE, "unlisted-0", "KeptByFinalizer").await?;
    assert_mentions(&entry["message"], UNLISTED_FINALIZER);
    throughout(A_WHILE, "the finalizer keeps the pod", || {
        lab.view
            .pod("unlisted-0")
            .is_some_and(|pod| pod.node() == Some(NODE) && pod.finalizers() == [UNLISTED_FINALIZER])
    })
    .await?;

    remove_the_unlisted_finalizer(lab).await?;
    lab.until_moved(&[set]).await?;
    Ok(None)
}

/// Does what the finalizer's own controller would do.
async fn remove_the_unlisted_finalizer(lab: &Lab) -> Result<()> {
    let no_finalizers = Patch::Merge(json!({"metadata": {"finalizers": null}}));
    let pods = Api::<Pod>::default_namespaced(lab.cluster.client());
    pods.patch("unlisted-0", &PatchParams::default(), &no_finalizers).await?;
    Ok(())
}

async fn a_replacement_on_the_dead_node_is_reported_and_not_deleted<'a>(
    lab: &Lab,
    set: &'a Workload,
) -> Outcome<'a> {
    let entry = lab.until_pod_fate(NODE, "tolerant-0", "LateArrival").await?;
    assert_mentions(&entry["message"], "tolerat");
    throughout(A_WHILE, "the replacement is left alone", || {
        lab.view
            .pod("tolerant-0")
            .is_some_and(|pod| entry["uid"] == json!(pod.uid()) && !pod.is_terminating())
    })
    .await?;
    Ok(Some(Stayer { set, deletes: 1 }))
}

async fn a_job_goes_on_without_counting_a_failure<'a>(lab: &Lab, job: &Workload) -> Outcome<'a> {
    lab.until_moved(&[job]).await?;
    let stored = Api::<Job>::default_namespaced(lab.cluster.client()).get(job.name()).await?;
    assert_eq!(stored.status.context("the Job has no status")?.failed.unwrap_or(0), 0);
    Ok(None)
}

/// It tolerates every taint and prefers its node, so its replacement lands there again.
fn tolerant_set() -> Workload {
    let preferred = json!([{"weight": 100, "preference": only_node(NODE)}]);
    Workload::stateful_set("tolerant", 1).without_disks().pod_spec(json!({
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
    }))
}

/// The Job fails permanently at its first pod failure, unless a disruption caused that.
fn disruptable_job() -> Workload {
    let rule =
        json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    Workload::job("batch").spec(json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}}))
}

/// A pod whose controller is another operator's custom resource.
async fn pod_of_a_broker(lab: &Lab) -> Result<Workload> {
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    lab.cluster
        .apply(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "brokers.lab.test"},
            "spec": {
                "group": "lab.test",
                "scope": "Cluster",
                "names": {"kind": "Broker", "plural": "brokers"},
                "versions": [version],
            },
        }))
        .await?;
    let broker = json!({"apiVersion": "lab.test/v1", "kind": "Broker", "metadata": {"name": "queue"}});
    let broker =
        poll("Brokers are served", async || Ok(lab.cluster.apply(broker.clone()).await.ok())).await?;
    let owner = json!({"apiVersion": "lab.test/v1", "kind": "Broker", "name": "queue", "uid": broker.uid(), "controller": true});
    Ok(Workload::pod("broker").pod_metadata(json!({"ownerReferences": [owner]})))
}
