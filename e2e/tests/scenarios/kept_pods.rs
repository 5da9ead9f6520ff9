//! The pods that the operator leaves on a dead node stay there, although Kubernetes would evict them.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::ResourceExt;
use lab::wait::{throughout, until};
use lab::workload::only_node;
use lab::{Lab, Setup, Workload, cases};
use serde_json::{Value, json};

use crate::{assert_mentions, quick_policy};

const TOLERATION: Duration = Duration::from_secs(20);

#[tokio::test]
async fn what_we_leave_stays() -> Result<()> {
    let lab = Lab::start(Setup::workers(3)).await?;
    let _operator = lab.start_operator().await?;
    lab.apply_policy("default", quick_policy(json!({}))).await?;
    cases![
        an_excluded_pod_keeps_its_volume_while_its_sibling_moves(&lab, "worker-1"),
        a_pod_that_writes_to_a_host_path_stays_and_one_that_reads_it_moves(&lab, "worker-2"),
        a_pinned_backup_does_not_keep_its_databases_volume(&lab, "worker-3"),
    ]
    .run()
    .await?;
    lab.finish()
}

async fn an_excluded_pod_keeps_its_volume_while_its_sibling_moves(lab: &Lab, node: &str) -> Result<()> {
    let excluded = json!({"labels": {"noderecovery.dev/exclude": "true"}});
    let staying = evicted_soon(Workload::stateful_set("excluded", 1)).pod_metadata(excluded);
    let sibling = Workload::stateful_set("sibling", 1);
    lab.deploy(node, &[&staying, &sibling]).await?;

    stays_while_another_moves(lab, node, "excluded-0", &sibling).await?;
    let attachment = lab.view.attachment("disk-excluded-0", node).context("its volume was detached")?;
    assert_eq!(attachment.metadata.deletion_timestamp, None);
    let entry = lab.until_pod_fate(node, "excluded-0", "Skipped").await?;
    assert_mentions(&entry["message"], "kubectl delete pod -n default excluded-0");

    lab.control_plane.kubectl(&["delete", "pod", "excluded-0", "--wait=false"]).await?;
    lab.until_moved(&[&staying]).await
}

async fn a_pod_that_writes_to_a_host_path_stays_and_one_that_reads_it_moves(
    lab: &Lab,
    node: &str,
) -> Result<()> {
    let on_host_path = |name, is_read_only: bool| {
        let mount = json!({"name": "data", "mountPath": "/data", "readOnly": is_read_only});
        evicted_soon(Workload::stateful_set(name, 1).without_disks()).pod_spec(json!({
            "volumes": [{"name": "data", "hostPath": {"path": "/srv/data"}}],
            "containers": [{"name": "main", "image": "lab.test/app", "volumeMounts": [mount]}],
        }))
    };
    let (writer, reader) = (on_host_path("writer", false), on_host_path("reader", true));
    lab.deploy(node, &[&writer, &reader]).await?;
    let forecast = lab.run(&format!("preflight {node}")).await?;
    assert!(
        !forecast.shows(3, &["default/writer StatefulSet: Pinned", "hostPath"]).stdout.contains("reader")
    );

    stays_while_another_moves(lab, node, "writer-0", &reader).await?;
    lab.until_pod_fate(node, "writer-0", "Pinned").await.map(drop)
}

async fn a_pinned_backup_does_not_keep_its_databases_volume(lab: &Lab, node: &str) -> Result<()> {
    let db = Workload::stateful_set("db", 1);
    lab.deploy(node, &[&db]).await?;
    let affinity =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only_node(node)]}});
    let backup = Workload::job("backup").pod_spec(json!({
        "affinity": {"nodeAffinity": affinity},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}],
    }));
    lab.deploy(node, &[&backup]).await?;
    lab.machine(node)?.power_off();
    lab.until_moved(&[&db]).await
}

fn evicted_soon(workload: Workload) -> Workload {
    let toleration = |taint: &str| -> Value {
        let key = format!("node.kubernetes.io/{taint}");
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": TOLERATION.as_secs()})
    };
    workload.pod_spec(json!({"tolerations": [toleration("unreachable"), toleration("not-ready")]}))
}

async fn stays_while_another_moves(lab: &Lab, node: &str, pod: &str, moving: &Workload) -> Result<()> {
    let uid = lab.view.pod(pod).context("the pod is missing")?.uid();
    lab.machine(node)?.power_off();
    lab.until_moved(&[moving]).await?;
    let has_eviction_taint = || {
        let taints = lab.view.node(node).and_then(|it| it.spec.clone()?.taints).unwrap_or_default();
        taints.iter().any(|taint| taint.effect == "NoExecute")
    };
    until("Kubernetes counts the tolerations down", has_eviction_taint).await?;
    throughout(TOLERATION + Duration::from_secs(3), &format!("{pod} stays"), || {
        lab.view.pod(pod).is_some_and(|it| it.uid() == uid && it.metadata.deletion_timestamp.is_none())
    })
    .await
}
