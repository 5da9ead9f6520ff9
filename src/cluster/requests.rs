//! The requests of `fence` and `drill`.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Resource;
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, Preconditions};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::act::without_request;
use crate::api::keys;
use crate::client::{ApiError, Cluster, FromApiObject, patch_params, qualified};
use crate::cluster::pages::text;
use crate::model::{Budget, FenceRequest, Node, Pod};

impl Cluster {
    /// Stores the request, with the cordon that it owns. It fails if the Node has changed since it was read.
    pub async fn request_fence(&self, node: &Node, request: &FenceRequest) -> Result<(), ApiError> {
        let (annotation, seal) = request.sealed();
        let mut patch = json!({"metadata": {"annotations": {keys::FENCE: annotation}, "labels": {keys::FENCE_SEAL: seal}}});
        if request.uncordon {
            patch["spec"]["unschedulable"] = true.into();
        }
        self.patch_unchanged(node, patch).await
    }

    pub async fn withdraw_request(&self, node: &Node, request: &FenceRequest) -> Result<(), ApiError> {
        self.patch_unchanged(node, without_request(request.end(), json!({}))).await
    }

    pub(super) async fn patch_unchanged(&self, node: &Node, mut patch: Value) -> Result<(), ApiError> {
        patch["metadata"]["resourceVersion"] = node.version.0.to_string().into();
        let request = Node::request(None).patch(&node.name, &patch_params(), &Patch::Merge(patch));
        self.call::<IgnoredAny>(request).await.map(drop)
    }

    pub async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        self.list_where(None, ListParams::default().fields(&format!("spec.nodeName={node}"))).await
    }

    /// The API server answers 429 while a disruption budget forbids this.
    pub async fn evict(&self, pod: &Pod) -> Result<(), ApiError> {
        let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
        let only_this = Preconditions { uid: Some(pod.uid.to_string()), resource_version: None };
        let params = EvictParams {
            delete_options: Some(DeleteParams::default().preconditions(only_this)),
            ..EvictParams::default()
        };
        match self.call::<IgnoredAny>(Pod::request(Some(namespace)).evict(name, &params)).await {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn disruption_budgets(&self) -> Result<Vec<Budget>, ApiError> {
        self.pick(&PodDisruptionBudget::url_path(&(), None), ListParams::default(), |budget| {
            Some(Budget {
                name: qualified(text(&budget["metadata"]["namespace"]), text(&budget["metadata"]["name"])),
                // A budget with no selector covers no pod.
                selector: Deserialize::deserialize(&budget["spec"]["selector"]).ok()?,
                disruptions_allowed: usize::deserialize(&budget["status"]["disruptionsAllowed"]).unwrap_or(0),
            })
        })
        .await
    }
}
