//! Requests within the operator's own namespace.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use kube::core::Request;
use serde::de::DeserializeOwned;

use super::calls::{ApiError, Cluster};
use crate::self_fencing::Key;

const READ_DEADLINE: Duration = Duration::from_secs(5);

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
        Ok(self.secret(Key::SECRET).await?.and_then(agent_key_in))
    }

    pub async fn get<T>(&self, name: &str) -> Result<Option<T>, ApiError>
    where
        T: Resource<DynamicType = ()> + DeserializeOwned,
    {
        Ok(self.cluster.get(&self.request::<T>(), name, READ_DEADLINE).await?.map(|reply| reply.body))
    }

    pub fn request<T: Resource<DynamicType = ()>>(&self) -> Request {
        Request::new(T::url_path(&(), Some(&self.namespace)))
    }
}

pub fn agent_key_in(secret: Secret) -> Option<Key> {
    Key::new(&secret.data?.get(Key::ENTRY)?.0)
}
