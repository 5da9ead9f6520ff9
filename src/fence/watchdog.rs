//! The `watchdog` method: reads a node's NodeWatchdog live, and asks the witnesses that it names.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryFutureExt};
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use super::{Driver, FenceError, Fencer, Pending, Reading};
use crate::api::{WATCHDOG_KIND, WatchdogSpec, Witness};
use crate::model::{FenceCall, Moment, Power, Watchdog};
use crate::self_fencing::caller::{Caller, Heard};
use crate::self_fencing::message::{self, Message, Question, Testimony};
use crate::self_fencing::proof::Hearing;
use crate::self_fencing::{Key, rules};

const DEADLINE: Duration = Duration::from_secs(2);
const RESEND_AFTER: Duration = Duration::from_millis(200);
/// Once a majority has answered, a witness that is dead must not delay the proof by much.
const WAIT_FOR_THE_REST: Duration = Duration::from_millis(100);

impl Driver for WatchdogSpec {
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Reading> {
        Box::pin(async {
            let client = &fencer.client;
            let key =
                client.agent_key().await.map_err(|it| FenceError::api("read", "Secret", Key::SECRET, it))?;
            let key = key.ok_or(FenceError::NoAgents)?;
            let object = client.cluster.watchdog(&call.node).await;
            let object = *object
                .map_err(|it| FenceError::api("read", WATCHDOG_KIND, &call.node, it))?
                .ok_or(FenceError::NoAgents)?;
            // A check has time to find out whether every witness answers.
            let enough =
                if call.silence.is_some() { rules::needed_for_proof } else { std::convert::identity };
            let enough = enough(object.status.witnesses.len());
            Ok(Reading::Hearing(Box::new(hear_witnesses(object, &key, enough).await)))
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

async fn hear_witnesses(object: Watchdog, key: &Key, enough: usize) -> Hearing {
    let witnesses = &object.status.witnesses;
    let mut calls = FuturesUnordered::new();
    for witness in witnesses {
        calls.push(ask(witness, &object, key).map_ok(move |testimony| (witness, testimony)));
    }
    let (mut heard, mut deadline) = (Vec::new(), Instant::now() + DEADLINE);
    let mut unheard = Vec::from_iter(witnesses.iter().map(|witness| witness.node.clone()));
    while let Ok(Some(result)) = timeout_at(deadline, calls.next()).await {
        if let Ok((witness, testimony)) = result {
            unheard.retain(|node| *node != witness.node);
            heard.push((testimony, Instant::now()));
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
    }
}

/// Asks until the witness answers, or the network says that it cannot.
async fn ask(witness: &Witness, object: &Watchdog, key: &Key) -> io::Result<Testimony> {
    let any =
        if witness.address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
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
