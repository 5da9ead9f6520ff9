//! Requests for the Secrets, PodTemplates and Jobs that fence methods use.

use std::time::Duration;

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PodTemplate, Secret},
};
use kube::{
    Resource,
    api::{DeleteParams, PostParams, Preconditions},
    core::Request,
};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{ApiError, Cluster, act::FIELD_MANAGER};

const READ_DEADLINE: Duration = Duration::from_secs(5);

/// A client that is confined to the operator's own namespace.
#[derive(Clone)]
pub struct NamespacedClient {
    cluster: Cluster,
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

    pub async fn pod_template(&self, name: &str) -> Result<Option<PodTemplate>, ApiError> {
        self.get(name).await
    }

    pub async fn job(&self, name: &str) -> Result<Option<Job>, ApiError> {
        self.get(name).await
    }

    pub async fn create_job(&self, job: &Job) -> Result<Job, ApiError> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false };
        let body = serde_json::to_vec(job).map_err(|error| ApiError::Unsendable(error.to_string()))?;
        self.cluster.call(self.request::<Job>().create(&params, body)).await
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
