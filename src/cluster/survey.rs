//! The requests that only `preflight` makes. `preflight` goes on without whatever it may not read.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::pages::{has_any, items, text};
use super::wire::resolver::DnsSettings;
use crate::api::{Time, keys};
use crate::client::{ApiError, Cluster, FromApiObject, patch_params, qualified};
use crate::model::{Effect, Name, Node, Resource, Resources, Survey, Taint, Unread, Watchdog, Webhook};

const DRY_RUNS_AT_ONCE: usize = 8;

impl Cluster {
    /// Surveys all but the refusals of our taint, which only the operator's own account can find.
    pub async fn survey(&self) -> Survey {
        let watchdogs = match self.list::<Box<Watchdog>>().await {
            // The CRD is installed only with the agents.
            Err(error) if error.is_not_served() => Some(Vec::new()),
            listed => listed.ok(),
        };
        let mut survey = Survey {
            webhooks: self.webhooks().await.ok(),
            watchdogs: watchdogs.map(|all| all.into_iter().map(|it| (it.node.clone(), *it)).collect()),
            ..Survey::default()
        };
        let lists = [
            (self.pod_templates(&mut survey).await, "PodTemplates", "every fence Job uses the cluster's DNS"),
            (
                self.volume_limits(&mut survey).await,
                "CSINodes",
                "every node can attach any number of volumes",
            ),
            (self.parallel_sets(&mut survey).await, "StatefulSets", "each one starts its pods in order"),
        ];
        for (listed, kind, assumption) in lists {
            survey.unread.extend(listed.err().map(|error| Unread {
                kind,
                assumption,
                error: error.to_string(),
            }));
        }
        survey
    }

    /// The user name of the service account in the operator's Deployment, if there is one.
    pub async fn operator_account(&self) -> Result<Option<String>, ApiError> {
        let ours = ListParams::default().labels(&format!("{}={}", keys::APP_NAME, keys::OPERATOR_APP));
        let accounts = self.pick("/apis/apps/v1/deployments", ours, |deployment| {
            let namespace = text(&deployment["metadata"]["namespace"]);
            let name = deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str();
            Some(format!("system:serviceaccount:{namespace}:{}", name.unwrap_or("default")))
        });
        Ok(accounts.await?.pop())
    }

    /// Tries our taint on each node in a dry run, which admission sees and nothing stores. Returns the
    /// API server's answer for each node on which it refuses.
    pub async fn taint_refusals(&self, nodes: Vec<&Node>) -> Result<BTreeMap<Name, String>, ApiError> {
        let mut answers = stream::iter(nodes)
            .map(|node| async move { (node, self.try_taint(node).await) })
            .buffered(DRY_RUNS_AT_ONCE);
        let mut refusals = BTreeMap::new();
        while let Some((node, answer)) = answers.next().await {
            match answer {
                // The Node has been deleted or changed since it was listed.
                Ok(_) | Err(ApiError::Refused { code: 404 | 409, .. }) => {}
                Err(ApiError::Refused { message, retry_after: None, .. }) => {
                    refusals.insert(node.name.clone(), message);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(refusals)
    }

    async fn try_taint(&self, node: &Node) -> Result<IgnoredAny, ApiError> {
        let ours = Taint::out_of_service(Effect::NoSchedule, Time::in_seconds(Timestamp::now()));
        let taints = Vec::from_iter(node.taints.iter().filter(|it| !it.is_out_of_service()).chain([&ours]));
        let patch = json!({
            "metadata": {"annotations": {keys::RECOVERY: "dry-run"}, "labels": {keys::SEAL: "dry-run"}},
            "spec": {"taints": taints},
        });
        let dry_run = PatchParams { dry_run: true, ..patch_params() };
        self.call(Node::request(None).patch(&node.name, &dry_run, &Patch::Merge(patch))).await
    }

    async fn pod_templates(&self, survey: &mut Survey) -> Result<(), ApiError> {
        let resolvers = self.pick("/api/v1/podtemplates", ListParams::default(), |it| {
            let name = qualified(text(&it["metadata"]["namespace"]), text(&it["metadata"]["name"]));
            Some((name, DnsSettings::deserialize(&it["template"]["spec"]).unwrap_or_default().into()))
        });
        survey.pod_templates.extend(resolvers.await?);
        Ok(())
    }

    async fn volume_limits(&self, survey: &mut Survey) -> Result<(), ApiError> {
        let limits = self.pick("/apis/storage.k8s.io/v1/csinodes", ListParams::default(), |node| {
            let mut limits = Resources::default();
            for driver in items(&node["spec"]["drivers"]) {
                let count = driver["allocatable"]["count"].as_f64().unwrap_or(f64::INFINITY);
                limits.add(&Resource::Volumes(text(&driver["name"]).into()), count * Resources::ONE);
            }
            Some((text(&node["metadata"]["name"]).into(), limits))
        });
        survey.volume_limits.extend(limits.await?);
        Ok(())
    }

    async fn parallel_sets(&self, survey: &mut Survey) -> Result<(), ApiError> {
        let sets = self.pick("/apis/apps/v1/statefulsets", ListParams::default(), |set| {
            (set["spec"]["podManagementPolicy"] == "Parallel").then(|| text(&set["metadata"]["uid"]).into())
        });
        survey.parallel_sets.extend(sets.await?);
        Ok(())
    }

    /// Returns the admission webhooks that would block a recovery if their Service were down.
    async fn webhooks(&self) -> Result<Vec<Webhook>, ApiError> {
        let mut webhooks = Vec::new();
        for webhook in self.admission_webhooks(blocks_a_recovery).await? {
            let service = &webhook["clientConfig"]["service"];
            let by_service = format!("kubernetes.io/service-name={}", text(&service["name"]));
            let slices = "/apis/discovery.k8s.io/v1/endpointslices";
            let nodes = self.pick(slices, ListParams::default().labels(&by_service), |slice| {
                let is_ours = slice["metadata"]["namespace"] == service["namespace"];
                let ready =
                    items(&slice["endpoints"]).filter(|it| is_ours && it["conditions"]["ready"] != false);
                Vec::from_iter(ready.filter_map(|it| it["nodeName"].as_str()).map(Name::from))
            });
            webhooks.push(Webhook { name: text(&webhook["name"]).into(), served_from: nodes.await? });
        }
        Ok(webhooks)
    }
}

fn blocks_a_recovery(webhook: &Value) -> bool {
    let resources =
        ["*", "*/*", "pods", "pods/*", "pods/status", "pods/binding", "nodes", "volumeattachments"];
    let matches = |rule: &Value| {
        has_any(&rule["apiGroups"], &["", "*", "storage.k8s.io"]) && has_any(&rule["resources"], &resources)
    };
    webhook["clientConfig"]["service"].is_object()
        && webhook["failurePolicy"] != "Ignore"
        && items(&webhook["rules"]).any(matches)
}
