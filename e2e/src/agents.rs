//! The real agents on stand-in nodes. Each pod of the chart's DaemonSet is a process on loopback.

mod gate;
mod network;
mod runtime;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub use self::gate::Gate;
pub use self::runtime::Runtime;
use crate::chart::{self, AGENT};
use crate::operator::Launch;
use crate::reports::watchdog_resource;
use crate::wait::poll;
use crate::workload::merge;
use crate::{Cluster, Lab, Machine, Operator, Report};

/// The lab reserves each port on 127.0.0.1, so the agents listen beside that.
pub const LOOPBACK: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(127, 0, 0, 2));
/// The operator's namespace admits no privileged pod.
pub const NAMESPACE: &str = "kube-system";
const LABEL: &str = "lab.test/agent";

#[derive(Default)]
pub struct Agents {
    tasks: JoinSet<()>,
    runtimes: BTreeMap<String, Arc<Runtime>>,
}

impl Agents {
    /// Switches the agents on in the chart, and runs one on every machine.
    pub async fn start(lab: &Lab, address: IpAddr) -> Result<Self> {
        Self::start_on(lab, lab.machines(), address).await
    }

    pub async fn start_on(lab: &Lab, machines: &[Machine], address: IpAddr) -> Result<Self> {
        let agents = Self::prepare(lab, machines, address).await?;
        Self::upgrade(lab, json!({})).await?;
        Ok(agents)
    }

    /// Lets these machines run agents, and installs none.
    pub async fn prepare(lab: &Lab, machines: &[Machine], address: IpAddr) -> Result<Self> {
        let mut agents = Self::default();
        for machine in machines {
            lab.cluster.patch_node(machine.name(), json!({"metadata": {"labels": {LABEL: "runs"}}})).await?;
            let runtime = Runtime::start(lab, machine, address, &mut agents.tasks).await?;
            agents.runtimes.insert(machine.name().to_owned(), runtime);
        }
        Ok(agents)
    }

    /// Upgrades the chart, with these further values of `agent`. A shutdown gets less time than by default.
    pub async fn upgrade(lab: &Lab, values: Value) -> Result<()> {
        let mut agent = Self::values();
        agent["shutdownTimeout"] = json!("12s");
        merge(&mut agent, values);
        chart::enable_agents(&lab.control_plane, agent).await
    }

    /// The values of `agent` that the lab needs.
    pub fn values() -> Value {
        json!({"enabled": true, "namespace": NAMESPACE, "nodeSelector": {LABEL: "runs"}})
    }

    pub fn on(&self, node: &str) -> Result<&Runtime> {
        Ok(self.runtimes.get(node).context("no agent runs there")?)
    }
}

impl Cluster {
    pub fn watchdogs(&self) -> Api<DynamicObject> {
        Api::all_with(self.client(), &watchdog_resource())
    }

    pub async fn watchdog(&self, node: &str) -> Result<Report> {
        Ok(self.watchdogs().get_opt(node).await?.as_ref().map(Report::from).unwrap_or_default())
    }
}

impl Lab {
    pub async fn start_operator_with_agents(&self) -> Result<Operator> {
        self.start_operator_with(Launch { flags: &["--agents"], ..Launch::default() }).await
    }

    /// Its token names the node, as that of the agent's pod does.
    pub async fn agent_kubeconfig(&self, node: &str, server: &str) -> Result<PathBuf> {
        let bound_to = json!({"apiVersion": "v1", "kind": "Node", "name": node});
        let token = chart::token_of(&self.cluster, NAMESPACE, AGENT, Some(bound_to)).await?;
        self.control_plane.write_kubeconfig(&format!("as-{node}"), server, &token)
    }

    /// Waits until a node's NodeWatchdog gives this reason for the boot that is running.
    pub async fn until_arming(&self, node: &str, reason: &str) -> Result<Report> {
        poll(&format!("the watchdog of {node} is {reason}"), async || {
            let (watchdog, boot_id) = (self.cluster.watchdog(node).await?, self.machine(node)?.boot_id());
            Ok(Some(watchdog).filter(|it| it.reason() == reason && it.status["bootID"] == *boot_id))
        })
        .await
    }

    pub async fn until_heartbeat(&self, node: &str) -> Result<()> {
        let leases = Api::<Lease>::namespaced(self.cluster.client(), "kube-node-lease");
        let version = async || anyhow::Ok(leases.get(node).await?.metadata.resource_version);
        let last = version().await?;
        poll("the kubelet renews its Lease", async || Ok((version().await? != last).then_some(()))).await
    }

    /// Waits until every node is armed as its spec asks, and has all the witnesses that it can have.
    pub async fn until_all_are_armed(&self) -> Result<()> {
        let witnesses = (self.machines().len() - 1).min(5);
        for machine in self.machines() {
            poll(&format!("{} has {witnesses} witnesses", machine.name()), async || {
                let Report { spec, status, .. } = self.until_arming(machine.name(), "Armed").await?;
                Ok((status["witnesses"] == spec["witnesses"]
                    && status["witnesses"][witnesses - 1].is_object())
                .then_some(()))
            })
            .await?;
        }
        Ok(())
    }
}
