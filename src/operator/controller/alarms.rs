//! Asks the agents for their alarms, and passes those on.
//!
//! The operator speaks first, so that the alarms are replies. They then need no port, no Service and no
//! rule in a NetworkPolicy of their own.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::Witness;
use crate::client::NamespacedClient;
use crate::fence::bind_for;
use crate::logging::LastMessage;
use crate::model::Name;
use crate::self_fencing::Key;
use crate::self_fencing::message::{Alarm, Message};
use crate::self_fencing::rules::LISTEN_EVERY;

/// The replies to this many requests fit the socket's buffer.
const BATCH: usize = 50;
const BETWEEN_BATCHES: Duration = Duration::from_millis(10);
const REPLY_WITHIN: Duration = Duration::from_millis(500);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub struct Listener {
    client: NamespacedClient,
    agents: watch::Receiver<Vec<Witness>>,
    alarms: mpsc::Sender<Alarm>,
    socket: Option<UdpSocket>,
    key: Option<Key>,
    /// The nodes whose agents have yet to reply.
    awaited: BTreeSet<Name>,
}

impl Listener {
    pub fn new(
        client: NamespacedClient,
        agents: watch::Receiver<Vec<Witness>>,
        alarms: mpsc::Sender<Alarm>,
    ) -> Self {
        Self { client, agents, alarms, socket: None, key: None, awaited: BTreeSet::new() }
    }

    pub async fn run(mut self) -> Infallible {
        let mut last_error = LastMessage::default();
        loop {
            let (began, agents) = (Instant::now(), self.agents.borrow_and_update().clone());
            if let Err(error) = self.ask(&agents).await {
                if last_error.is_new(&error) {
                    tracing::warn!(%error, "cannot listen for the agents' alarms, so a gate's proof waits for the Lease");
                }
                sleep(TRY_AGAIN_AFTER).await;
                continue;
            }
            let mut changes = self.agents.clone();
            tokio::select! {
                () = self.listen_until(began + LISTEN_EVERY) => {}
                Ok(()) = changes.changed() => {}
            }
        }
    }

    /// An agent that replies to neither of two requests raises an alarm about its own node. If every agent is
    /// down, no witness is left to do that.
    async fn ask(&mut self, agents: &[Witness]) -> io::Result<()> {
        let Some(first) = agents.first() else { return Ok(()) };
        // The last key stays in use while the API server is away.
        if let Ok(key) = self.client.agent_key().await {
            self.key = key;
        }
        let request =
            self.key.as_ref().ok_or_else(|| io::Error::other("there is no key"))?.seal(&Message::Listen);
        let has_family = |own: SocketAddr| own.is_ipv4() == first.address.is_ipv4();
        if !self.socket.as_ref().is_some_and(|it| it.local_addr().is_ok_and(has_family)) {
            self.socket = Some(bind_for(first.address).await?);
        }

        self.awaited = agents.iter().map(|it| it.node.clone().into()).collect();
        for _ in 0..2 {
            for batch in agents.chunks(BATCH) {
                for agent in batch.iter().filter(|it| self.awaited.contains(&*it.node)) {
                    // A request that cannot be sent gets no reply, which is all that matters.
                    if let Some(socket) = &self.socket {
                        _ = socket.send_to(&request, agent.address).await;
                    }
                }
                self.listen_until(Instant::now() + BETWEEN_BATCHES).await;
            }
            if !self.awaited.is_empty() {
                self.listen_until(Instant::now() + REPLY_WITHIN).await;
            }
        }
        for node in std::mem::take(&mut self.awaited) {
            _ = self.alarms.send(Alarm { witness: node.clone(), node }).await;
        }
        Ok(())
    }

    async fn listen_until(&mut self, end: Instant) {
        let Some((socket, key)) = self.socket.as_ref().zip(self.key.as_ref()) else {
            return tokio::time::sleep_until(end).await;
        };
        let mut datagram = [0; Key::LONGEST_DATAGRAM];
        while let Ok(received) = timeout_at(end, socket.recv(&mut datagram)).await {
            match received.ok().and_then(|length| key.open(&datagram[..length])) {
                Some(Message::Listening(node)) => _ = self.awaited.remove(&node),
                Some(Message::Alarm(alarm)) => _ = self.alarms.send(alarm).await,
                _ => {}
            }
        }
    }
}
