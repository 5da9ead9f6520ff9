//! Requests for the Secrets, PodTemplates and Jobs that fence methods use.

use std::time::Duration;

use k8s_openapi::{
    ByteString,
    api::{
        batch::v1::Job,
        core::v1::{PodTemplate, Secret},
    },
};
use kube::{
    Resource,
    api::{DeleteParams, Patch, Preconditions},
    core::Request,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::{
    ApiError, Cluster,
    act::{patch_params, post_params},
};
use crate::watchdog::Key;

const READ_DEADLINE: Duration = Duration::from_secs(5);

/// A client that is confined to the operator's own namespace.
#[derive(Clone)]
pub struct NamespacedClient {
    pub cluster: Cluster,
    namespace: String,
}

impl NamespacedClient {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        Self { cluster, namespace: namespace.to_owned() }
    }

    pub async fn secret(&self, name: &str) -> Result<Option<Secret>, ApiError> {
        self.get(name).await.map_err(|error| match error {
            // The parser's message could quote the Secret's data.
            ApiError::Unreadable(_) => ApiError::Unreadable("it is not a Secret".to_owned()),
            error => error,
        })
    }

    /// The key of the watchdog's messages. `None` until the chart has made its Secret and the operator has filled it.
    pub async fn agent_key(&self) -> Result<Option<Key>, ApiError> {
        Ok(self.secret(Key::SECRET).await?.and_then(|secret| Key::new(&secret.data?.get(Key::ENTRY)?.0)))
    }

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

    pub async fn pod_template(&self, name: &str) -> Result<Option<PodTemplate>, ApiError> {
        self.get(name).await
    }

    pub async fn job(&self, name: &str) -> Result<Option<Job>, ApiError> {
        self.get(name).await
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

    async fn get<T>(&self, name: &str) -> Result<Option<T>, ApiError>
    where
        T: Resource<DynamicType = ()> + DeserializeOwned,
    {
        Ok(self.cluster.get(&self.request::<T>(), name, READ_DEADLINE).await?.map(|reply| reply.body))
    }

    fn request<T: Resource<DynamicType = ()>>(&self) -> Request {
        Request::new(T::url_path(&(), Some(&self.namespace)))
    }
}
