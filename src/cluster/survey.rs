//! The requests that only `preflight` makes. It goes on without whatever it may not read.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::{
        MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhookConfiguration,
    },
    discovery::v1::EndpointSlice,
};
use kube::{
    api::{ListParams, Patch, PatchParams},
    core::{DeserializeGuard, ObjectList, Request, error_boundary::InvalidObject},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::wire::resolver::PodTemplate;
use crate::{
    api::{Time, keys},
    client::{ApiError, Cluster, FromApiObject, patch_params, unreadable},
    model::{Effect, Name, Node, Resolver, Resource, Resources, Survey, Taint, Unread, Watchdog, Webhook},
};

const DRY_RUNS_AT_ONCE: usize = 8;
const PAGE_SIZE: u32 = 500;

impl Cluster {
    /// All but the refusals of our taint, which only the operator's own account can find.
    pub async fn survey(&self) -> Survey {
        let watchdogs = match self.list::<Box<Watchdog>>().await {
            // The CRD is installed only with the agents.
            Err(ApiError::Refused { code: 404, .. } | ApiError::NotAboutObject { code: 404, .. }) => {
                Some(Vec::new())
            }
            listed => listed.ok(),
        };
        let mut unread = Vec::new();
        let (templates, limits, sets) =
            (self.pod_templates().await, self.volume_limits().await, self.parallel_sets().await);
        Survey {
            webhooks: self.webhooks().await.ok(),
            pod_templates: or_guess(
                templates,
                "PodTemplates",
                "every fence Job uses the cluster's DNS",
                &mut unread,
            ),
            watchdogs: watchdogs.map(|all| all.into_iter().map(|it| (it.node.clone(), *it)).collect()),
            volume_limits: or_guess(
                limits,
                "CSINodes",
                "every node can attach any number of volumes",
                &mut unread,
            ),
            parallel_sets: or_guess(sets, "StatefulSets", "each one starts its pods in order", &mut unread),
            taint_refusals: BTreeMap::new(),
            unread,
        }
    }

    /// The user name of the service account in the operator's Deployment, if there is one.
    pub async fn operator_account(&self) -> Result<Option<String>, ApiError> {
        let ours = ListParams::default().labels(&format!("{}={}", keys::APP_NAME, keys::OPERATOR_APP));
        let mut account = None;
        self.for_each("/apis/apps/v1/deployments", ours, &mut |deployment| {
            let namespace = text(&deployment["metadata"]["namespace"]);
            let name = deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str();
            account = Some(format!("system:serviceaccount:{namespace}:{}", name.unwrap_or("default")));
        })
        .await?;
        Ok(account)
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

    async fn volume_limits(&self) -> Result<BTreeMap<Name, Resources>, ApiError> {
        let mut limits = BTreeMap::<Name, Resources>::new();
        self.for_each("/apis/storage.k8s.io/v1/csinodes", ListParams::default(), &mut |node| {
            for driver in node["spec"]["drivers"].as_array().into_iter().flatten() {
                let count = driver["allocatable"]["count"].as_f64().unwrap_or(f64::INFINITY);
                let of_node = limits.entry(text(&node["metadata"]["name"]).into()).or_default();
                of_node.add(&Resource::Volumes(text(&driver["name"]).into()), count * Resources::ONE);
            }
        })
        .await?;
        Ok(limits)
    }

    async fn parallel_sets(&self) -> Result<BTreeSet<Name>, ApiError> {
        let mut sets = BTreeSet::new();
        self.for_each("/apis/apps/v1/statefulsets", ListParams::default(), &mut |set| {
            if set["spec"]["podManagementPolicy"] == "Parallel" {
                sets.insert(text(&set["metadata"]["uid"]).into());
            }
        })
        .await?;
        Ok(sets)
    }

    /// Visits a list page by page. It has no types, as each would add to the binary that the agent locks in memory.
    pub(super) async fn for_each(
        &self,
        path: &str,
        which: ListParams,
        visit: &mut (dyn FnMut(&Value) + Send),
    ) -> Result<(), ApiError> {
        let mut which = which.limit(PAGE_SIZE);
        loop {
            let page: Value = self.call(Request::new(path).list(&which)).await?;
            page["items"].as_array().into_iter().flatten().for_each(&mut *visit);
            match text(&page["metadata"]["continue"]) {
                "" => return Ok(()),
                token => which = which.continue_token(token),
            }
        }
    }

    /// Returns the admission webhooks that would block a recovery if their Service were down.
    async fn webhooks(&self) -> Result<Vec<Webhook>, ApiError> {
        let all = ListParams::default();
        let validating = self.list_typed::<ValidatingWebhookConfiguration>(&all).await?;
        let validating = validating.into_iter().filter_map(|it| it.webhooks).flatten();
        let mutating = self.list_typed::<MutatingWebhookConfiguration>(&all).await?;
        let mutating = mutating.into_iter().filter_map(|it| it.webhooks).flatten();
        let both = (validating.map(|it| (it.name, it.client_config, it.failure_policy, it.rules)))
            .chain(mutating.map(|it| (it.name, it.client_config, it.failure_policy, it.rules)));
        let mut webhooks = Vec::new();
        for (name, client, failure_policy, rules) in both {
            if let Some(service) = client.service
                && failure_policy.as_deref() != Some("Ignore")
                && rules.iter().flatten().any(matches_recovery_requests)
            {
                let served_from = self.nodes_serving(&service.namespace, &service.name).await?;
                webhooks.push(Webhook { name: name.into(), served_from });
            }
        }
        Ok(webhooks)
    }

    /// How the pods of each PodTemplate look up host names, by its `namespace/name`.
    async fn pod_templates(&self) -> Result<BTreeMap<Name, Resolver>, ApiError> {
        let request = Request::new("/api/v1/podtemplates").list(&ListParams::default());
        let list: ObjectList<PodTemplate> = self.call(request).await?;
        let resolvers = list.into_iter().map(|PodTemplate { metadata, template }| {
            (format!("{}/{}", metadata.namespace, metadata.name).into(), template.spec.into())
        });
        Ok(resolvers.collect())
    }

    async fn nodes_serving(&self, namespace: &str, service: &str) -> Result<Vec<Name>, ApiError> {
        let by_service = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
        let mut slices = self.list_typed::<EndpointSlice>(&by_service).await?;
        slices.retain(|slice| slice.metadata.namespace.as_deref() == Some(namespace));
        let endpoints = slices.into_iter().flat_map(|slice| slice.endpoints);
        let ready = endpoints.filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
        let nodes: BTreeSet<_> = ready.filter_map(|endpoint| endpoint.node_name).collect();
        Ok(nodes.into_iter().map(Name::from).collect())
    }

    /// Lists whole objects from all namespaces in one request, so it is only for short lists.
    async fn list_typed<K>(&self, params: &ListParams) -> Result<Vec<K>, ApiError>
    where
        K: kube::Resource<DynamicType = ()> + Clone + DeserializeOwned,
    {
        let list: ObjectList<DeserializeGuard<K>> =
            self.call(Request::new(K::url_path(&(), None)).list(params)).await?;
        let explain = |it: InvalidObject| {
            let [namespace, name] = [it.metadata.namespace, it.metadata.name].map(Option::unwrap_or_default);
            ApiError::Unreadable(unreadable(&K::plural(&()), &namespace, &name, it.error))
        };
        list.into_iter().map(|item| item.0.map_err(explain)).collect()
    }
}

fn or_guess<T: Default>(
    listed: Result<T, ApiError>,
    kind: &'static str,
    assumption: &'static str,
    unread: &mut Vec<Unread>,
) -> T {
    listed.unwrap_or_else(|error| {
        unread.push(Unread { kind, assumption, error: error.to_string() });
        T::default()
    })
}

fn matches_recovery_requests(rule: &RuleWithOperations) -> bool {
    let resources =
        ["*", "*/*", "pods", "pods/*", "pods/status", "pods/binding", "nodes", "volumeattachments"];
    rule.api_groups.iter().flatten().any(|group| matches!(&**group, "" | "*" | "storage.k8s.io"))
        && rule.resources.iter().flatten().any(|resource| resources.contains(&&**resource))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
