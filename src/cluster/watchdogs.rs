//! Requests for NodeWatchdogs: the operator's for the spec, and the agent's for the status.

use std::time::Duration;

use kube::{Api, api::Patch, core::Request, runtime::watcher};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    ApiError, Cluster,
    act::{failed, patch_params, post_params},
    client::BuiltRequest,
    watch::{self, WatchStream},
    wire::{Decoded, FromApiObject},
};
use crate::{
    api::{API_VERSION, GROUP, WATCHDOG_KIND},
    model::Watchdog,
    plan::{Outcome, SpecWrite, Target},
    watchdog::agent::{StatusWrite, StopCause, Written},
};

const READ_DEADLINE: Duration = Duration::from_secs(5);
const POD_DEADLINE: Duration = Duration::from_secs(2);

impl Cluster {
    pub async fn watchdog(&self, node: &str) -> Result<Option<Box<Watchdog>>, ApiError> {
        let reply = self.get::<Decoded<Box<Watchdog>>>(&watchdogs(), node, READ_DEADLINE).await?;
        Ok(reply.map(|reply| reply.body.model))
    }

    pub fn watch_watchdog(&self, node: &str) -> WatchStream<Box<Watchdog>> {
        let by_name = watcher::Config::default().fields(&format!("metadata.name={node}"));
        watch::start(Api::all(self.client.clone()), by_name)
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
                watchdogs().create(&post_params(), manifest(metadata, "spec", json!(spec)))
            }
        };
        self.call::<Decoded<Box<Watchdog>>>(request).await.map_or_else(failed, |it| Outcome::Stored(it.model))
    }

    /// The order names a boot, which is its precondition.
    pub async fn order_reset(&self, node: &str, boot_id: &str) -> Result<(), ApiError> {
        let patch = Patch::Merge(json!({"spec": {"resetBootID": boot_id}}));
        self.call::<Decoded<Box<Watchdog>>>(watchdogs().patch(node, &patch_params(), &patch)).await.map(drop)
    }

    /// Also returns the error behind a write that was refused or got no answer.
    pub async fn write_watchdog_status(&self, write: &StatusWrite) -> (Written, Option<ApiError>) {
        let StatusWrite { object, deadline } = write;
        let stored = self.exchange::<Decoded<Box<Watchdog>>>(status_update(object), *deadline).await;
        let written = match stored {
            Ok(reply) => Ok(Written::Stored(reply.body.model)),
            Err(error) if error.code() == Some(404) => Ok(Written::Gone),
            Err(error) if error.is_conflict() => {
                let latest = self.get::<Decoded<Box<Watchdog>>>(&watchdogs(), &object.node, *deadline).await;
                latest.map(|it| it.map_or(Written::Gone, |reply| Written::Conflict(reply.body.model)))
            }
            // This is the answer once the CRD has been deleted, but also that of a proxy that has no route.
            Err(error @ ApiError::NotAboutObject { code: 404, .. }) => {
                let crds = Request::new("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
                match self.get::<IgnoredAny>(&crds, &format!("nodewatchdogs.{GROUP}"), *deadline).await {
                    Ok(None) => Ok(Written::Gone),
                    _ => Err(error),
                }
            }
            Err(error) => Err(error),
        };
        match written {
            Ok(written) => (written, None),
            Err(error) => (Written::Unknown, Some(error)),
        }
    }

    /// A kubelet that shuts its node down stops the pods, and deletes none.
    pub async fn why_pod_stops(&self, namespace: &str, name: &str) -> Result<StopCause, ApiError> {
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let pod = self.get::<Value>(&pods, name, POD_DEADLINE).await?;
        let is_to_stay = pod.is_some_and(|pod| pod.body["metadata"]["deletionTimestamp"].is_null());
        Ok(if is_to_stay { StopCause::Shutdown } else { StopCause::PodDeleted })
    }
}

fn watchdogs() -> Request {
    <Box<Watchdog>>::request(None)
}

fn status_update(object: &Watchdog) -> BuiltRequest {
    let metadata =
        json!({"name": object.node, "uid": object.uid, "resourceVersion": object.version.0.to_string()});
    let body = manifest(metadata, "status", json!(object.status));
    watchdogs().replace_subresource("status", &object.node, &post_params(), body)
}

fn manifest(metadata: Value, part: &str, content: Value) -> Vec<u8> {
    json!({"apiVersion": API_VERSION, "kind": WATCHDOG_KIND, "metadata": metadata, part: content})
        .to_string()
        .into()
}
