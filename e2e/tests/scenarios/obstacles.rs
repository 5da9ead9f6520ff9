//! Things that several scenarios put in the way of a recovery.

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::DeleteParams;
use lab::objects::AttachmentExt;
use lab::stand_ins::DRIVER;
use lab::wait::{poll, until};
use lab::workload::network_volume;
use lab::{Lab, Port, Workload};
use serde_json::json;

/// Stops a recovery halfway through its pod deletes, with an admission webhook that is down.
pub async fn block_deletes_of(lab: &Lab, workload: &Workload, port: &Port) -> Result<()> {
    lab.cluster
        .apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": workload.name()},
            "webhooks": [{
                "name": "down.lab.test",
                "clientConfig": {"url": format!("https://{}", port.address())},
                "objectSelector": {"matchLabels": {"app": workload.name()}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["DELETE"]}],
                "failurePolicy": "Fail",
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }],
        }))
        .await?;
    let pods = Api::<Pod>::default_namespaced(lab.cluster.client());
    let pod = format!("{}-0", workload.name());
    poll("the webhook is in force", async || {
        Ok(pods.delete(&pod, &DeleteParams::default().dry_run()).await.err())
    })
    .await?;
    Ok(())
}

pub async fn allow_deletes_of(lab: &Lab, workload: &Workload) -> Result<()> {
    let webhooks = Api::<ValidatingWebhookConfiguration>::all(lab.cluster.client());
    webhooks.delete(workload.name(), &DeleteParams::default()).await?;
    Ok(())
}

/// Creates a stray VolumeAttachment. The attach/detach controller deletes only those that it knows about.
pub async fn attach_behind_kubernetes_back(lab: &Lab, disk: &str, node: &str) -> Result<()> {
    lab.cluster.apply(network_volume(disk)).await?;
    lab.cluster
        .apply(json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "VolumeAttachment",
            "metadata": {"name": disk},
            "spec": {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": disk}},
        }))
        .await?;
    until("the stray disk is attached", || {
        lab.view.attachment(disk, node).is_some_and(|stray| stray.is_attached())
    })
    .await
}
