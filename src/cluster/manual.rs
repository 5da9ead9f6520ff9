//! One-off reads and writes for the CLI's commands.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::coordination::v1 as coordination;
use kube::Resource;
use kube::api::{ListParams, Patch, PostParams};
use kube::core::{DynamicObject, ObjectList, PartialObjectMeta, Request};
use serde::de::IgnoredAny;
use serde_json::json;

use super::election;
use super::publish::label_value;
use super::watch::NODE_LEASES;
use crate::api::{RecordSpec, RecordStatus, Time, is_domain, keys};
use crate::client::{ApiError, Cluster, Decoded, FromApiObject, WatchStream, patch_params};
use crate::model::{Change, Inventory, Lease, Name, Node, Policy, Version, WholeRecord};
use crate::plan::NodePatch;

const LIST_DEADLINE: Duration = Duration::from_secs(5);

/// The leader Lease's holder, and when it last renewed by its own clock.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Leader {
    pub identity: String,
    pub renewed_at: Time,
}

impl Cluster {
    pub async fn list<T: FromApiObject>(&self) -> Result<Vec<T>, ApiError> {
        self.list_where(None, ListParams::default()).await
    }

    pub async fn list_where<T: FromApiObject>(
        &self,
        namespace: Option<&str>,
        which: ListParams,
    ) -> Result<Vec<T>, ApiError> {
        let mut all = Vec::new();
        self.each(namespace, which, |item| all.push(item)).await?;
        Ok(all)
    }

    pub async fn policies(&self) -> Result<Vec<Policy>, ApiError> {
        let policies = self.list::<Box<Policy>>().await;
        let policies =
            policies.map_err(|error| if error.is_not_served() { ApiError::NoCrd } else { error })?;
        let mut policies = Vec::from_iter(policies.into_iter().map(|policy| *policy));
        policies.iter_mut().for_each(|policy| policy.forget_ended_pause(Timestamp::now()));
        Ok(policies)
    }

    pub async fn node(&self, name: &str) -> Result<Node, ApiError> {
        let nodes: Vec<Node> =
            self.list_where(None, ListParams::default().fields(&format!("metadata.name={name}"))).await?;
        nodes.into_iter().find(|node| *node.name == *name).ok_or_else(|| ApiError::NoNode(name.to_owned()))
    }

    /// The API server parses the selector, so it may be anything that `kubectl -l` accepts.
    pub async fn nodes_labelled(&self, selector: &str) -> Result<Vec<Node>, ApiError> {
        self.list_where(None, ListParams::default().labels(selector)).await
    }

    /// Every record that this release can read, with all its details.
    pub async fn records(&self) -> Result<Vec<(RecordSpec, RecordStatus)>, ApiError> {
        Ok(self.list::<WholeRecord>().await?.into_iter().filter_map(|record| record.content).collect())
    }

    /// The records of one node, the latest last.
    pub async fn records_of(&self, node: &str) -> Result<Vec<WholeRecord>, ApiError> {
        if !is_domain(node) {
            return Ok(Vec::new());
        }
        let which = ListParams::default().labels(&format!("{}={}", keys::NODE, label_value(node)));
        let mut records: Vec<WholeRecord> = self.list_where(None, which).await?;
        records.retain(|record| record.content.as_ref().is_some_and(|(spec, _)| spec.node_name == node));
        records.sort_by_key(|it| {
            it.content.as_ref().map(|(_, status)| (status.ended_at.is_none(), status.started_at))
        });
        Ok(records)
    }

    /// Only the names, which takes the API server far less than whole Nodes.
    pub async fn node_names(&self) -> Result<Vec<String>, ApiError> {
        let list: ObjectList<PartialObjectMeta<DynamicObject>> =
            self.call(Node::request(None).list_metadata(&ListParams::default().match_any())).await?;
        Ok(list.items.into_iter().filter_map(|node| node.metadata.name).collect())
    }

    /// Finds the operator's leader Lease in any namespace. Returns its holder, and for how long it
    /// has not been renewed by the API server's clock.
    pub async fn leadership(&self) -> Result<(Option<Leader>, Option<Duration>), ApiError> {
        let by_name = ListParams::default().fields(&format!("metadata.name={}", election::NAME));
        let reply = self
            .exchange::<ObjectList<coordination::Lease>>(Lease::request(None).list(&by_name), LIST_DEADLINE)
            .await?;
        let renewed = reply
            .body
            .iter()
            .filter_map(|lease| Some((Time(lease.spec.as_ref()?.renew_time.as_ref()?.0), lease)));
        let Some((renewed_at, lease)) = renewed.max_by_key(|(at, _)| *at) else { return Ok((None, None)) };
        let leader =
            election::holder(lease).map(|identity| Leader { identity: identity.to_owned(), renewed_at });
        Ok((leader, Some(Time(reply.server_time.unwrap_or_else(Timestamp::now)).since(renewed_at))))
    }

