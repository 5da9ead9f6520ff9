//! One-off reads and writes, for the commands that people type.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use kube::{
    api::{GetParams, ListParams, Patch},
    core::{ObjectList, Request},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    ApiError, Cluster, News,
    act::patch_params,
    election,
    wire::{View, Viewed, items},
};
use crate::{
    api::{NodeRecovery, Time},
    model::{Inventory, Lease, Name, Node, Policy, Record, Version, Webhook},
    plan::Change,
};

/// The leader Lease's holder, and when it last renewed by its own clock.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Leader {
    pub identity: String,
    pub renewed_at: Time,
}

impl Cluster {
    pub async fn list<T: View>(&self) -> Result<Vec<T>, ApiError> {
        first_list(&mut self.watch_all()).await
    }

    pub async fn policies(&self) -> Result<Vec<Policy>, ApiError> {
        let policies = self.list::<Box<Policy>>().await;
        let policies =
            policies.map_err(|error| if error.code() == Some(404) { ApiError::NoCrd } else { error })?;
        Ok(policies.into_iter().map(|policy| *policy).collect())
    }

    pub async fn node(&self, name: &str) -> Result<Node, ApiError> {
        let nodes = self.nodes(&ListParams::default().fields(&format!("metadata.name={name}"))).await?;
        nodes.into_iter().find(|node| *node.name == *name).ok_or_else(|| ApiError::NoNode(name.to_owned()))
    }

    /// The API server reads the selector, so all that kubectl's `-l` takes will do.
    pub async fn nodes_labelled(&self, selector: &str) -> Result<Vec<Node>, ApiError> {
        self.nodes(&ListParams::default().labels(selector)).await
    }

    async fn nodes(&self, which: &ListParams) -> Result<Vec<Node>, ApiError> {
        let list: ObjectList<Viewed<Node>> = self.call(Node::request(None).list(which)).await?;
        Ok(list.items.into_iter().map(|node| node.view).collect())
    }

    /// With the details that a list of ended records leaves out.
    pub async fn whole_record(&self, name: &str) -> Result<NodeRecovery, ApiError> {
        self.call(Record::request(None).get(name, &GetParams::default())).await
    }

    /// In whichever namespace the operator is.
    pub async fn leader(&self) -> Result<Option<Leader>, ApiError> {
        let by_name = ListParams::default().fields(&format!("metadata.name={}", election::NAME));
        let leases: Value =
            self.call(Request::new("/apis/coordination.k8s.io/v1/leases").list(&by_name)).await?;
        let holders = items(&leases["items"]).filter_map(|lease| {
            let identity = lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?;
            Some(Leader {
                identity: identity.to_owned(),
                renewed_at: Time(lease["spec"]["renewTime"].as_str()?.parse().ok()?),
            })
        });
        Ok(holders.max_by_key(|leader| leader.renewed_at))
    }

    /// With a version, only if the object has not changed since it was shown to the person.
    pub async fn annotate<T: View>(
        &self,
        name: &str,
        at: Option<Version>,
        key: &str,
        value: Option<&str>,
    ) -> Result<(), ApiError> {
        let mut metadata = json!({"annotations": {key: value}});
        if let Some(version) = at {
            metadata["resourceVersion"] = version.0.to_string().into();
        }
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.call::<IgnoredAny>(T::request(None).patch(name, &patch_params(), &patch)).await.map(drop)
    }

    pub async fn inventory(&self) -> Result<Inventory, ApiError> {
        let mut leases = self.watch_leases();
        let (policies, hosts, leases, residents, disks, attachments, namespaces) = tokio::try_join!(
            self.policies(),
            self.list(),
            first_list(&mut leases),
            self.list(),
            self.list(),
            self.list(),
            self.list(),
        )?;
        Ok(Inventory { policies, hosts, leases, residents, disks, attachments, namespaces, webhooks: None })
    }

    /// Listens for as long as a living kubelet takes to renew, and returns the renewals of these nodes.
    pub async fn await_renewals(&self, nodes: &BTreeSet<Name>) -> Result<Vec<Lease>, ApiError> {
        let mut news = self.watch_leases();
        let own = first_list(&mut news).await?.into_iter().filter(|lease| nodes.contains(&lease.node));
        let mut silent = BTreeMap::from_iter(own.map(|lease| (lease.node.clone(), lease)));
        let Some(duration) = silent.values().map(|lease| lease.duration.min(Lease::USUAL_DURATION)).max()
        else {
            return Ok(Vec::new());
        };
        let deadline = tokio::time::Instant::now() + duration / 4 + Duration::from_secs(3);
        let mut renewals = Vec::new();
        while !silent.is_empty()
            && let Ok(Some(change)) = tokio::time::timeout_at(deadline, news.next()).await
        {
            if let Change::Applied(lease) = change?
                && silent.get(&lease.node).is_some_and(|known| known.renew_time != lease.renew_time)
            {
                silent.remove(&lease.node);
                renewals.push(lease);
            }
        }
        Ok(renewals)
    }

    pub async fn webhooks(&self) -> Result<Vec<Webhook>, ApiError> {
        let mut webhooks = Vec::new();
        for kind in ["validating", "mutating"] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
            let configurations: Value = self.call(Request::new(path).list(&ListParams::default())).await?;
            let all =
                items(&configurations["items"]).flat_map(|configuration| items(&configuration["webhooks"]));
            for webhook in all.filter(|webhook| can_stall_a_recovery(webhook)) {
                let service = &webhook["clientConfig"]["service"];
                if let (Some(namespace), Some(service)) =
                    (service["namespace"].as_str(), service["name"].as_str())
                {
                    let name = webhook["name"].as_str().unwrap_or_default().into();
                    webhooks
                        .push(Webhook { name, served_from: self.nodes_serving(namespace, service).await? });
                }
            }
        }
        Ok(webhooks)
    }

    async fn nodes_serving(&self, namespace: &str, service: &str) -> Result<Vec<Name>, ApiError> {
        let request = Request::new("/apis/discovery.k8s.io/v1/endpointslices");
        let slices: Value = self
            .call(
                request.list(&ListParams::default().labels(&format!("kubernetes.io/service-name={service}"))),
            )
            .await?;
        let own = items(&slices["items"]).filter(|slice| slice["metadata"]["namespace"] == namespace);
        let ready =
            own.flat_map(|slice| items(&slice["endpoints"])).filter(|it| it["conditions"]["ready"] != false);
        let nodes: BTreeSet<_> = ready.filter_map(|endpoint| endpoint["nodeName"].as_str()).collect();
        Ok(nodes.into_iter().map(Name::from).collect())
    }
}

fn can_stall_a_recovery(webhook: &Value) -> bool {
    let mut resources = items(&webhook["rules"]).flat_map(|rule| {
        let groups = || items(&rule["apiGroups"]);
        let is_ours = groups().any(|group| group == "" || group == "*" || group == "storage.k8s.io");
        items(&rule["resources"]).filter(move |_| is_ours).filter_map(Value::as_str)
    });
    let on_the_way =
        ["*", "*/*", "pods", "pods/*", "pods/status", "pods/binding", "nodes", "volumeattachments"];
    webhook["failurePolicy"] != "Ignore" && resources.any(|resource| on_the_way.contains(&resource))
}

async fn first_list<T>(news: &mut BoxStream<'static, News<T>>) -> Result<Vec<T>, ApiError> {
    match news.next().await.transpose()? {
        Some(Change::Listed(items)) => Ok(items),
        _ => Err(ApiError::Unreadable("a watch did not begin with a list".to_owned())),
    }
}
