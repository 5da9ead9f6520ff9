//! The real watchdog agents on stand-in nodes, each a process on loopback with the chart's service account.
//!
//! They follow their machines' power. Nothing here can cut their network, so to an agent a machine that is
//! disconnected is one whose kubelet has died.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use kube::Api;
use kube::api::DynamicObject;
use serde_json::json;
use tokio::task::JoinSet;

use crate::chart::{self, NAMESPACE};
use crate::operator::{self, Launch};
use crate::reports::watchdog_resource;
use crate::sandbox::Process;
use crate::stand_ins::Watchdog;
use crate::wait::poll;
use crate::{Cluster, Lab, Machine, Operator, Port, Report, Usage};

/// The lab reserves each port on 127.0.0.1, so the agents listen beside that.
pub const LOOPBACK: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(127, 0, 0, 2));

#[derive(Default)]
pub struct Agents {
    tasks: JoinSet<Result<()>>,
    processes: Arc<Mutex<BTreeMap<String, Process>>>,
    ports: Vec<Port>,
}

impl Agents {
    /// Switches the agents on in the chart, and runs one on every machine.
    pub async fn start(lab: &Lab, address: IpAddr) -> Result<Self> {
        Self::start_on(lab, lab.machines(), address).await
    }

    pub async fn start_on(lab: &Lab, machines: &[Machine], address: IpAddr) -> Result<Self> {
        chart::enable_agents(&lab.control_plane).await?;
        let mut agents = Self::default();
        for machine in machines {
            let (node, port, device) =
                (machine.name(), Port::reserve()?, lab.watchdog(machine.name())?.clone());
            let mut command = lab.control_plane.sandbox.command(operator::binary().await?);
            command
                .env("KUBECONFIG", lab.agent_kubeconfig(node, &lab.control_plane.url()).await?)
                .args(["agent", "--node", node, "--namespace", NAMESPACE, "--address", &address.to_string()])
                .args(["--port", &port.address().port().to_string(), "--device"])
                .arg(device.socket());
            let log = lab.control_plane.sandbox.folder().join(format!("agent-{node}.log"));
            agents.tasks.spawn(follow_power(machine.clone(), device, command, log, agents.processes.clone()));
            agents.ports.push(port);
        }
        Ok(agents)
    }

    pub fn usage(&self, node: &str) -> Result<Usage> {
        Usage::of(self.processes.lock().unwrap().get(node).context("no agent runs there")?.id())
    }

    /// Takes the process out of its machine's care, so that it can be stopped or killed.
    pub fn take(&self, node: &str) -> Result<Process> {
        self.processes.lock().unwrap().remove(node).context("no agent runs there")
    }
}

async fn follow_power(
    machine: Machine,
    device: Watchdog,
    mut command: Command,
    log: PathBuf,
    processes: Arc<Mutex<BTreeMap<String, Process>>>,
) -> Result<()> {
    let (mut switches, node) = (machine.subscribe(), machine.name());
    loop {
        let boot_id = switches.wait_for(|it| it.powered).await?.boot_id.clone();
        device.show_boot_id(&boot_id)?;
        processes.lock().unwrap().insert(node.to_owned(), Process::spawn(node, &mut command, log.clone())?);
        switches.wait_for(|it| !it.powered || it.boot_id != boot_id).await?;
        processes.lock().unwrap().remove(node);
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
        let token = chart::token_of(&self.cluster, chart::AGENT, Some(bound_to)).await?;
        self.control_plane.write_kubeconfig(&format!("agent-{node}"), server, &token)
    }

    /// Waits until a node's NodeWatchdog gives this reason for the boot that is running.
    pub async fn until_arming(&self, node: &str, reason: &str) -> Result<Report> {
        poll(&format!("the watchdog of {node} is {reason}"), async || {
            let (watchdog, boot_id) = (self.cluster.watchdog(node).await?, self.machine(node)?.boot_id());
            Ok(Some(watchdog).filter(|it| it.reason() == reason && it.status["bootID"] == *boot_id))
        })
        .await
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
