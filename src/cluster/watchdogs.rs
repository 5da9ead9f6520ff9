//! The operator's requests for NodeWatchdogs.

use std::time::Duration;

use kube::api::Patch;
use serde_json::json;

use super::act::failed;
use crate::client::{ApiError, Cluster, Decoded, patch_params, post_params, watchdog_manifest, watchdogs};
use crate::model::Watchdog;
use crate::plan::{Outcome, SpecWrite, Target};

const READ_DEADLINE: Duration = Duration::from_secs(5);

impl Cluster {
    pub async fn watchdog(&self, node: &str) -> Result<Option<Box<Watchdog>>, ApiError> {
        let reply = self.get::<Decoded<Box<Watchdog>>>(&watchdogs(), node, READ_DEADLINE).await?;
        Ok(reply.map(|reply| reply.body.model))
    }

    /// A new object belongs to its Node, so that Kubernetes deletes the two together.
    pub async fn write_watchdog_spec(
        &self,
        node: &Target,
        SpecWrite { spec, version }: &SpecWrite,
    ) -> Outcome {
        let request = match version {
            Some(version) => {
                let patch = json!({"metadata": {"resourceVersion": version.0.to_string()}, "spec": spec});
                watchdogs().patch(&node.name, &patch_params(), &Patch::Merge(patch))
            }
            None => {
                let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid});
                let metadata = json!({"name": node.name, "ownerReferences": [owner]});
                watchdogs().create(&post_params(), watchdog_manifest(metadata, "spec", json!(spec)))
            }
        };
        self.call::<Decoded<Box<Watchdog>>>(request).await.map_or_else(failed, |it| Outcome::Stored(it.model))
    }

    /// The order names a boot, which is its precondition.
    pub async fn order_reset(&self, node: &str, boot_id: &str) -> Result<(), ApiError> {
        let patch = Patch::Merge(json!({"spec": {"resetBootID": boot_id}}));
        self.call::<Decoded<Box<Watchdog>>>(watchdogs().patch(node, &patch_params(), &patch)).await.map(drop)
    }
}
