//! The requests of `init`. Most pods are dropped with their page, so that memory stays small.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ListParams;
use kube::core::Request;
use serde_json::Value;

use super::pages::{items, text};
use crate::client::{ApiError, Cluster};
use crate::model::{Attacher, Facts, Name, Pod, ScheduledPod};
use crate::plan::{Treatment, is_stateful};

/// A driver that runs an attacher on each node may give each of those pods an owner of its own.
const MAX_ATTACHERS: usize = 20;

impl Cluster {
    pub async fn facts(&self) -> Result<Facts, ApiError> {
        let (mut pods, mut attacher_pods) = (Vec::new(), BTreeMap::new());
        let take = |pod: Pod| {
            if pod.rank.attaches_volumes {
                attacher_pods.insert(pod.owner.as_ref().map(|it| it.uid.clone()), pod.name.clone());
            }
            let has_state = is_stateful(&pod, Treatment::Delete) || !pod.written_inline_volumes.is_empty();
            if !pod.finished
                && (has_state
                    || pod.owner.is_some() && !pod.is_interchangeable() && !pod.is_owned_by("DaemonSet"))
            {
                pods.push(pod);
            }
        };
        let classes = "/apis/storage.k8s.io/v1/storageclasses";
        let ((), machines, volumes, attachments, provisioners, api_groups) = tokio::try_join!(
            self.each(None, ListParams::default(), take),
            self.list(),
            self.list(),
            self.list(),
            self.pick(classes, ListParams::default(), |class| [Name::from(text(&class["provisioner"]))]),
            self.api_groups(),
        )?;
        let mut attachers = Vec::new();
        for pod in attacher_pods.into_values().take(MAX_ATTACHERS) {
            attachers.extend(self.attacher_in(&pod).await?.map(|attacher| (pod, attacher)));
        }
        let provisioners = provisioners.into_iter().collect();
        Ok(Facts { machines, pods, volumes, attachments, provisioners, api_groups, attachers })
    }

    async fn api_groups(&self) -> Result<BTreeSet<Name>, ApiError> {
        let list: Value = self.call(Request::new("/apis").list(&ListParams::default())).await?;
        Ok(items(&list["groups"]).map(|group| text(&group["name"]).into()).collect())
    }

    async fn attacher_in(&self, pod: &str) -> Result<Option<Attacher>, ApiError> {
        let (namespace, name) = pod.split_once('/').unwrap_or_default();
        let which = ListParams::default().fields(&format!("metadata.name={name}"));
        let mut found: Vec<ScheduledPod> = self.list_where(Some(namespace), which).await?;
        Ok(found.pop().and_then(|pod| Some(*pod.attacher?)))
    }
}
