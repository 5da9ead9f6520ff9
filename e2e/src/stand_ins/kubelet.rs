//! A kubelet without containers. It reports what a real one would, and authenticates as its node.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::machine::{Health, State};
use super::{DRIVERS, Machine, statuses};
use crate::objects::{AttachmentExt, NodeExt, PodExt};
use crate::{Cluster, Timings, View};

const PODS_AT_ONCE: usize = 8;

pub(crate) struct Kubelet {
    machine: Machine,
    client: Client,
    view: View,
    timings: Timings,
    node: Node,
}

impl Kubelet {
    /// Creates the Node, and the CSINode that says it has the lab's storage driver.
    pub async fn register(
        machine: Machine,
        mut config: Config,
        view: View,
        timings: Timings,
    ) -> Result<Self> {
        let name = machine.name();
        config.auth_info.impersonate = Some(format!("system:node:{name}"));
        config.auth_info.impersonate_groups = Some(vec!["system:nodes".to_owned()]);
        let client = Client::try_from(config)?;
        let node: Node = Api::all(client.clone())
            .create(&PostParams::default(), &serde_json::from_value(statuses::registration(&machine))?)
            .await?;
        Cluster::new(client.clone())
            .apply(json!({
                "apiVersion": "storage.k8s.io/v1",
                "kind": "CSINode",
                "metadata": {"name": name},
                "spec": {"drivers": DRIVERS.map(|driver| json!({"name": driver, "nodeID": name}))},
            }))
            .await?;
        Ok(Self { machine, client, view, timings, node })
    }

    /// Runs while its machine is reachable. Any switch interrupts it, even in the middle of a request.
    pub async fn run(self) {
        let mut switches = self.machine.subscribe();
        loop {
            let state = switches.borrow_and_update().clone();
            let work = async { tokio::join!(self.keep_lease(), self.keep_in_sync(&state)) };
            tokio::select! {
                biased;
                _ = switches.changed() => {}
                _ = work, if state.powered && state.connected => {}
            }
        }
    }

    async fn keep_lease(&self) {
        let name = self.machine.name();
        let leases = Api::<Lease>::namespaced(self.client.clone(), "kube-node-lease");
        loop {
            let lease = json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": name, "ownerReferences": [self.node.owner_ref(&())]},
                "spec": {
                    "holderIdentity": name,
                    "leaseDurationSeconds": self.timings.lease_duration.as_secs(),
                    "renewTime": MicroTime(Timestamp::now()),
                },
            });
            self.report(
                leases.patch(name, &PatchParams::apply("kubelet").force(), &Patch::Apply(lease)).await,
            );
            sleep(self.timings.lease_renewal).await;
        }
    }

    async fn keep_in_sync(&self, state: &State) {
        let mut view = self.view.clone();
        loop {
            if let Some(node) = view.node(self.machine.name()) {
                self.sync(&node, state).await;
            }
            view.next_round().await;
        }
    }

    /// The Node comes first, since a volume must be reported in use before it is mounted.
    async fn sync(&self, node: &Node, state: &State) {
        let pods = self.view.pods_on(self.machine.name());
        let in_use = match state.health {
            Health::Healthy => self.volumes_wanted(&pods),
            _ => node.volumes_in_use().to_vec(),
        };
        if let Some(update) = statuses::node_update(node, state, &in_use) {
            let nodes = Api::<Node>::all(self.client.clone());
            let patch = Patch::Strategic(update);
            return self
                .report(nodes.patch_status(self.machine.name(), &PatchParams::default(), &patch).await);
        }
        stream::iter(pods)
            .for_each_concurrent(PODS_AT_ONCE, |pod| async move {
                self.report(self.sync_pod(&pod, node, state.health).await);
            })
            .await;
    }

    async fn sync_pod(&self, pod: &Pod, node: &Node, health: Health) -> kube::Result<()> {
        let has_process = *self.machine.running_pod.borrow() == pod.uid();
        match health {
            _ if has_process && (pod.is_terminating() || health == Health::ShuttingDown) => Ok(()),
            Health::ShuttingDown if !pod.has_ended() => {
                self.post(pod, statuses::stopped_by_shutdown(pod)).await
            }
            Health::Healthy if pod.is_terminating() => self.finish(pod).await,
            Health::Healthy if !pod.has_ended() && !pod.is_ready() && self.can_mount(pod, node) => {
                self.post(pod, statuses::running(pod)).await
            }
            _ => Ok(()),
        }
    }

    async fn finish(&self, pod: &Pod) -> kube::Result<()> {
        if !pod.has_ended() {
            self.post(pod, statuses::stopped(pod)).await?;
        }
        // Once its grace period is zero, only a finalizer keeps it.
        if pod.metadata.deletion_grace_period_seconds != Some(0) {
            let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let now = DeleteParams::default().grace_period(0).preconditions(this_pod);
            self.pods(pod).delete(&pod.name_any(), &now).await?;
        }
        Ok(())
    }

    async fn post(&self, pod: &Pod, status: Value) -> kube::Result<()> {
        self.pods(pod)
            .patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Strategic(status))
            .await?;
        Ok(())
    }

    fn volumes_wanted(&self, pods: &[Arc<Pod>]) -> Vec<String> {
        let names: BTreeSet<_> = (pods.iter().filter(|pod| !pod.has_ended()))
            .flat_map(|pod| self.view.volumes_of(pod).unwrap_or_default())
            .filter_map(|volume| attachable_name(&volume))
            .collect();
        names.into_iter().collect()
    }

    fn can_mount(&self, pod: &Pod, node: &Node) -> bool {
        let is_usable = |volume: &Arc<PersistentVolume>| {
            let Some(name) = attachable_name(volume) else {
                return true;
            };
            let mut attached = node.status.iter().flat_map(|status| status.volumes_attached.iter().flatten());
            node.volumes_in_use().contains(&name)
                && attached.any(|attached| attached.name == name)
                && (self.view.attachment(&volume.name_any(), self.machine.name()))
                    .is_some_and(|attachment| attachment.is_attached())
        };
        self.view.volumes_of(pod).is_some_and(|volumes| volumes.iter().all(is_usable))
    }

    fn pods(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default())
    }

    /// The next reconcile retries. Losing a race for an object is normal, so that is not logged.
    fn report<T>(&self, outcome: kube::Result<T>) {
        match outcome {
            Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {}
            Err(error) => eprintln!("kubelet of {}: {error}", self.machine.name()),
            Ok(_) => {}
        }
    }
}

/// The name of a CSI volume in a Node's status.
fn attachable_name(volume: &PersistentVolume) -> Option<String> {
    let csi = volume.spec.as_ref()?.csi.as_ref()?;
    Some(format!("kubernetes.io/csi/{}^{}", csi.driver, csi.volume_handle))
}
