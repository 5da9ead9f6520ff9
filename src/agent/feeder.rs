//! The thread that runs the step function, feeds the device or moves the gate's deadline, and talks to witnesses.

use std::collections::VecDeque;
use std::{io, net};

use tokio::net::UdpSocket;
use tokio::runtime;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::sleep;

use super::clock::now;
use super::gate::KeptGate;
use super::link::News;
use super::state_file::StateFile;
use super::watchdog::WatchdogDevice;
use crate::self_fencing::agent::{Effect, Identity, Input, Memory, StatusWrite, Written};
use crate::self_fencing::{Agent, Key};

pub struct Feeder {
    device: WatchdogDevice,
    gate: KeptGate,
    key: Option<Key>,
    file: StateFile,
    saving: Saving,
    writes: UnboundedSender<Box<StatusWrite>>,
}

/// How the latest save has ended.
#[derive(PartialEq)]
enum Saving {
    Works,
    Fails,
    /// The file could not be removed either, so the next process would believe what it says.
    LeftStale,
}

impl Feeder {
    pub fn new(
        device: WatchdogDevice,
        gate: KeptGate,
        file: StateFile,
        writes: UnboundedSender<Box<StatusWrite>>,
    ) -> Self {
        Self { device, gate, key: None, file, saving: Saving::Works, writes }
    }

    pub fn run(
        mut self,
        identity: Identity,
        first_input: Option<Input>,
        socket: net::UdpSocket,
        inbox: UnboundedReceiver<News>,
    ) -> io::Result<()> {
        let agent = match self.file.load() {
            Some((memory, key)) => {
                self.key = key;
                Agent::resume(identity, memory, now())
            }
            None => Agent::new(identity, now()),
        };
        socket.set_nonblocking(true)?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        runtime
            .block_on(async { self.serve(agent, first_input, UdpSocket::from_std(socket)?, inbox).await })?;
        self.gate.finish()
    }

    async fn serve(
        &mut self,
        mut agent: Agent,
        mut first_input: Option<Input>,
        socket: UdpSocket,
        mut inbox: UnboundedReceiver<News>,
    ) -> io::Result<()> {
        socket.writable().await?;
        let (mut datagram, mut effects) = ([0; Key::LONGEST_DATAGRAM], Vec::new());
        loop {
            let until_tick = agent.next_tick().since(now());
            // In this order, so that a flood of packets delays no round.
            let input = tokio::select! {
                biased;
                () = async {}, if first_input.is_some() => first_input.take(),
                () = async {}, if until_tick.is_zero() => Some(Input::Tick),
                () = sleep(until_tick) => None,
                Some(news) = inbox.recv() => Some(self.take(news)),
                received = socket.recv_from(&mut datagram) => received.ok().and_then(|(length, from)| {
                    Some(Input::Message(self.key.as_ref()?.open(&datagram[..length])?, from))
                }),
            };
            let mut inputs = VecDeque::from_iter(input);
            while let Some(input) = inputs.pop_front() {
                agent.step(input, now(), &mut effects);
                for effect in effects.drain(..) {
                    if effect == Effect::Exit {
                        return Ok(());
                    }
                    inputs.extend(self.carry_out(effect, &socket));
                }
            }
        }
    }

    fn take(&mut self, news: News) -> Input {
        match news {
            News::Input(input) => input,
            // The last key stays in use, as the agent needs its witnesses until it has disarmed.
            News::Key(key) => Input::Key(key.map(|key| self.key.insert(*key).id.clone())),
        }
    }

    /// Returns what came of the effect, if that is known at once.
    fn carry_out(&mut self, effect: Effect, socket: &UdpSocket) -> Option<Input> {
        match effect {
            // A datagram that cannot be sent at once is lost, as any may be.
            Effect::Send(message, to) => drop(socket.try_send_to(&self.key.as_ref()?.seal(&message), to)),
            Effect::Write(_) if self.saving == Saving::LeftStale => {
                return Some(Input::Written(Written::Unknown));
            }
            Effect::Write(write) => drop(self.writes.send(write)),
            Effect::Save(Some(memory)) => self.save(*memory),
            Effect::Save(None) => _ = self.file.remove(),
            Effect::Watchdog(command) => {
                return self.device.carry_out(command).map(Input::Watchdog);
            }
            Effect::Gate(command) => return self.gate.carry_out(command).map(Input::Gate),
            Effect::Exit => {}
        }
        None
    }

    fn save(&mut self, memory: Memory) {
        let Err(error) = self.file.save(memory, self.key.as_ref()) else {
            self.saving = Saving::Works;
            return;
        };
        if self.saving == Saving::Works {
            tracing::warn!("cannot write to --state-dir, so a restart would need the API server: {error}");
        }
        self.saving = if self.file.remove() { Saving::Fails } else { Saving::LeftStale };
    }
}
