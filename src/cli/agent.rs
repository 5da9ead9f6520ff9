//! `agent`: runs the watchdog agent of one node.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use anyhow::ensure;

use super::{Connection, logging::Logging};
use crate::{
    agent::{self, Pod, Settings},
    api::{GoDuration, is_domain},
    cluster::{Cluster, NamespacedClient},
};

/// Run the watchdog agent, which resets its node if that is cut off
#[derive(clap::Args)]
pub struct Agent {
    /// The name of the Node that it runs on
    #[arg(long, value_name = "NAME")]
    node: String,
    /// The node's IP address, at which other agents and the operator reach this one
    #[arg(long, value_name = "IP")]
    address: IpAddr,
    /// The UDP port on which it answers as a witness
    #[arg(long, default_value = "9473", value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// /dev/watchdog or /dev/watchdogN
    #[arg(long, value_name = "FILE", default_value = "/dev/watchdog")]
    device: PathBuf,
    /// A folder of the node, on a tmpfs, in which it keeps what it needs to restart with no API server
    #[arg(long, value_name = "FOLDER", default_value = "/run/node-recovery")]
    state_dir: PathBuf,
    /// Its own pod, by which it tells a shutdown of the node from a deletion [default: every stop disarms]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_pod)]
    pod: Option<Pod>,
    /// How long the node may take to shut down once the agent has stopped, from 10s to 10m
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    shutdown_timeout: GoDuration,
    /// The operator's namespace, which holds the key [default: the context's]
    #[arg(long)]
    namespace: Option<String>,
    #[command(flatten)]
    logging: Logging,
}

impl Agent {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        ensure!(is_domain(&self.node), "--node must be the name of a Node, not {:?}", self.node);
        ensure!(!self.address.is_unspecified(), "--address must be one at which other nodes reach this one");
        ensure!(
            (GoDuration::seconds(10)..=GoDuration::seconds(600)).contains(&self.shutdown_timeout),
            "--shutdown-timeout must be from 10s to 10m, not {}",
            self.shutdown_timeout
        );
        self.logging.start();
        let config = connection.config().await?;
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        let address = SocketAddr::new(self.address, self.port);
        let settings = Settings {
            node: self.node.into(),
            address,
            device: self.device,
            state_dir: self.state_dir,
            shutdown_timeout: self.shutdown_timeout.0,
            pod: self.pod,
        };
        Ok(agent::run(settings, NamespacedClient::new(Cluster::new(config)?, &namespace)).await?)
    }
}

fn parse_pod(text: &str) -> Result<Pod, &'static str> {
    match text.split_once('/') {
        Some((namespace, name)) if is_domain(namespace) && is_domain(name) => {
            Ok(Pod { namespace: namespace.to_owned(), name: name.to_owned() })
        }
        _ => Err("it must be the pod's namespace and name, such as kube-system/node-recovery-agent-x7k2p"),
    }
}
