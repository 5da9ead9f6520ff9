//! Installs the chart with Helm, as a user would.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::wait::until;
use crate::workload::merge;
use crate::{Cluster, ControlPlane, REPOSITORY, View};

pub const NAMESPACE: &str = "node-recovery";
/// Also the name of the release's Deployment, service account and Lease.
pub const RELEASE: &str = "node-recovery";
/// The name of the agents' DaemonSet and service account.
pub const AGENT: &str = "node-recovery-agent";

/// Installs into a namespace that enforces restricted Pod Security.
pub async fn install(plane: &ControlPlane, cluster: &Cluster) -> Result<()> {
    create_namespace(cluster).await?;
    plane.helm(&["install", RELEASE, &folder(), "--namespace", NAMESPACE]).await.map(drop)
}

/// Upgrades to the chart's defaults with these values on top.
pub async fn upgrade(plane: &ControlPlane, values: &Value) -> Result<()> {
    let file = plane.sandbox.write("values.json", values.to_string())?;
    let values = format!("--values={}", file.display());
    plane.helm(&["upgrade", RELEASE, &folder(), "--namespace", NAMESPACE, &values]).await.map(drop)
}

/// For stand-in nodes, where the lab runs the programs itself. These are further values of `agent`.
pub async fn enable_agents(plane: &ControlPlane, agent: Value) -> Result<()> {
    let mut values = json!({"agent": {"enabled": true}, "replicaCount": 0});
    merge(&mut values["agent"], agent);
    upgrade(plane, &values).await?;
    plane
        .kubectl(&["wait", "--for=condition=Established", "crd/nodewatchdogs.noderecovery.dev"])
        .await
        .map(drop)
}

pub fn folder() -> String {
    format!("{REPOSITORY}/charts/node-recovery")
}

pub(crate) async fn create_namespace(cluster: &Cluster) -> Result<()> {
    cluster
        .apply(json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
        }))
        .await?;
    Ok(())
}

pub async fn uninstall(plane: &ControlPlane) -> Result<()> {
    plane.helm(&["uninstall", RELEASE, "--namespace", NAMESPACE]).await?;
    Ok(())
}

pub async fn scale(cluster: &Cluster, replicas: usize) -> Result<()> {
    Api::<Deployment>::namespaced(cluster.client(), NAMESPACE)
        .patch_scale(RELEASE, &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": replicas}})))
        .await?;
    Ok(())
}

/// Removes the chart's pods once they have passed admission. A stand-in kubelet could not run
/// them, and they would turn up among the pods of a dead node.
pub(crate) async fn scale_to_zero(cluster: &Cluster, view: &View) -> Result<()> {
    let has_pods = || view.pods().iter().any(|pod| pod.namespace().as_deref() == Some(NAMESPACE));
    until("the chart's pods are admitted", has_pods).await?;
    scale(cluster, 0).await?;
    until("the chart's pods are gone", || !has_pods()).await
}

pub(crate) async fn token_of(
    cluster: &Cluster,
    namespace: &str,
    account: &str,
    bound_to: Option<Value>,
) -> Result<String> {
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {"expirationSeconds": 7 * 24 * 3600, "boundObjectRef": bound_to},
    });
    let granted: TokenRequest = Api::<ServiceAccount>::namespaced(cluster.client(), namespace)
        .create_subresource("token", account, &PostParams::default(), &request)
        .await
        .context("cannot get a token for the chart's service account")?;
    serde_json::to_value(granted)?["status"]["token"]
        .as_str()
        .map(str::to_owned)
        .context("no token was granted")
}
