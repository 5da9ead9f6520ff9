//! Runs the step function of [`crate::self_fencing::Agent`] with a real device, socket, clock and API server.
//!
//! There are three threads, so that feeding waits for nothing. [`feeder`] has the step function, the socket
//! and the [`watchdog`] device. [`link`] talks to the API server, and a third thread writes the log. They share
//! only channels on which a send never waits.

mod feeder;
mod link;
mod options;
mod requests;
mod state_file;
mod watchdog;

use std::net::{SocketAddr, UdpSocket};
use std::{io, thread};

use anyhow::Context;
use kube::Config;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tracing_appender::non_blocking::NonBlockingBuilder;

use self::feeder::Feeder;
use self::link::Link;
pub use self::options::{CommandLine, Options};
use self::state_file::StateFile;
use self::watchdog::WatchdogDevice;
use crate::client::{ApiError, Cluster, Connection, NamespacedClient};
use crate::model::Name;
use crate::self_fencing::agent::Identity;

/// Returns once a signal has come and the node can do without the agent.
pub async fn run(
    options: Options,
    connection: &Connection,
    open: fn(Config) -> Result<Cluster, ApiError>,
) -> anyhow::Result<()> {
    options.check()?;
    // This comes before any thread starts, so that no stack is locked whole.
    let locked = lock_memory();
    let (log, _flushes_log) = NonBlockingBuilder::default().buffered_lines_limit(256).finish(io::stderr());
    options.logging.start(log);
    let Options { node, address, port, device, state_dir, pod, shutdown_timeout, namespace, .. } = options;
    let (node, address) = (Name::from(node), SocketAddr::new(address, port));
    let config = connection.config().await?;
    let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
    let client = NamespacedClient::new(open(config)?, &namespace);
    let device = WatchdogDevice::at(device)?;
    let boot_id = device.boot_id()?;
    let socket = UdpSocket::bind(address).with_context(|| format!("cannot listen on {address} (UDP)"))?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %node, %boot_id, %address, "starting");
    if let Err(error) = locked {
        tracing::warn!(%error, "cannot lock the agent in memory, so a slow disk could reset the node");
    }

    let ((news, inbox), (writes, outbox)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let link = Link { client, node: node.clone(), pod, news };
    let feeder = Feeder::new(device, StateFile::new(&state_dir, boot_id.clone()), writes);
    let identity =
        Identity { node, boot_id, address, process: getrandom::u64()?, shutdown_timeout: shutdown_timeout.0 };
    let (ended, end) = oneshot::channel();
    thread::Builder::new()
        .name("feeder".into())
        .spawn(move || ended.send(feeder.run(identity, socket, inbox)))?;
    tokio::select! {
        result = end => Ok(result??),
        never = link.run(outbox, signals) => match never {},
    }
}

/// All code is read in now, and nothing is ever paged out. Later mappings, such as the threads' stacks, are
/// locked only as far as they are used.
#[cfg(target_os = "linux")]
fn lock_memory() -> io::Result<()> {
    use rustix::mm::{MlockAllFlags, mlockall};
    mlockall(MlockAllFlags::CURRENT)?;
    Ok(mlockall(MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT)?)
}

#[cfg(not(target_os = "linux"))]
fn lock_memory() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
