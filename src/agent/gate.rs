//! Carries out the agent's commands on the gate: the kernel's, or one that is emulated.
//!
//! Moving the deadline is quick, and is done at once. Whatever can take time is left to the [`keeper`]'s thread.

#[cfg(target_os = "linux")]
mod devices;
mod emulated;
mod keeper;
#[cfg(target_os = "linux")]
mod kernel;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod passes;
#[cfg(target_os = "linux")]
mod slots;
#[cfg(target_os = "linux")]
mod trial;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::{io, thread};

use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::watch;
use tracing::{error, warn};

use self::keeper::{Job, Keeper};
use super::link::News;
use super::options::Places;
use super::requests::ApiServer;
use crate::self_fencing::mechanism::gate::{Command, Event, GateProblem, RebootCause, Setting};

/// The latest answer. It is `None` until there has been one.
pub type ApiServerNews = watch::Receiver<Option<Result<ApiServer, String>>>;

/// The agent's own socket.
#[derive(Clone, Copy)]
pub struct OwnSocket {
    pub address: SocketAddr,
    pub cookie: u64,
}

/// What must get through a closed gate, beside what always does.
struct Openings {
    agent: OwnSocket,
    ports: Vec<u16>,
    /// While this is `None`, the addresses that the gate has are kept.
    api_server: Option<ApiServer>,
}

/// One kind of gate.
trait Driver: Send + Sync {
    /// `None` if there is no gate.
    fn read(&self) -> Result<Option<Setting>, GateProblem>;

    fn set(&self, setting: Setting) -> Result<(), GateProblem>;

    /// Puts the gate first on every device that leads off the machine.
    fn install(&self, openings: &Openings) -> Result<(), GateProblem>;

    /// Whether a device has come since the last [`Self::install`].
    fn misses_a_device(&self, openings: &Openings) -> bool;

    fn try_out(&self, witness: SocketAddr, api_server: &ApiServer) -> Result<(), GateProblem>;

    /// The traffic that the gate has stopped the most of.
    fn stopped(&self) -> Vec<String>;

    fn remove(&self) -> io::Result<()>;

    fn reboot(&self) -> io::Result<()>;
}

/// The node's gate, whether or not there is one now.
#[derive(Clone)]
pub struct Gate(Arc<dyn Driver>);

/// The gate, with a keeper.
pub struct KeptGate {
    gate: Gate,
    jobs: UnboundedSender<Job>,
    keeper: JoinHandle<io::Result<()>>,
}

impl Gate {
    /// An emulated watchdog stands for an emulated machine, which must not touch the real one's network.
    pub fn at(places: &Places) -> Result<Self, GateProblem> {
        match places.emulator() {
            Some(folder) => Ok(Self(Arc::new(emulated::Files(folder.to_owned())))),
            None => Self::of_the_kernel(&places.bpf_dir),
        }
    }

    #[cfg(target_os = "linux")]
    fn of_the_kernel(file_system: &Path) -> Result<Self, GateProblem> {
        Ok(Self(Arc::new(kernel::Pinned::on(file_system))))
    }

    #[cfg(not(target_os = "linux"))]
    fn of_the_kernel(_: &Path) -> Result<Self, GateProblem> {
        Err(GateProblem::OldKernel(std::env::consts::OS.to_owned()))
    }

    pub fn read(&self) -> Result<Option<Setting>, GateProblem> {
        self.0.read()
    }

    /// The gate stops nothing from the first step on, so a removal that is cut short leaves only one that counts.
    pub fn remove(&self) -> Result<(), GateProblem> {
        self.stop_nothing()?;
        Ok(self.0.remove()?)
    }

    fn stop_nothing(&self) -> Result<(), GateProblem> {
        self.read()?.map_or(Ok(()), |setting| self.0.set(Setting { stops_traffic: false, ..setting }))
    }

    /// Also returns the agent's first input, if an earlier process has left a gate that stops traffic.
    pub fn keep(
        self,
        agent: OwnSocket,
        api_server: ApiServerNews,
        news: UnboundedSender<News>,
    ) -> Result<(KeptGate, Option<Event>), GateProblem> {
        let found = self.read()?;
        if found.is_some_and(|it| !it.stops_traffic) {
            self.remove()?;
        }
        let (jobs, inbox) = mpsc::unbounded_channel();
        let keeper = Keeper { gate: self.clone(), agent, api_server, news };
        let keeper = thread::Builder::new().name("keeper".into()).spawn(move || keeper.run(inbox))?;
        let found = found.filter(|it| it.stops_traffic).map(|it| Event::Found(it.deadline));
        Ok((KeptGate { gate: self, jobs, keeper }, found))
    }
}

impl KeptGate {
    /// Returns what came of the command, if that is known at once and the agent must know.
    pub fn carry_out(&self, command: Command) -> Option<Event> {
        let job = match command {
            Command::Set(setting) => return self.gate.0.set(setting).err().map(Event::Failed),
            Command::Reboot(cause) => {
                self.reboot(cause);
                return None;
            }
            Command::Tend(ports) => Job::Tend(ports),
            Command::Try(witness) => Job::Try(witness),
            Command::Remove => {
                // If this fails, so does the keeper, which says why.
                _ = self.gate.stop_nothing();
                Job::Remove
            }
        };
        let has_ended = || Event::Tried(Err(GateProblem::Fails("its keeper has ended".to_owned())));
        self.jobs.send(job).is_err().then(has_ended)
    }

    fn reboot(&self, cause: RebootCause) {
        let why = match cause {
            RebootCause::Ordered => "the operator has ordered it",
            RebootCause::OrderUnknown => "the NodeWatchdog was deleted while the gate was closed",
            RebootCause::LockedOut => "the API server has been out of reach for five minutes",
            RebootCause::Broken => "it can no longer be kept on every way out",
        };
        warn!("rebooting with the gate closed, because {why}");
        // The log is written by another thread, and a reboot waits for nothing.
        thread::sleep(std::time::Duration::from_millis(50));
        if let Err(error) = self.gate.0.reboot() {
            error!("cannot reboot, so the gate stays closed until a person reboots the node: {error}");
        }
    }

    /// Waits until the keeper has done what it was asked.
    pub fn finish(self) -> io::Result<()> {
        drop(self.jobs);
        self.keeper.join().unwrap_or_else(|_| Err(io::Error::other("the gate's keeper has failed")))
    }
}

impl From<io::Error> for GateProblem {
    fn from(error: io::Error) -> Self {
        Self::Fails(error.to_string())
    }
}
