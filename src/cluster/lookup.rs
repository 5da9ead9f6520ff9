//! Looks for a stateful pod's replacement, with one request.

use std::time::Duration;

use kube::api::ListParams;
use kube::core::{ObjectList, Request};

use super::wire::Workload;
use crate::client::{ApiError, Cluster, Decoded, FromApiObject};
use crate::model::{Demand, LookupResult, PossibleReplacement, Query};

const DEADLINE: Duration = Duration::from_secs(5);

impl Cluster {
    pub async fn look_up(&self, namespace: &str, query: &Query) -> Result<LookupResult, ApiError> {
        let which = match query {
            // A list by name costs the API server as little as a get, and needs no further permission.
            Query::PodNamed(name) => ListParams::default().fields(&format!("metadata.name={name}")),
            Query::PodsLabelled(selector) => ListParams::default().labels(selector).limit(Query::MAX_PODS),
            Query::Owner(owner) => {
                let plural = format!("{}s", owner.kind.to_lowercase());
                let owners =
                    Request::new(format!("/apis/{}/namespaces/{namespace}/{plural}", owner.api_version));
                let found = self.get::<Workload>(&owners, &owner.name, DEADLINE).await?;
                return Ok(LookupResult::Owner(found.map_or(Demand::NONE, |reply| reply.body.demand(owner))));
            }
        };
        let request = PossibleReplacement::request(Some(namespace)).list(&which);
        let pods: ObjectList<Decoded<PossibleReplacement>> = self.exchange(request, DEADLINE).await?.body;
        Ok(LookupResult::Pods(pods.items.into_iter().map(|pod| pod.model).collect()))
    }
}
