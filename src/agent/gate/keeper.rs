//! The thread that keeps the gate on every device and ahead of other programs, and tries it out.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::runtime;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{sleep, timeout};

use super::{ApiServer, ApiServerNews, Gate, Openings, OwnSocket};
use crate::agent::clock::now;
use crate::agent::link::News;
use crate::model::Moment;
use crate::self_fencing::agent::Input;
use crate::self_fencing::mechanism::gate::{Event, GateProblem};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Only `CAP_SYS_ADMIN` may see which programs a device has. So the gate is put first anew: seldom while it
/// is open, and at every look from just before it closes.
const INSTALL_EVERY: Duration = Duration::from_secs(30);
const ABOUT_TO_CLOSE: Duration = Duration::from_millis(1500);
const API_SERVER_IS_FOUND_WITHIN: Duration = Duration::from_secs(3);

pub enum Job {
    Tend(Vec<u16>),
    Try(SocketAddr),
    Remove,
}

pub struct Keeper {
    pub gate: Gate,
    pub agent: OwnSocket,
    pub api_server: ApiServerNews,
    pub news: UnboundedSender<News>,
}

/// What the keeper knows of a gate that it tends.
struct Tending {
    openings: Openings,
    installed_at: Option<Moment>,
    stopped: Vec<String>,
}

impl Keeper {
    pub fn run(self, jobs: UnboundedReceiver<Job>) -> io::Result<()> {
        runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.serve(jobs))
    }

    async fn serve(mut self, mut jobs: UnboundedReceiver<Job>) -> io::Result<()> {
        let (mut tending, changes) = (None::<Tending>, DeviceChanges::new()?);
        loop {
            let job = tokio::select! {
                biased;
                job = jobs.recv() => if job.is_some() { job } else { return Ok(()) },
                () = changes.next(), if tending.is_some() => None,
                () = sleep(LOOK_EVERY), if tending.is_some() => None,
            };
            match (job, &mut tending) {
                (Some(Job::Tend(ports)), _) => {
                    let openings = Openings { agent: self.agent, ports, api_server: None };
                    self.look(tending.insert(Tending { openings, installed_at: None, stopped: Vec::new() }));
                }
                (Some(Job::Try(witness)), Some(tending)) => {
                    let result = self.try_out(tending, witness).await;
                    self.tell(Event::Tried(result));
                }
                (Some(Job::Remove), _) => {
                    tending = None;
                    match self.gate.remove() {
                        Ok(()) => tracing::info!("the gate is removed"),
                        Err(problem) => tracing::warn!("cannot remove the gate. {problem}"),
                    }
                }
                (None, Some(tending)) => self.look(tending),
                (_, None) => {}
            }
        }
    }

    fn look(&self, tending: &mut Tending) {
        let driver = &self.gate.0;
        let latest = self.api_server.borrow().clone().and_then(Result::ok);
        let has_moved = latest.is_some() && latest != tending.openings.api_server;
        tending.openings.api_server = latest.or(tending.openings.api_server.take());
        let is_closing =
            driver.read().is_ok_and(|it| it.is_some_and(|it| it.deadline < now() + ABOUT_TO_CLOSE));
        let rest = if is_closing { LOOK_EVERY } else { INSTALL_EVERY };
        let is_due = tending.installed_at.is_none_or(|at| now() >= at + rest);
        if !is_due && !has_moved && !driver.misses_a_device(&tending.openings) {
            return;
        }
        if let Err(problem) = self.install(tending) {
            return self.tell(Event::Failed(problem));
        }
        let stopped = driver.stopped();
        if !stopped.is_empty() && stopped != tending.stopped {
            tending.stopped.clone_from(&stopped);
            self.tell(Event::Stopped(stopped));
        }
    }

    /// A device that is renamed or removed just then fails the first attempt.
    fn install(&self, tending: &mut Tending) -> Result<(), GateProblem> {
        tending.installed_at = Some(now());
        self.gate.0.install(&tending.openings).or_else(|_| self.gate.0.install(&tending.openings))
    }

    async fn try_out(&mut self, tending: &mut Tending, witness: SocketAddr) -> Result<(), GateProblem> {
        let api_server = self.find_api_server().await?;
        tending.openings.api_server = Some(api_server.clone());
        self.install(tending)?;
        self.gate.0.try_out(witness, &api_server)
    }

    async fn find_api_server(&mut self) -> Result<ApiServer, GateProblem> {
        _ = timeout(API_SERVER_IS_FOUND_WITHIN, self.api_server.wait_for(Option::is_some)).await;
        let answer = self.api_server.borrow().clone().unwrap_or_else(|| Err("there is no answer".to_owned()));
        answer.map_err(|error| {
            GateProblem::Fails(format!("the API server's addresses cannot be found: {error}"))
        })
    }

    /// The send fails only once the feeder has ended.
    fn tell(&self, event: Event) {
        _ = self.news.send(News::Input(Input::Gate(event)));
    }
}

#[cfg(target_os = "linux")]
use super::devices::DeviceChanges;

#[cfg(not(target_os = "linux"))]
struct DeviceChanges;

#[cfg(not(target_os = "linux"))]
impl DeviceChanges {
    fn new() -> io::Result<Self> {
        Ok(Self)
    }

    async fn next(&self) {
        std::future::pending().await
    }
}
