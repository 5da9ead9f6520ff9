//! A lab whose nodes are real, and whose operator runs on them.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;

use super::family::Family;
use super::node::{self, Node, print_logs};
use super::{HUB, Ledger, enclosure, network, products};
use crate::chart::{self, NAMESPACE, RELEASE};
use crate::objects::PodExt;
use crate::wait::poll;
use crate::{ControlPlane, Lab, Setup, Timings, Usage};

/// Where pods move to. The other nodes are `worker-1` and `worker-2`.
pub const SPARE: &str = "spare-1";

/// A kubelet renews its Lease every quarter of the duration, so it must miss four renewals to look dead.
pub const SHORT_TIMINGS: Timings = Timings {
    node_monitor_grace: Some(Duration::from_secs(16)),
    node_monitor_period: Duration::from_secs(1),
    lease_duration: Duration::from_secs(12),
    lease_renewal: Duration::from_secs(3),
    ..Timings::STOCK
};

pub struct RealLab {
    // Fields drop in order, and the logs must be read before the lab's folder goes.
    logs: Logs,
    _tasks: JoinSet<()>,
    lab: Lab,
}

/// Folders of logs that are printed unless the scenario passes.
struct Logs(Vec<PathBuf>);

impl RealLab {
    /// Three nodes, with one replica of the operator on each worker.
    pub async fn start() -> Result<Self> {
        let lab = Self::with(&["node-recovery"], SHORT_TIMINGS).await?;
        lab.install().await?;
        Ok(lab)
    }

    /// Three nodes that hold these of the lab's images besides the workload's, and no operator.
    pub async fn with(images: &[&str], timings: Timings) -> Result<Self> {
        Self::on(Family::Ipv4, images, timings).await
    }

    /// Three nodes with no IPv4 address, and no operator. They cannot reach the lab's BMCs, Ceph or registry.
    pub async fn on_ipv6() -> Result<Self> {
        Self::on(Family::Ipv6, &["node-recovery"], SHORT_TIMINGS).await
    }

    async fn on(family: Family, images: &[&str], timings: Timings) -> Result<Self> {
        enclosure::name()?;
        let images =
            ["app"].iter().chain(images).map(|it| products::image(it)).collect::<Result<Vec<_>>>()?;
        network::create_bridge(family).await?;
        let plane = ControlPlane::with_services_in(family.service_range(), timings).await?;
        let mut lab = Lab::without_nodes(plane, &Setup { workers: 2, spares: 1, timings }, "").await?;
        lab.start_storage(timings).await?;

        let mut tasks = JoinSet::new();
        let server = lab.control_plane.address();
        network::expose((family.hub(), network::API_PORT), server, async |plain| Ok(plain), &mut tasks)
            .await?;
        for (machine, number) in lab.machines().iter().zip(network::NUMBERS) {
            let node =
                Node::install(&lab.control_plane, machine.clone(), number, family, timings, images.clone())?;
            tasks.spawn(node.run());
        }
        let folder = lab.control_plane.sandbox.folder();
        let logs = Logs(lab.machines().iter().map(|it| folder.join(it.name()).join("log")).collect());
        let lab = Self { logs, _tasks: tasks, lab };
        lab.until_nodes_are_ready().await?;
        Ok(lab)
    }

    pub async fn install(&self) -> Result<()> {
        self.install_with(&[]).await
    }

    /// Takes more flags for Helm.
    pub async fn install_with(&self, flags: &[&str]) -> Result<()> {
        chart::create_namespace(&self.cluster).await?;
        let cordon =
            async |on: bool| self.cluster.patch_node(SPARE, json!({"spec": {"unschedulable": on}})).await;
        cordon(true).await?;
        let image = ["--set", "image.repository=lab.test/node-recovery,image.tag=latest"];
        self.helm("install", &[&image, flags].concat()).await?;
        cordon(false).await
    }

    /// Installs or upgrades from the archive that `helm package` makes, and waits for the pods.
    pub async fn helm(&self, verb: &str, flags: &[&str]) -> Result<()> {
        let chart = products::source().join("charts/node-recovery");
        let said = self.control_plane.helm(&["package", &chart.to_string_lossy()]).await?;
        let archive = said.split_whitespace().last().context("helm named no archive")?;
        let common = [verb, RELEASE, archive, "--namespace", NAMESPACE, "--wait", "--timeout=150s"];
        self.control_plane.helm(&[&common, flags].concat()).await.map(drop)
    }

