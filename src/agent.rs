//! Runs the watchdog agent's step function with a real device, socket, clock and API server.
//!
//! There are three threads, so that feeding waits for nothing. [`feeder`] has the step function, the device
//! and the socket. [`link`] talks to the API server, and [`log`] writes the log. They share only channels
//! on which a send never waits.

mod device;
mod feeder;
mod link;
mod log;
mod state_file;

use std::{
    io,
    net::{SocketAddr, UdpSocket},
    path::PathBuf,
    thread,
    time::Duration,
};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
};

use self::{device::Device, feeder::Feeder, link::Link, log::Log, state_file::StateFile};
use crate::{
    cluster::NamespacedClient,
    model::Name,
    random::random_bytes,
    watchdog::{
        Key,
        agent::{Identity, Input},
    },
};

pub struct Settings {
    pub node: Name,
    pub address: SocketAddr,
    pub device: PathBuf,
    pub state_dir: PathBuf,
    pub shutdown_timeout: Duration,
    pub pod: Option<Pod>,
}

/// The pod that the agent runs in.
#[derive(Clone)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("the device must be /dev/watchdog or /dev/watchdogN, not {}", .0.display())]
    BadDevice(PathBuf),
    #[error("cannot read the boot ID from {}", .0.display())]
    NoBootId(PathBuf, #[source] io::Error),
    #[error("cannot listen on {0} (UDP)")]
    CannotListen(SocketAddr, #[source] io::Error),
    #[error("cannot run the agent")]
    System(#[from] io::Error),
}

/// What the link has for the feeder.
enum News {
    Input(Input),
    /// `None` if the key has been taken away.
    Key(Option<Box<Key>>),
}

/// Returns once a signal has come and the node can do without the agent. `client` is for the operator's namespace.
pub async fn run(settings: Settings, client: NamespacedClient) -> Result<(), AgentError> {
    let Settings { node, address, device, state_dir, shutdown_timeout, pod } = settings;
    let device = Device::at(device)?;
    let boot_id = device.boot_id()?;
    let socket = UdpSocket::bind(address).map_err(|error| AgentError::CannotListen(address, error))?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %node, %boot_id, %address, "starting");
    if let Err(error) = lock_memory() {
        tracing::warn!(%error, "cannot lock the agent in memory, so a slow disk could reset the node");
    }

    let log = Log::start()?;
    let ((news, inbox), (writes, outbox)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let link = Link { client, node: node.clone(), pod, news, log: log.clone() };
    let feeder = Feeder::new(device, StateFile::new(&state_dir, boot_id.clone()), writes, log);
    let process = u64::from_le_bytes(random_bytes()?);
    let identity = Identity { node, boot_id, address, process, shutdown_timeout };
    let (ended, end) = oneshot::channel();
    thread::Builder::new()
        .name("feeder".into())
        .spawn(move || ended.send(feeder.run(identity, socket, inbox)))?;
    tokio::select! {
        result = end => Ok(result.map_err(io::Error::other)??),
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
