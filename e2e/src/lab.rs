//! Puts the parts together: a cluster with nodes, storage and the chart, ready for an outage.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Api, Client};
use serde_json::json;
use tokio::task::JoinSet;

use crate::objects::NodeExt;
use crate::operator::{self, Launch};
use crate::stand_ins::{Attacher, DRIVERS, Kubelet, Throttle, Watchdog};
use crate::wait::until;
use crate::{Cluster, ControlPlane, Disks, Machine, Operator, Timings, View, chart, dump};

pub struct Setup {
    /// How many `worker-N` nodes there are, counting from 1. These are the ones to break.
    pub workers: usize,
    /// How many `spare-N` nodes there are for pods to move to.
    pub spares: usize,
    pub timings: Timings,
}

impl Setup {
    /// Adds enough spares that losing every worker is not a storm.
    pub fn workers(workers: usize) -> Self {
        Self { workers, spares: workers + 1, timings: Timings::FAST }
    }
}

/// If it is dropped before [`Lab::finish`] has passed, it prints the cluster's state and the logs.
pub struct Lab {
    pub cluster: Cluster,
    pub view: View,
    pub disks: Disks,
    machines: Vec<Machine>,
    watchdogs: BTreeMap<String, Watchdog>,
    stand_ins: JoinSet<()>,
    dump_on_drop: bool,
    pub control_plane: ControlPlane,
}

impl Lab {
    pub async fn start(setup: Setup) -> Result<Self> {
        Self::start_in_domain(setup, "").await
    }

    /// Each node's name ends in `domain`.
    pub async fn start_in_domain(setup: Setup, domain: &str) -> Result<Self> {
        // Built first, so that the compiler does not starve a running cluster.
        operator::binary().await?;
        let plane = ControlPlane::start(setup.timings).await?;
        let mut lab = Self::without_nodes(plane, &setup, domain).await?;
        chart::install(&lab.control_plane, &lab.cluster).await?;
        chart::scale_to_zero(&lab.cluster, &lab.view).await?;
        lab.start_storage(setup.timings).await?;
        lab.start_nodes(setup.timings).await?;
        Ok(lab)
    }

    /// A cluster in which nothing of ours is installed.
    pub async fn start_without_chart(setup: Setup) -> Result<Self> {
        operator::binary().await?;
        let mut lab = Self::without_nodes(ControlPlane::start(setup.timings).await?, &setup, "").await?;
        lab.start_storage(setup.timings).await?;
        lab.start_nodes(setup.timings).await?;
        Ok(lab)
    }

    /// A control plane, and machines that nothing runs on yet.
    pub(crate) async fn without_nodes(
        control_plane: ControlPlane,
        setup: &Setup,
        domain: &str,
    ) -> Result<Self> {
        let client = Client::try_from(control_plane.admin_config().await?)?;
        let workers = (1..=setup.workers).map(|n| format!("worker-{n}{domain}"));
        let spares = (1..=setup.spares).map(|n| format!("spare-{n}{domain}"));
        let machines = Vec::from_iter(workers.chain(spares).map(Machine::new));
        let (mut watchdogs, mut stand_ins) = (BTreeMap::new(), JoinSet::new());
        for machine in &machines {
            let (watchdog, device) = Watchdog::fit(machine, control_plane.sandbox.folder())?;
            watchdogs.insert(machine.name().to_owned(), watchdog);
            stand_ins.spawn(async {
                device.await.unwrap_or_else(|error| eprintln!("a watchdog has failed: {error:#}"))
            });
        }
        Ok(Self {
            cluster: Cluster::new(client.clone()),
            view: View::watch(client),
            disks: Disks::default(),
            machines,
            watchdogs,
            stand_ins,
            dump_on_drop: true,
            control_plane,
        })
    }

    pub fn machines(&self) -> &[Machine] {
        &self.machines
    }

    pub fn machine(&self, name: &str) -> Result<&Machine> {
        self.machines
            .iter()
            .find(|machine| machine.name() == name)
            .with_context(|| format!("there is no node {name}"))
    }

