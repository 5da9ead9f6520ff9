//! The agent's requests to the API server.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use kube::Api;
use kube::api::ListParams;
use kube::core::{ObjectList, Request};
use kube::runtime::watcher;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::api::GROUP;
use crate::client::{
    ApiError, BuiltRequest, Cluster, Decoded, WatchStream, post_params, start_watch, watchdog_manifest,
    watchdogs,
};
use crate::model::Watchdog;
use crate::self_fencing::agent::{StatusWrite, StopCause, Written};

const READ_DEADLINE: Duration = Duration::from_secs(2);

/// Where the API server is.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiServer {
    /// Where the agent connects to, which is usually the Service `kubernetes`.
    pub dialled: Vec<SocketAddr>,
    /// That Service's endpoints, which is where the packets go.
    pub endpoints: Vec<SocketAddr>,
}

impl Cluster {
    pub fn watch_watchdog(&self, node: &str) -> WatchStream<Box<Watchdog>> {
        let by_name = watcher::Config::default().fields(&format!("metadata.name={node}"));
        start_watch(Api::all(self.client.clone()), by_name)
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

    /// `server` is the URL that this client calls.
    pub async fn find_api_server(&self, server: Option<&http::Uri>) -> anyhow::Result<ApiServer> {
        let slices = Request::new("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices");
        // An API server that is told not to publish its address leaves no slice.
        let slice = self
            .get::<Value>(&slices, "kubernetes", READ_DEADLINE)
            .await?
            .map(|it| it.body)
            .unwrap_or_default();
        let port = slice["ports"][0]["port"].as_u64().and_then(|port| port.try_into().ok());
        let endpoints = slice["endpoints"].as_array().into_iter().flatten();
        let endpoints = endpoints
            .filter_map(|it| Some(SocketAddr::new(it["addresses"][0].as_str()?.parse().ok()?, port?)));

        let mut dialled = Vec::new();
        if let Some(server) = server {
            let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
            let found = tokio::net::lookup_host((host, server.port_u16().unwrap_or(443))).await;
            dialled.extend(found.with_context(|| format!("cannot resolve {host}"))?);
            dialled.sort_unstable();
        }
        Ok(ApiServer { dialled, endpoints: endpoints.collect() })
    }

    /// The NodeWatchdog whose status is about this boot.
    pub async fn watchdog_of_boot(&self, boot_id: &str) -> Result<Option<Box<Watchdog>>, ApiError> {
        let all =
            self.call::<ObjectList<Decoded<Box<Watchdog>>>>(watchdogs().list(&ListParams::default())).await?;
        Ok(all.into_iter().map(|it| it.model).find(|it| it.status.boot_id.as_deref() == Some(boot_id)))
    }

    /// A kubelet that shuts its node down stops the pods, and deletes none.
    pub async fn why_pod_stops(&self, namespace: &str, name: &str) -> Result<StopCause, ApiError> {
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let pod = self.get::<Value>(&pods, name, READ_DEADLINE).await?;
        let is_to_stay = pod.is_some_and(|pod| pod.body["metadata"]["deletionTimestamp"].is_null());
        Ok(if is_to_stay { StopCause::Shutdown } else { StopCause::PodDeleted })
    }
}

fn status_update(object: &Watchdog) -> BuiltRequest {
    let metadata =
        json!({"name": object.node, "uid": object.uid, "resourceVersion": object.version.0.to_string()});
    let body = watchdog_manifest(metadata, "status", json!(object.status));
    watchdogs().replace_subresource("status", &object.node, &post_params(), body)
}
