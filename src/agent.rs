//! Runs the step function of [`crate::self_fencing::Agent`] with a real device, socket, clock and API server.
//!
//! There are four threads, so that feeding waits for nothing. [`feeder`] has the step function, the socket,
//! the [`watchdog`] device and the [`gate`]'s deadline. [`link`] talks to the API server, a third thread keeps
//! the gate on the network devices, and a fourth writes the log. They share only channels on which a send
//! never waits.

mod clock;
mod feeder;
mod gate;
mod link;
mod options;
mod remove_gate;
mod requests;
mod state_file;
mod watchdog;

use std::net::{SocketAddr, UdpSocket};
use std::{io, thread};

use anyhow::Context;
use kube::Config;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};
use tracing_appender::non_blocking::NonBlockingBuilder;

use self::feeder::Feeder;
use self::gate::{Gate, OwnSocket};
use self::link::Link;
pub use self::options::{CommandLine, Options};
pub use self::remove_gate::RemoveGate;
use self::state_file::StateFile;
use self::watchdog::WatchdogDevice;
use crate::client::{ApiError, Cluster, Connection, NamespacedClient};
use crate::model::Name;
use crate::self_fencing::agent::{Identity, Input};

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
    let Options { node, address, port, places, pod, shutdown_timeout, namespace, .. } = options;
    let (node, address) = (Name::from(node), SocketAddr::new(address, port));
    let config = connection.config().await?;
    let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
    // Through a proxy, the agent dials no address of the API server's, so no gate can be armed.
    let server = config.proxy_url.is_none().then(|| config.cluster_url.clone());
    let client = NamespacedClient::new(open(config)?, &namespace);
    let device = WatchdogDevice::at(&places)?;
    let boot_id = device.boot_id()?;
    let socket = UdpSocket::bind(address).with_context(|| format!("cannot listen on {address} (UDP)"))?;
    let file = StateFile::new(&places.state_dir, boot_id.clone());
    let _lock = file.lock().context("another agent or remove-gate is using --state-dir")?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %node, %boot_id, %address, "starting");
    if let Err(error) = locked {
        tracing::warn!(%error, "cannot lock the agent in memory, so a slow disk could reset the node");
    }

    let ((news, inbox), (writes, outbox)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let (api_server, api_server_news) = watch::channel(None);
    let own_socket = OwnSocket { address, cookie: cookie_of(&socket)? };
    let (gate, found) = Gate::at(&places)?.keep(own_socket, api_server_news, news.clone())?;
    let link = Link { client, server, node: node.clone(), pod, news, api_server };
    let feeder = Feeder::new(device, gate, file, writes);
    let identity =
        Identity { node, boot_id, address, process: getrandom::u64()?, shutdown_timeout: shutdown_timeout.0 };
    let (ended, end) = oneshot::channel();
    thread::Builder::new()
        .name("feeder".into())
        .spawn(move || ended.send(feeder.run(identity, found.map(Input::Gate), socket, inbox)))?;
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

/// The number by which the gate knows a socket.
#[cfg(target_os = "linux")]
fn cookie_of(socket: &UdpSocket) -> io::Result<u64> {
    Ok(rustix::net::sockopt::socket_cookie(socket)?)
}

#[cfg(not(target_os = "linux"))]
fn cookie_of(_: &UdpSocket) -> io::Result<u64> {
    Ok(0)
}
