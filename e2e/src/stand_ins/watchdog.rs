//! A machine's watchdog device, behind the socket that the agent takes in place of the kernel's device.
//!
//! It keeps the kernel's rules: one holder at a time, any write or close feeds it, and only a close after
//! `V` stops it. `T` and two bytes set its timeout. When it runs out it cuts the machine's power.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Machine;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Watchdog {
    machine: Machine,
    folder: PathBuf,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    runs_out_at: Option<Instant>,
    /// What was left of its time when the machine was frozen.
    frozen_with: Option<Duration>,
    timeout: Duration,
    resets: usize,
}

impl Watchdog {
    /// The device works while the future runs. A real node sees its folder as `/var/lib/watchdog`.
    pub(crate) fn fit(
        machine: &Machine,
        lab_folder: &Path,
    ) -> Result<(Self, impl Future<Output = Result<()>> + use<>)> {
        let folder = lab_folder.join(machine.name()).join("watchdog");
        fs::create_dir_all(&folder)?;
        let device = Self { machine: machine.clone(), folder, state: watch::Sender::default() };
        let listener = UnixListener::bind(device.socket())?;
        Ok((device.clone(), device.run(listener)))
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join("device")
    }

    pub fn is_running(&self) -> bool {
        self.state.borrow().runs_out_at.is_some()
    }

    /// The one that it was last fed with.
    pub fn timeout(&self) -> Duration {
        self.state.borrow().timeout
    }

    /// It stands still while its machine is frozen.
    pub(crate) fn freeze(&self, is_frozen: bool) {
        self.state.send_modify(|state| {
            let time_left = state.runs_out_at.map(|at| at - Instant::now());
            if let Some(left) = std::mem::replace(&mut state.frozen_with, time_left.filter(|_| is_frozen)) {
                state.runs_out_at = Some(Instant::now() + left);
            }
        });
    }

    pub fn resets(&self) -> usize {
        self.state.borrow().resets
    }

    pub(crate) fn show_boot_id(&self, boot_id: &str) -> Result<()> {
        let draft = self.folder.join(crate::sandbox::random_hex(4));
        fs::write(&draft, boot_id)?;
        Ok(fs::rename(draft, self.folder.join("boot_id"))?)
    }

    async fn run(self, listener: UnixListener) -> Result<()> {
        let mut switches = self.machine.subscribe();
        loop {
            let boot = switches.borrow_and_update().clone();
            self.show_boot_id(&boot.boot_id)?;
            self.state.send_modify(|state| state.runs_out_at = None);
            tokio::select! {
                biased;
                _ = switches.wait_for(|it| it.powered != boot.powered || it.boot_id != boot.boot_id) => {}
                ran_out = self.serve(&listener), if boot.powered => {
                    ran_out?;
                    self.state.send_modify(|state| state.resets += 1);
                    self.machine.power_off();
                }
            }
        }
    }

    /// Returns when it runs out.
    async fn serve(&self, listener: &UnixListener) -> Result<()> {
        let (mut holder, mut may_stop, mut timeout) = (None::<UnixStream>, false, TIMEOUT);
        let mut changes = self.state.subscribe();
        loop {
            let runs_out_at = Some(changes.borrow_and_update())
                .filter(|it| it.frozen_with.is_none())
                .and_then(|it| it.runs_out_at);
            let keeps_running = tokio::select! {
                biased;
                Some(byte) = OptionFuture::from(holder.as_mut().map(|it| it.read_u8())) => match byte {
                    Ok(byte) => {
                        may_stop = byte == b'V';
                        if let Some(holder) = holder.as_mut().filter(|_| byte == b'T') {
                            timeout = Duration::from_secs(holder.read_u16().await?.into());
                        }
                        true
                    }
                    Err(_) => {
                        holder = None;
                        !may_stop
                    }
                },
                _ = changes.changed() => continue,
                Some(()) = OptionFuture::from(runs_out_at.map(sleep_until)) => return Ok(()),
                opened = listener.accept() => {
                    let (mut opener, _) = opened?;
                    let answer = if holder.is_some() { "busy".to_owned() } else { TIMEOUT.as_secs().to_string() };
                    if opener.write_all(format!("{answer}\n").as_bytes()).await.is_err() || holder.is_some() {
                        continue;
                    }
                    (holder, may_stop, timeout) = (Some(opener), false, TIMEOUT);
                    true
                }
            };
            self.state.send_modify(|state| {
                (state.runs_out_at, state.timeout) =
                    (keeps_running.then(|| Instant::now() + timeout), timeout);
            });
        }
    }
}
