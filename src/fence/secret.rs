//! Credentials. The Secret is read for each call, so that rotating them needs no restart.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use k8s_openapi::ByteString;

use super::FenceError;
use crate::client::NamespacedClient;

/// Not `Debug`, so that it cannot reach a log.
#[derive(Default)]
pub struct Secret {
    name: String,
    data: BTreeMap<String, ByteString>,
}

impl Secret {
    pub async fn read(client: &NamespacedClient, name: String) -> Result<Self, FenceError> {
        let secret = FenceError::unless_found(client.secret(&name).await, "Secret", &name)?;
        Ok(Self { name, data: secret.data.unwrap_or_default() })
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