    /// The name under which the API server knows the caller.
    pub async fn user(&self) -> Result<Option<String>, ApiError> {
        let reviews = Request::new(SelfSubjectReview::url_path(&(), None));
        let request =
            reviews.create(&PostParams::default(), json!(SelfSubjectReview::default()).to_string().into());
        let review: SelfSubjectReview = self.call(request).await?;
        Ok(review.status.and_then(|status| status.user_info?.username))
    }

    /// Sets or removes annotations. Given a resourceVersion, it fails if the object has changed
    /// since it was read.
    pub async fn annotate<T: FromApiObject>(
        &self,
        name: &str,
        at: Option<Version>,
        annotations: &[(&str, Option<&str>)],
    ) -> Result<(), ApiError> {
        let mut metadata = json!({"annotations": BTreeMap::from_iter(annotations.iter().copied())});
        if let Some(version) = at {
            metadata["resourceVersion"] = version.0.to_string().into();
        }
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.call::<IgnoredAny>(T::request(None).patch(name, &patch_params(), &patch)).await.map(drop)
    }

    /// Removes our taints, annotations and label. It fails if the Node has changed since it was read.
    pub async fn wipe(&self, node: &Node) -> Result<(), ApiError> {
        self.patch_unchanged(node, serde_json::Value::from(&NodePatch::wiping(node))).await
    }

    pub async fn inventory(&self, policies: Vec<Policy>) -> Result<Inventory, ApiError> {
        let (nodes, leases, pods, volumes, attachments, namespaces) = tokio::try_join!(
            self.list(),
            self.list_where(Some(NODE_LEASES), ListParams::default()),
            self.list(),
            self.list(),
            self.list(),
            self.list(),
        )?;
        Ok(Inventory {
            policies,
            nodes,
            leases,
            pods,
            volumes,
            attachments,
            namespaces,
            ..Inventory::default()
        })
    }

    /// The nodes whose Leases have not run out, by the API server's clock.
    pub async fn nodes_with_fresh_leases(&self) -> Result<BTreeSet<Name>, ApiError> {
        let request = Lease::request(Some(NODE_LEASES)).list(&ListParams::default());
        let reply = self.exchange::<ObjectList<Decoded<Lease>>>(request, LIST_DEADLINE).await?;
        let now = Time(reply.server_time.unwrap_or_else(Timestamp::now));
        let is_fresh =
            |lease: &Lease| lease.renew_time.is_some_and(|renewed| now.since(renewed) < lease.duration);
        Ok(reply.body.into_iter().map(|it| it.model).filter(is_fresh).map(|lease| lease.node).collect())
    }

    /// Watches for one heartbeat interval, and returns the Leases that these nodes renewed in that time.
    pub async fn await_renewals(&self, nodes: &BTreeSet<Name>) -> Result<Vec<Lease>, ApiError> {
        let mut events = self.watch_leases();
        let own = first_list(&mut events).await?.into_iter().filter(|lease| nodes.contains(&lease.node));
        let mut waiting = BTreeMap::from_iter(own.map(|lease| (lease.node.clone(), lease)));
        let Some(duration) = waiting.values().map(|lease| lease.duration.min(Lease::USUAL_DURATION)).max()
        else {
            return Ok(Vec::new());
        };
        let deadline = tokio::time::Instant::now() + duration / 4 + Duration::from_secs(3);
        let mut renewals = Vec::new();
        while !waiting.is_empty()
            && let Ok(Some(change)) = tokio::time::timeout_at(deadline, events.next()).await
        {
            if let Change::Applied(lease) = change?
                && waiting.get(&lease.node).is_some_and(|known| known.renew_time != lease.renew_time)
            {
                waiting.remove(&lease.node);
                renewals.push(lease);
            }
        }
        Ok(renewals)
    }
}

async fn first_list<T>(events: &mut WatchStream<T>) -> Result<Vec<T>, ApiError> {
    match events.next().await.transpose()? {
        Some(Change::Listed(items)) => Ok(items),
        _ => Err(ApiError::Unreadable("a watch did not begin with a list".to_owned())),
    }
}
