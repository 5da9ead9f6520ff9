//! Notices when the pod that replaced a stranded one is deleted in its turn.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;

use crate::objects::{NodeExt, PodExt};

/// A replacement is a pod that reuses the name of an earlier one. It counts as killed if it is
/// deleted while it waits for a node or has a Ready one that is not out of service, whoever deletes it.
#[derive(Clone)]
pub(crate) struct Replacements {
    nodes: Store<Node>,
    history: Arc<Mutex<History>>,
}

#[derive(Default)]
struct History {
    first_uid_by_name: HashMap<String, String>,
    /// Each pod is judged when its deletion is first seen, because its node may be Ready again
    /// before it is gone.
    killed_by_uid: BTreeMap<String, Option<String>>,
}

impl Replacements {
    pub fn new(nodes: Store<Node>) -> Self {
        Self { nodes, history: Arc::default() }
    }

    pub fn observe(&self, event: &Event<Pod>) {
        let (pod, deleted) = match event {
            Event::Apply(pod) | Event::InitApply(pod) => (pod, pod.is_terminating()),
            Event::Delete(pod) => (pod, true),
            Event::Init | Event::InitDone => return,
        };
        let name = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
        let uid = pod.uid().unwrap_or_default();
        let mut history = self.history.lock().unwrap();
        let is_replacement =
            *history.first_uid_by_name.entry(name.clone()).or_insert_with(|| uid.clone()) != uid;
        if is_replacement && deleted {
            history.killed_by_uid.entry(uid).or_insert_with(|| (!self.is_stranded(pod)).then_some(name));
        }
    }

    pub fn killed(&self) -> Vec<String> {
        self.history.lock().unwrap().killed_by_uid.values().flatten().cloned().collect()
    }

    /// Forgets the history, and treats these pods as the originals.
    pub fn start_over(&self, pods: &[Arc<Pod>]) {
        *self.history.lock().unwrap() = History::default();
        pods.iter().for_each(|pod| self.observe(&Event::Apply(Pod::clone(pod))));
    }

    fn is_stranded(&self, pod: &Pod) -> bool {
        pod.node().is_some_and(|name| {
            !self
                .nodes
                .get(&ObjectRef::new(name))
                .is_some_and(|node| node.is_ready() && node.out_of_service().is_empty())
        })
    }
}