    pub fn watchdog(&self, node: &str) -> Result<&Watchdog> {
        self.watchdogs.get(node).with_context(|| format!("there is no node {node}"))
    }

    /// The nodes that their watchdogs have reset.
    pub fn reset_nodes(&self) -> Vec<&str> {
        self.watchdogs.iter().filter(|(_, it)| it.resets() > 0).map(|(node, _)| node.as_str()).collect()
    }

    /// Starts a replica and waits until it is ready. It runs until it is dropped.
    pub async fn start_operator(&self) -> Result<Operator> {
        self.start_operator_with(Launch::default()).await
    }

    pub async fn start_operator_with(&self, launch: Launch<'_>) -> Result<Operator> {
        let mut operator = self.launch_operator(launch).await?;
        operator.until_ready().await?;
        Ok(operator)
    }

    pub async fn launch_operator(&self, launch: Launch<'_>) -> Result<Operator> {
        Operator::launch(&self.control_plane, &self.cluster, launch).await
    }

    /// Checks what must hold after every scenario, and takes the lab down.
    pub fn finish(mut self) -> Result<()> {
        self.control_plane.ensure_running()?;
        self.ensure_no_harm()?;
        self.ensure_nothing_refused()?;
        self.close();
        Ok(())
    }

    pub fn ensure_nothing_refused(&self) -> Result<()> {
        let mut refused = self.control_plane.audit().requests()?;
        refused.retain(|request| request.code == 403);
        ensure!(refused.is_empty(), "the chart's RBAC forbids what the operator needs: {refused:#?}");
        Ok(())
    }

    pub fn ensure_no_harm(&self) -> Result<()> {
        let shared = self.disks.shared();
        ensure!(shared.is_empty(), "two nodes held these disks at once: {shared:?}");
        let killed = self.view.killed_replacements();
        ensure!(killed.is_empty(), "these replacement pods were killed: {killed:?}");
        Ok(())
    }

    /// Forgets shared disks and killed replacements, so that the next outage is checked by itself.
    pub fn forget_harm(&self) {
        self.disks.forget_sharing();
        self.view.forget_replacements();
    }

    /// Takes the lab down with no checks.
    pub fn close(mut self) {
        self.dump_on_drop = false;
    }

    pub(crate) async fn start_storage(&mut self, timings: Timings) -> Result<()> {
        for driver in DRIVERS {
            let (metadata, spec) = (json!({"name": driver}), json!({"attachRequired": true}));
            let object = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": metadata, "spec": spec});
            self.cluster.apply(object).await?;
        }
        let attacher = Attacher {
            api: Api::all(self.cluster.client()),
            throttle: Throttle::new(timings.rate_limits.of_attacher()),
            view: self.view.clone(),
            disks: self.disks.clone(),
            machines: self.machines.clone(),
            lives_in_a_pod: false.into(),
        };
        self.stand_ins.spawn(attacher.run());
        Ok(())
    }

    async fn start_nodes(&mut self, timings: Timings) -> Result<()> {
        let config = self.control_plane.admin_config().await?;
        let mut kubelets = stream::iter(self.machines.clone())
            .map(|machine| Kubelet::register(machine, config.clone(), self.view.clone(), timings))
            .buffer_unordered(16);
        while let Some(kubelet) = kubelets.try_next().await? {
            self.stand_ins.spawn(kubelet.run());
        }
        self.until_nodes_are_ready().await
    }

    pub async fn until_nodes_are_ready(&self) -> Result<()> {
        until("every node is Ready and untainted", || {
            let nodes = self.view.nodes();
            nodes.iter().filter(|node| node.is_ready() && node.taints().is_empty()).count()
                == self.machines.len()
        })
        .await
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if self.dump_on_drop {
            eprintln!("{}", dump::describe(&self.view, self.control_plane.sandbox.folder()));
        }
    }
}