    pub fn replicas(&self) -> Vec<Arc<Pod>> {
        self.view.pods_named(RELEASE)
    }

    /// The replica that holds the leader's Lease.
    pub async fn leader(&self) -> Result<Arc<Pod>> {
        let leases = Api::<Lease>::namespaced(self.cluster.client(), NAMESPACE);
        poll("a replica leads", async || {
            let holder = leases.get_opt(RELEASE).await?.and_then(|lease| lease.spec?.holder_identity);
            Ok(holder.and_then(|it| self.replicas().into_iter().find(|pod| it.starts_with(&pod.name_any()))))
        })
        .await
    }

    pub async fn leading_worker(&self) -> Result<String> {
        Ok(self.leader().await?.node().context("the leader has no node")?.to_owned())
    }

    pub async fn other_worker(&self) -> Result<String> {
        Ok(if self.leading_worker().await? == "worker-1" { "worker-2" } else { "worker-1" }.to_owned())
    }

    /// While this is on, a node that is connected reaches everything but the API server.
    pub async fn block_api_server(&self, node: &str, is_blocked: bool) -> Result<()> {
        network::block(node, &format!("to {HUB} ipproto tcp dport {}", network::API_PORT), is_blocked).await
    }

    /// While this is on, a firewall drops what the node sends to its witnesses.
    pub async fn block_witnesses(&self, node: &str, is_blocked: bool) -> Result<()> {
        network::block(node, "ipproto udp dport 9473", is_blocked).await
    }

    /// The node's containers run on. Only a reboot undoes it.
    pub async fn freeze_kubelet(&self, node: &str) -> Result<()> {
        node::signal(node::find_process("--node-ip", &format!("NODE={node}"))?, "STOP").await
    }

    pub async fn signal_agent(&self, node: &str, signal: &str) -> Result<()> {
        node::signal(agent_on(node)?, signal).await
    }

    pub fn agent_usage(&self, node: &str) -> Result<Usage> {
        Usage::of(agent_on(node)?)
    }

    /// The line of this name in the agent's `/proc/PID/status`.
    pub fn agent_status(&self, node: &str, name: &str) -> Result<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", agent_on(node)?))?;
        let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        Ok(line.with_context(|| format!("there is no {name}"))?.trim().to_owned())
    }

    /// Whether the node's kernel has a gate, even one that only counts.
    pub fn has_gate(&self, node: &str) -> bool {
        Path::new("/run/bpf").join(node).join("node-recovery").exists()
    }

    /// While this is on, the node reaches only its storage and its clients.
    pub async fn block_all_but_workloads(&self, node: &str, is_blocked: bool) -> Result<()> {
        for selector in ["ipproto udp sport 9473", "ipproto tcp sport 10250"] {
            network::block(node, selector, is_blocked).await?;
        }
        let (_, number) = self
            .machines()
            .iter()
            .zip(network::NUMBERS)
            .find(|(machine, _)| machine.name() == node)
            .with_context(|| format!("there is no {node}"))?;
        network::block_from_api_server(&Family::Ipv4.host(number).to_string(), is_blocked).await?;
        self.block_api_server(node, is_blocked).await
    }

    pub fn ledger(&self, pod: &str) -> Ledger {
        Ledger::at(self.control_plane.sandbox.folder().join(format!("disks/disk-{pod}/ledger")))
    }

    /// What a node's kubelet has had the CSI plugin do to a disk, in order and without repeats.
    pub fn csi_calls(&self, node: &str, disk: &str) -> Vec<String> {
        let log = self.control_plane.sandbox.folder().join(node).join("log/csi.log");
        let log = fs::read_to_string(log).unwrap_or_default();
        let mut calls: Vec<_> =
            log.lines().filter_map(|line| Some(line.strip_suffix(disk)?.trim().to_owned())).collect();
        calls.dedup();
        calls
    }

    /// The checks of [`Lab::finish`].
    pub fn finish(mut self) -> Result<()> {
        self.lab.ensure_no_harm()?;
        self.logs.0.clear();
        self.lab.finish()
    }

    /// Takes the lab down with no checks.
    pub fn close(mut self) {
        self.logs.0.clear();
        self.lab.close();
    }
}

fn agent_on(node: &str) -> Result<u32> {
    node::find_process("/usr/local/bin/node-recovery-agent", &format!("NODE_NAME={node}"))
}

impl Deref for RealLab {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl DerefMut for RealLab {
    fn deref_mut(&mut self) -> &mut Lab {
        &mut self.lab
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| print_logs(folder));
    }
}
