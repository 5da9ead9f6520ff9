//! `agent`: runs the watchdog agent of one node.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use anyhow::ensure;

use super::{Connection, logging::Logging};
use crate::{
    agent::{self, Settings},
    api::is_domain,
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
        self.logging.start();
        let config = connection.config().await?;
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        let address = SocketAddr::new(self.address, self.port);
        let settings = Settings { node: self.node.into(), address, device: self.device };
        Ok(agent::run(settings, NamespacedClient::new(Cluster::new(config)?, &namespace)).await?)
    }
}
