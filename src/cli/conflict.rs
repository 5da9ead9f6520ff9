//! Writes to a Node whose kubelet and controllers write to it too, as they do just after it has returned.

use anyhow::bail;

use crate::client::{ApiError, Cluster};
use crate::model::Node;

const MAX_ATTEMPTS: usize = 10;

/// Reads the Node and passes it to `write`, and does both again if another writer came between them.
pub async fn retry_on_conflict(
    cluster: &Cluster,
    name: &str,
    mut write: impl AsyncFnMut(&Node) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    for _ in 0..MAX_ATTEMPTS {
        match write(&cluster.node(name).await?).await {
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
            result => return result,
        }
    }
    bail!("another writer keeps changing it")
}
