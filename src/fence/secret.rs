//! Credentials. A Secret is read again for all but the next few calls, so that rotating them needs no restart.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::FenceError;
use crate::client::{ApiError, NamespacedClient};

/// For how long after a read was asked for its answer serves other calls.
const SHARED_FOR: Duration = Duration::from_secs(3);

type Read = Arc<OnceCell<Result<Option<v1::Secret>, ApiError>>>;

/// Lets the calls for many nodes share one read of a Secret.
pub struct Secrets {
    client: NamespacedClient,
    reads: Mutex<BTreeMap<String, (Instant, Read)>>,
}

/// Not `Debug`, so that it cannot reach a log.
#[derive(Default)]
pub struct Secret {
    name: String,
    data: BTreeMap<String, ByteString>,
}

impl Secrets {
    pub fn new(client: NamespacedClient) -> Self {
        Self { client, reads: Mutex::default() }
    }

    pub async fn read(&self, name: String) -> Result<Secret, FenceError> {
        let found = self.find(&name).await;
        Secret::of(name, found)
    }

    pub async fn find(&self, name: &str) -> Result<Option<v1::Secret>, ApiError> {
        let read = {
            let (mut reads, now) =
                (self.reads.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
            reads.retain(|_, (asked_at, _)| now < *asked_at + SHARED_FOR);
            reads.entry(name.to_owned()).or_insert_with(|| (now, Read::default())).1.clone()
        };
        let found = read.get_or_init(|| self.client.secret(name)).await.clone();
        if found.is_err() {
            self.forget(name);
        }
        found
    }

    pub fn forget(&self, name: &str) {
        self.reads.lock().unwrap_or_else(PoisonError::into_inner).remove(name);
    }
}

impl Secret {
    pub async fn read(client: &NamespacedClient, name: String) -> Result<Self, FenceError> {
        let found = client.secret(&name).await;
        Self::of(name, found)
    }

    fn of(name: String, found: Result<Option<v1::Secret>, ApiError>) -> Result<Self, FenceError> {
        let secret = FenceError::unless_found(found, "Secret", &name)?;
        Ok(Self { name, data: secret.data.unwrap_or_default() })
    }

    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// An empty value counts as none.
    pub fn bytes(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(|value| value.0.as_slice()).filter(|value| !value.is_empty())
    }

    /// The value as text, without the line break that `echo` and editors leave at the end.
    pub fn line(&self, key: &'static str) -> Result<String, FenceError> {
        let missing = || FenceError::MissingKey { secret: self.name.clone(), key };
        let text = str::from_utf8(self.bytes(key).ok_or_else(missing)?).ok();
        text.map(|text| text.trim_end_matches(['\r', '\n']).to_owned())
            .filter(|line| !line.contains(char::is_control))
            .ok_or_else(|| self.unusable("has a credential that is not one line of text"))
    }

    pub fn unusable(&self, flaw: &'static str) -> FenceError {
        FenceError::Unusable { kind: "Secret", name: self.name.clone(), flaw }
    }
}

impl Hash for Secret {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.data.iter().for_each(|(key, value)| (key, &value.0).hash(hasher));
    }
}
