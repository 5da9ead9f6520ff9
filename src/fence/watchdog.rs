//! The `watchdog` and `gate` methods: read a node's NodeWatchdog live, and ask the witnesses that it names.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryFutureExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Driver, FenceError, Fencer, Pending, Reading};
use crate::api::{GateSpec, WATCHDOG_KIND, WatchdogSpec, Witness};
use crate::client::agent_key_in;
use crate::model::{FenceCall, Moment, Power, Watchdog};
use crate::self_fencing::caller::{Caller, Heard};
use crate::self_fencing::message::{self, Message, Question, Testimony};
use crate::self_fencing::proof::Hearing;
use crate::self_fencing::{Key, rules};

const DEADLINE: Duration = Duration::from_secs(2);
const RESEND_AFTER: Duration = Duration::from_millis(200);
/// Once a majority has answered, a witness that is dead must not delay the proof by much.
const WAIT_FOR_THE_REST: Duration = Duration::from_millis(100);

/// Both kinds of self-fence are called alike.
trait SelfFence: Sync {}
impl SelfFence for WatchdogSpec {}
impl SelfFence for GateSpec {}

impl<T: SelfFence> Driver for T {
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Reading> {
        Box::pin(async {
            let client = &fencer.client;
            // The key comes first: with no agents installed, the operator may not read a NodeWatchdog.
            let secret = fencer.web.secrets.find(Key::SECRET).await;
            let secret = secret.map_err(|it| FenceError::api("read", "Secret", Key::SECRET, it))?;
            let key = secret.and_then(agent_key_in).ok_or(FenceError::NoAgents)?;
            let object = *client
                .cluster
                .watchdog(&call.node)
                .await
                .map_err(|it| FenceError::api("read", WATCHDOG_KIND, &call.node, it))?
                .ok_or(FenceError::NoAgents)?;
            // A check has time to find out whether every witness answers.
            let is_awaited = call.silence.is_some() || call.is_urgent;
            let enough = if is_awaited { rules::needed_for_proof } else { std::convert::identity };
            let enough = enough(object.status.witnesses.len());
            let kubelet =
                object.status.address.zip(call.kubelet_port).filter(|_| is_awaited && object.has_gate());
            let kubelet = kubelet.map(|(agent, port)| SocketAddr::new(agent.ip(), port.get()));
            Ok(Reading::Hearing(Box::new(hear_witnesses(object, &key, enough, kubelet).await)))
        })
    }

    /// The probes that follow pass the order on to the witnesses.
    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Power> {
        Box::pin(async {
            let ordered = fencer.client.cluster.order_reset(&call.node, &call.boot_id).await;
            ordered.map_err(|cause| FenceError::api("write", WATCHDOG_KIND, &call.node, cause))?;
            Ok(Power::Untold)
        })
    }
}

/// The kubelet gets as long to accept a connection as the last witnesses get to answer.
async fn hear_witnesses(object: Watchdog, key: &Key, enough: usize, kubelet: Option<SocketAddr>) -> Hearing {
    let witnesses = &object.status.witnesses;
    let mut calls = FuturesUnordered::new();
    for witness in witnesses {
        calls.push(ask(witness, &object, key).map_ok(move |testimony| (witness, testimony)));
    }
    let (mut heard, mut deadline) = (Vec::new(), Instant::now() + DEADLINE);
    let mut unheard = Vec::from_iter(witnesses.iter().map(|witness| witness.node.clone()));
    let mut knocks = FuturesUnordered::from_iter(kubelet.map(TcpStream::connect));
    let mut kubelet_answers = false;
    while !calls.is_empty() || !knocks.is_empty() {
        tokio::select! {
            biased;
            Some(knock) = knocks.next() => kubelet_answers = knock.is_ok(),
            Some(result) = calls.next() => if let Ok((witness, testimony)) = result {
                unheard.retain(|node| *node != witness.node);
                heard.push((testimony, Instant::now()));
            },
            () = sleep_until(deadline) => break,
        }
        if heard.len() >= enough {
            deadline = deadline.min(Instant::now() + WAIT_FOR_THE_REST);
        }
    }
    drop(calls);
    let as_of_now = |(it, at): (Testimony, Instant)| Testimony {
        quiet_for: it.quiet_for.saturating_add(at.elapsed()),
        ..it
    };
    Hearing {
        object,
        key_id: key.id.clone(),
        testimonies: heard.into_iter().map(as_of_now).collect(),
        unheard,
        kubelet_answers,
    }
}

/// A socket of the peer's IP family.
pub async fn bind_for(peer: SocketAddr) -> io::Result<UdpSocket> {
    let any = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    UdpSocket::bind(SocketAddr::new(any, 0)).await
}

/// Asks until the witness answers, or the network says that it cannot.
async fn ask(witness: &Witness, object: &Watchdog, key: &Key) -> io::Result<Testimony> {
    let socket = bind_for(witness.address).await?;
    socket.connect(witness.address).await?;
    let mut caller = Caller::new(object.node.clone(), getrandom::u64()?);
    let question = Question::testify(object);
    let (mut datagram, unused_time) = ([0; Key::LONGEST_DATAGRAM], Moment::default());
    loop {
        socket
            .send(&key.seal(&Message::Request(caller.call(witness, question.clone(), unused_time))))
            .await?;
        let resend_at = Instant::now() + RESEND_AFTER;
        while let Ok(length) = timeout_at(resend_at, socket.recv(&mut datagram)).await {
            let Some(Message::Reply(reply)) = key.open(&datagram[..length?]) else { continue };
            match caller.hear(reply, unused_time) {
                Some(Heard::AskAgain(request)) => {
                    _ = socket.send(&key.seal(&Message::Request(request))).await?
                }
                Some(Heard::Answer(message::WitnessAnswer::Testimony(testimony))) => return Ok(testimony),
                _ => {}
            }
        }
    }
}
