//! Scratch space on a generic ephemeral volume, and a stand-in for its local provisioner.

use std::convert::Infallible;

use anyhow::Result;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, ResourceExt};
use lab::wait::poll;
use lab::workload::local_volume;
use lab::{Lab, Workload};
use serde_json::json;

const CLASS: &str = "scratch";

pub fn on(workload: Workload) -> Workload {
    let claim = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": CLASS,
        "resources": {"requests": {"storage": "1Gi"}},
    });
    workload.pod_spec(
        json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]}),
    )
}

pub async fn add_class(lab: &Lab) -> Result<()> {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": CLASS},
        "provisioner": "lab.test/scratch",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    lab.cluster.apply(class).await.map(drop)
}

/// The scheduler chooses a node, and then holds the pod's binding until the volume exists. This makes
/// the volume as soon as `may_provide` says so of that node.
pub async fn provide(lab: &Lab, may_provide: impl Fn(&str) -> bool) -> Result<Infallible> {
    let claims = Api::<PersistentVolumeClaim>::default_namespaced(lab.cluster.client());
    let mut provided = Vec::new();
    loop {
        let find = async || {
            let waiting = claims
                .list(&Default::default())
                .await?
                .into_iter()
                .filter(|it| !provided.contains(&it.uid()));
            let mut chosen = waiting.filter_map(|it| {
                Some((it.annotations().get("volume.kubernetes.io/selected-node")?.clone(), it))
            });
            Ok(chosen.find(|(node, _)| may_provide(node)))
        };
        // A time with no new claim is no failure.
        let Ok((node, claim)) = poll("a claim waits for its volume", find).await else { continue };
        let mut volume = local_volume(&format!("scratch-{}", provided.len()), &node);
        volume["spec"]["storageClassName"] = json!(CLASS);
        volume["spec"]["claimRef"] =
            json!({"namespace": "default", "name": claim.name_any(), "uid": claim.uid()});
        lab.cluster.apply(volume).await?;
        provided.push(claim.uid());
    }
}
