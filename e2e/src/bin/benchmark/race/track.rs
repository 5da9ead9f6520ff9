//! A cluster with two sides. Each outage takes down the side that has the pods, and moves them to
//! the other, so that rounds need no setting up.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use lab::objects::{NodeExt, PodExt};
use lab::wait::until;
use lab::{Lab, Machine, Setup, Timings, Workload};
use serde_json::json;
use tokio::time::timeout;

const HOSTS_PODS: &str = "lab.test/hosts-pods";
const IMPORTANT: &str = "important";
/// Kubernetes takes minutes to bind and attach the volumes of a rack.
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Layout {
    /// How many nodes fail together.
    pub side: usize,
    /// Nodes that neither fail nor take pods.
    pub bystanders: usize,
    /// Each is a StatefulSet of one, with a ReadWriteOnce volume.
    pub pods: usize,
    /// How many of them have a high priority.
    pub important: usize,
}

impl Layout {
    pub const HUNDRED: Self = Self { important: 10, ..Self::one_node(100) };
    pub const RACK: Self = Self { side: 20, bystanders: 20, pods: 500, important: 50 };

    pub const fn one_node(pods: usize) -> Self {
        Self { side: 1, bystanders: 2, pods, important: 0 }
    }
}

pub struct Track {
    pub lab: Lab,
    /// The side that has the pods, and the other.
    pub home: Vec<Machine>,
    away: Vec<Machine>,
    pub pods: Vec<String>,
    pub important: Vec<String>,
}

impl Track {
    pub async fn start(layout: Layout, timings: Timings) -> Result<Self> {
        let lab = Lab::start(Setup { workers: layout.side * 2, spares: layout.bystanders, timings }).await?;
        let side = |index: usize| lab.machines()[index * layout.side..][..layout.side].to_vec();
        let mut track = Self { home: side(0), away: side(1), pods: Vec::new(), important: Vec::new(), lab };
        track.admit_pods(&track.home).await?;
        track.deploy(layout).await?;
        track.when_serving(&track.pods, &track.home).await?;
        track.admit_pods(&track.away).await?;
        Ok(track)
    }

    pub fn cut_power(&self) -> Timestamp {
        self.lab.forget_harm();
        self.home.iter().for_each(Machine::power_off);
        Timestamp::now()
    }

    pub fn harm(&self) -> usize {
        self.lab.view.killed_replacements().len() + self.lab.disks.shared().len()
    }

    pub async fn when_moved(&self, pods: &[String]) -> Result<Timestamp> {
        self.when_serving(pods, &self.away).await
    }

    pub async fn when(&self, what: &str, condition: impl FnMut() -> bool) -> Result<Timestamp> {
        let found = timeout(TIMEOUT, self.lab.view.when(condition)).await;
        found.with_context(|| format!("gave up after {TIMEOUT:?} of waiting until {what}"))
    }

    pub async fn restore_power(&self) -> Result<()> {
        self.home.iter().for_each(Machine::power_on);
        let is_clean = |machine: &Machine| {
            let node = self.lab.view.node(machine.name());
            node.is_some_and(|node| node.is_ready() && node.volumes_in_use().is_empty())
        };
        until("the nodes are back", || self.home.iter().all(is_clean)).await
    }

    /// Call this once the taints have been removed.
    pub async fn change_sides(&mut self) -> Result<()> {
        std::mem::swap(&mut self.home, &mut self.away);
        self.lab.until_nodes_are_ready().await
    }

    /// Harm is counted round by round instead.
    pub fn finish(self) -> Result<()> {
        self.lab.forget_harm();
        self.lab.finish()
    }

    async fn admit_pods(&self, side: &[Machine]) -> Result<()> {
        for machine in side {
            let labelled = json!({"metadata": {"labels": {HOSTS_PODS: "true"}}});
            self.lab.cluster.patch_node(machine.name(), labelled).await?;
        }
        Ok(())
    }

    async fn deploy(&mut self, layout: Layout) -> Result<()> {
        let cluster = &self.lab.cluster;
        let metadata = json!({"name": IMPORTANT});
        cluster
            .apply(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 1000}))
            .await?;
        let mut manifests = Vec::new();
        for index in 0..layout.pods {
            let mut spec = json!({"nodeSelector": {HOSTS_PODS: "true"}});
            let pod = format!("db{index}-0");
            // The important pods are spread among the names, so that ordering by name does not favour them.
            if index * layout.important % layout.pods < layout.important {
                spec["priorityClassName"] = json!(IMPORTANT);
                self.important.push(pod.clone());
            }
            self.pods.push(pod);
            manifests.extend(Workload::stateful_set(&format!("db{index}"), 1).pod_spec(spec).manifests());
        }
        let applied = stream::iter(manifests).then(|manifest| cluster.apply(manifest));
        applied.try_for_each(async |_| Ok(())).await
    }

    async fn when_serving(&self, pods: &[String], side: &[Machine]) -> Result<Timestamp> {
        let serves =
            |pod: Arc<Pod>| pod.is_ready() && side.iter().any(|machine| pod.node() == Some(machine.name()));
        self.when("the pods serve", || pods.iter().all(|name| self.lab.view.pod(name).is_some_and(serves)))
            .await
    }
}
