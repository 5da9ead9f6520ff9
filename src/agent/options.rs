//! The agent's flags, which are the same for `node-recovery-agent` and `node-recovery agent`.

use std::net::IpAddr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;

use crate::api::{GoDuration, is_domain};
use crate::client::Connection;
use crate::logging::Logging;

#[derive(clap::Parser)]
#[command(name = "node-recovery-agent", version)]
pub struct CommandLine {
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub connection: Connection,
}

/// Run the agent, which stops its node by a gate or a watchdog if that is cut off
#[derive(clap::Args)]
pub struct Options {
    /// The name of the Node that it runs on
    #[arg(long, value_name = "NAME")]
    pub node: String,
    /// The node's IP address, at which other agents and the operator reach this one
    #[arg(long, value_name = "IP")]
    pub address: IpAddr,
    /// The UDP port on which it answers as a witness
    #[arg(long, default_value = "9473", value_parser = clap::value_parser!(u16).range(1..))]
    pub port: u16,
    #[command(flatten)]
    pub places: Places,
    /// Its own pod, by which it tells a shutdown of the node from a deletion [default: every stop disarms]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_pod)]
    pub pod: Option<Pod>,
    /// How long the node may take to shut down once the agent has stopped, from 10s to 10m
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    pub shutdown_timeout: GoDuration,
    /// The operator's namespace, which holds the key [default: the context's]
    #[arg(long)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub logging: Logging,
}

/// Where the agent finds and keeps things on its node.
#[derive(clap::Args)]
pub struct Places {
    /// /dev/watchdog or /dev/watchdogN
    #[arg(long, value_name = "FILE", default_value = "/dev/watchdog")]
    pub device: PathBuf,
    /// A folder of the node, on a tmpfs, in which it keeps what it needs to restart with no API server
    #[arg(long, value_name = "FOLDER", default_value = "/run/node-recovery")]
    pub state_dir: PathBuf,
    /// The node's BPF file system, in which it keeps the gate
    #[arg(long, value_name = "FOLDER", default_value = "/sys/fs/bpf")]
    pub bpf_dir: PathBuf,
}

impl Places {
    /// The folder of the program that emulates the machine, if the device is its socket.
    pub fn emulator(&self) -> Option<&Path> {
        self.device.parent().filter(|_| self.device.metadata().is_ok_and(|it| it.file_type().is_socket()))
    }
}

/// The pod that the agent runs in.
#[derive(Clone)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
}

impl Options {
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(is_domain(&self.node), "--node must be the name of a Node, not {:?}", self.node);
        ensure!(!self.address.is_unspecified(), "--address must be one at which other nodes reach this one");
        ensure!(
            (GoDuration::seconds(10)..=GoDuration::seconds(600)).contains(&self.shutdown_timeout),
            "--shutdown-timeout must be from 10s to 10m, not {}",
            self.shutdown_timeout
        );
        Ok(())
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
