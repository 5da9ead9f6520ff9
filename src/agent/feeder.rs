//! The thread that runs the step function, feeds the device and talks to witnesses.

use std::{collections::VecDeque, io, net};

use tokio::{
    net::UdpSocket,
    runtime,
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
    time::{Instant, sleep_until},
};

use super::{Device, Log, News};
use crate::{
    model::Moment,
    watchdog::{
        Agent, Key,
        agent::{Effect, Identity, Input, StatusWrite},
    },
};

pub struct Feeder {
    pub device: Device,
    pub key: Option<Box<Key>>,
    pub writes: UnboundedSender<Box<StatusWrite>>,
    pub log: Log,
}

impl Feeder {
    pub fn run(
        self,
        identity: Identity,
        socket: net::UdpSocket,
        inbox: UnboundedReceiver<News>,
    ) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { self.serve(identity, UdpSocket::from_std(socket)?, inbox).await })
    }

    async fn serve(
        mut self,
        identity: Identity,
        socket: UdpSocket,
        mut inbox: UnboundedReceiver<News>,
    ) -> io::Result<()> {
        socket.writable().await?;
        let start = Instant::now();
        let mut agent = Agent::new(identity, Moment::default());
        let (mut datagram, mut effects) = ([0; Key::LONGEST_DATAGRAM], Vec::new());
        loop {
            // In this order, so that a flood of packets delays no round.
            let input = tokio::select! {
                biased;
                () = sleep_until(start + agent.next_round().since(Moment::default())) => Some(Input::Tick),
                Some(news) = inbox.recv() => Some(self.take(news)),
                received = socket.recv_from(&mut datagram) => received.ok().and_then(|(length, from)| {
                    Some(Input::Message(self.key.as_ref()?.open(&datagram[..length])?, from))
                }),
            };
            let mut inputs = VecDeque::from_iter(input);
            while let Some(input) = inputs.pop_front() {
                agent.step(input, Moment::default() + start.elapsed(), &mut effects);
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
            News::Key(key) => Input::Key(key.map(|key| self.key.insert(key).id.clone())),
        }
    }

    /// Returns what came of an effect on the device.
    fn carry_out(&mut self, effect: Effect, socket: &UdpSocket) -> Option<Input> {
        let failed = |problem| Input::DeviceChecked(Some(problem));
        match effect {
            // A datagram that cannot be sent at once is lost, as any may be.
            Effect::Send(message, to) => drop(socket.try_send_to(&self.key.as_ref()?.seal(&message), to)),
            Effect::Write(write) => drop(self.writes.send(write)),
            Effect::Inspect => return Some(Input::DeviceChecked(self.device.inspect().err())),
            Effect::Open => return Some(self.device.open().map_or_else(failed, Input::Opened)),
            Effect::Feed => return self.device.feed().err().map(failed),
            Effect::Disarm => match self.device.disarm() {
                Ok(()) => self.log.info("the watchdog is disarmed"),
                Err(problem) => self.log.warn(format!("cannot disarm the watchdog. {problem}")),
            },
            Effect::LetReset => {
                self.log.warn("the operator has ordered a reset, so the watchdog is no longer fed")
            }
            Effect::Exit => {}
        }
        None
    }
}
