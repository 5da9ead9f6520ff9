//! A live copy of the cluster, shared by the stand-ins and the assertions.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::reflector::{ObjectRef, Store, store::Writer};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::objects::{AttachmentExt, NodeExt, PodExt};
use crate::replacements::Replacements;
use crate::reports::{Report, policy_resource, record_resource};

const RETRY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct View {
    nodes: Store<Node>,
    pods: Store<Pod>,
    claims: Store<PersistentVolumeClaim>,
    volumes: Store<PersistentVolume>,
    attachments: Store<VolumeAttachment>,
    policies: Store<DynamicObject>,
    records: Store<DynamicObject>,
    replacements: Replacements,
    changes: watch::Receiver<()>,
    _watches: Arc<JoinSet<()>>,
}

impl View {
    pub fn watch(client: Client) -> Self {
        let (changed, changes) = watch::channel(());
        let mut watches = Watches { client, changed, tasks: JoinSet::new() };
        let nodes = watches.built_in(|_| {});
        let replacements = Replacements::new(nodes.clone());
        let observer = replacements.clone();
        Self {
            nodes,
            pods: watches.built_in(move |event| observer.observe(event)),
            claims: watches.built_in(|_| {}),
            volumes: watches.built_in(|_| {}),
            attachments: watches.built_in(|_| {}),
            policies: watches.custom(policy_resource()),
            records: watches.custom(record_resource()),
            replacements,
            changes,
            _watches: Arc::new(watches.tasks),
        }
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        sorted(self.nodes.state())
    }

    pub fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes.get(&ObjectRef::new(name))
    }

    pub fn is_ready(&self, node: &str) -> bool {
        self.node(node).is_some_and(|node| node.is_ready())
    }

    /// A node's out-of-service taints, as `value:effect`.
    pub fn out_of_service(&self, node: &str) -> Vec<String> {
        self.node(node).map(|node| node.out_of_service()).unwrap_or_default()
    }

    pub fn pods(&self) -> Vec<Arc<Pod>> {
        sorted(self.pods.state())
    }

    /// A pod of the default namespace.
    pub fn pod(&self, name: &str) -> Option<Arc<Pod>> {
        self.pods.get(&ObjectRef::new(name).within("default"))
    }

    /// The chart's pods with this `app.kubernetes.io/name`.
    pub(crate) fn pods_named(&self, name: &str) -> Vec<Arc<Pod>> {
        let mut pods = self.pods();
        pods.retain(|pod| pod.labels().get("app.kubernetes.io/name").is_some_and(|it| it == name));
        pods
    }

    pub fn agent_pods(&self) -> Vec<Arc<Pod>> {
        self.pods_named(crate::chart::AGENT)
    }

    pub fn pods_on(&self, node: &str) -> Vec<Arc<Pod>> {
        self.pods.state_filter(|pod| pod.node() == Some(node))
    }

    pub fn pods_of(&self, app: &str) -> Vec<Arc<Pod>> {
        sorted(self.pods.state_filter(|pod| pod.labels().get("app").is_some_and(|label| label == app)))
    }

    /// Whether a PersistentVolumeClaim in the default namespace is Bound.
    pub(crate) fn is_bound(&self, claim: &str) -> bool {
        let claim = self.claims.get(&ObjectRef::new(claim).within("default"));
        claim
            .is_some_and(|claim| claim.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Bound")))
    }

    /// The volumes that a pod claims, or `None` while one of its claims is not bound.
    pub fn volumes_of(&self, pod: &Pod) -> Option<Vec<Arc<PersistentVolume>>> {
        let namespace = pod.namespace()?;
        let mounts = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        mounts
            .filter_map(|mount| mount.persistent_volume_claim.as_ref())
            .map(|source| {
                let claim = self.claims.get(&ObjectRef::new(&source.claim_name).within(&namespace))?;
                self.volumes.get(&ObjectRef::new(claim.spec.as_ref()?.volume_name.as_ref()?))
            })
            .collect()
    }

    pub fn attachments(&self) -> Vec<Arc<VolumeAttachment>> {
        self.attachments.state()
    }

    pub(crate) fn attachment_named(&self, name: &str) -> Option<Arc<VolumeAttachment>> {
        self.attachments.get(&ObjectRef::new(name))
    }

    pub fn attachment(&self, disk: &str, node: &str) -> Option<Arc<VolumeAttachment>> {
        self.attachments.find(|attachment| attachment.disk() == disk && attachment.spec.node_name == node)
    }

    pub fn policies(&self) -> Vec<Report> {
        reports(&self.policies)
    }

    /// Returns an empty report if there is no such policy.
    pub fn policy(&self, name: &str) -> Report {
        self.policies().into_iter().find(|policy| policy.name == name).unwrap_or_default()
    }

    /// Returns the records, oldest first.
    pub fn records(&self) -> Vec<Report> {
        reports(&self.records)
    }

    /// A node's newest record.
    pub fn record(&self, node: &str) -> Option<Report> {
        self.records().into_iter().rfind(|record| record.spec["nodeName"] == node)
    }

    pub fn killed_replacements(&self) -> Vec<String> {
        self.replacements.killed()
    }

    pub(crate) fn forget_replacements(&self) {
        self.replacements.start_over(&self.pods());
    }

    /// The moment at which a condition comes true. It is checked after every change, not by polling.
    pub async fn when(&self, mut condition: impl FnMut() -> bool) -> Timestamp {
        let mut changes = self.changes.clone();
        while !condition() {
            // This cannot fail, because the watches that send live as long as the view.
            let _ = changes.changed().await;
        }
        Timestamp::now()
    }

    /// Returns when a stand-in should reconcile again: after a change, or when it is time to retry
    /// a failed write.
    pub(crate) async fn next_round(&mut self) {
        let _ = timeout(RETRY, self.changes.changed()).await;
        // Wait briefly, so that a burst of changes causes only one reconcile.
        sleep(Duration::from_millis(25)).await;
        self.changes.mark_unchanged();
    }
}

struct Watches {
    client: Client,
    changed: watch::Sender<()>,
    tasks: JoinSet<()>,
}

impl Watches {
    fn built_in<K>(&mut self, observe: impl Fn(&Event<K>) + Send + 'static) -> Store<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        self.start(Api::all(self.client.clone()), Writer::default(), observe)
    }

    fn custom(&mut self, resource: ApiResource) -> Store<DynamicObject> {
        self.start(Api::all_with(self.client.clone(), &resource), Writer::new(resource), |_| {})
    }

    fn start<K>(
        &mut self,
        api: Api<K>,
        mut writer: Writer<K>,
        observe: impl Fn(&Event<K>) + Send + 'static,
    ) -> Store<K>
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
        K::DynamicType: Clone + Eq + Hash + Send + Sync,
    {
        let store = writer.as_reader();
        let changed = self.changed.clone();
        self.tasks.spawn(async move {
            let mut events = watcher(api, watcher::Config::default()).boxed();
            while let Some(event) = events.next().await {
                // Errors are expected while a CRD is not installed.
                let Ok(event) = event else {
                    sleep(RETRY).await;
                    continue;
                };
                observe(&event);
                writer.apply_watcher_event(&event);
                changed.send_replace(());
            }
        });
        store
    }
}

fn sorted<K: Resource>(mut objects: Vec<Arc<K>>) -> Vec<Arc<K>> {
    objects.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
    objects
}

fn reports(store: &Store<DynamicObject>) -> Vec<Report> {
    let mut objects = store.state();
    objects.sort_by_key(|object| object.creation_timestamp());
    objects.iter().map(|object| Report::from(&**object)).collect()
}
