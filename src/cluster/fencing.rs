//! Requests for the Secrets, PodTemplates and Jobs that fence methods use.

use k8s_openapi::ByteString;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Patch, Preconditions};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::client::{ApiError, NamespacedClient, patch_params, post_params};
use crate::self_fencing::Key;

impl NamespacedClient {
    /// Stores these bytes as the key, if its Secret is there and has none. Returns whether it did.
    pub async fn fill_agent_key(&self, bytes: &[u8]) -> Result<bool, ApiError> {
        let is_empty =
            |secret: &Secret| secret.data.as_ref().is_none_or(|data| !data.contains_key(Key::ENTRY));
        let Some(secret) = self.secret(Key::SECRET).await?.filter(is_empty) else { return Ok(false) };
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": secret.metadata.resource_version},
            "data": {Key::ENTRY: ByteString(bytes.to_vec())},
        }));
        match self
            .cluster
            .call::<IgnoredAny>(self.request::<Secret>().patch(Key::SECRET, &patch_params(), &patch))
            .await
        {
            Err(error) if error.is_conflict() => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub async fn create_job(&self, job: &Job) -> Result<Job, ApiError> {
        let body = serde_json::to_vec(job).map_err(|error| ApiError::Unsendable(error.to_string()))?;
        self.cluster.call(self.request::<Job>().create(&post_params(), body)).await
    }

    /// Deletes the Job with this UID, and also its pod, which the API would orphan by default.
    pub async fn delete_job(&self, job: &Job) -> Result<(), ApiError> {
        let preconditions = Preconditions { uid: job.metadata.uid.clone(), resource_version: None };
        let params = DeleteParams::background().preconditions(preconditions);
        let name = job.metadata.name.as_deref().unwrap_or_default();
        match self.cluster.call::<IgnoredAny>(self.request::<Job>().delete(name, &params)).await {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }
}
