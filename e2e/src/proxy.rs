//! A loopback proxy that puts faults between the operator and the API server.
//!
//! It speaks plain HTTP to the operator and has no credentials of its own, so RBAC and the audit
//! log still see the operator's token.

mod call;
mod relay;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use self::call::Call;
use self::relay::{Applied, Relay, Rule};
use crate::{ControlPlane, Operator};

/// For [`Proxy::inject`]: until the fault is lifted.
pub const ALWAYS: usize = usize::MAX;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers 429 with this `Retry-After`.
    Throttle(Duration),
    /// Answers 500.
    Fail,
    /// Answers 404 with a body of its own, like a gateway that has lost its route.
    NoRoute,
    /// Lets the API server apply the request, then closes the connection with no reply.
    LoseReply,
    /// Neither passes the request on nor answers, until the fault is lifted.
    Hold,
}

pub struct Injection(usize);

pub struct Proxy {
    address: SocketAddr,
    relay: Arc<Relay>,
    _server: JoinSet<()>,
}

/// Lets recovery writes through one at a time, so that a crash happens exactly between two of them.
pub struct Turnstile(mpsc::UnboundedReceiver<Applied>);

impl Proxy {
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let mut config = plane.admin_config().await?;
        config.auth_info = Default::default();
        config.default_retry = false;
        let relay = Arc::new(Relay::new(Client::try_from(config)?));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let mut server = JoinSet::new();
        server.spawn(relay.clone().serve(listener));
        Ok(Self { address, relay, _server: server })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The calls so far that pass a test, in the order of arrival.
    pub fn calls(&self, test: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.relay.calls.lock().unwrap().iter().filter(|call| test(call)).cloned().collect()
    }

    /// Gives the fault to the next `times` calls that pass the test.
    pub fn inject(
        &self,
        fault: Fault,
        times: usize,
        test: impl Fn(&Call) -> bool + Send + 'static,
    ) -> Injection {
        let mut rules = self.relay.rules.lock().unwrap();
        rules.push(Rule { fault, times, test: Box::new(test), lifted: Default::default() });
        Injection(rules.len() - 1)
    }

    pub fn lift(&self, injection: Injection) {
        self.relay.rules.lock().unwrap()[injection.0].lifted.send_replace(true);
    }

    /// The open connections stay open, and never carry another byte. New ones work.
    pub fn silence_open_connections(&self) {
        self.relay.silence.send_replace(false);
    }

    /// New connections are accepted and silent too, until [`Self::serve_new_connections`].
    pub fn silence_all_connections(&self) {
        self.relay.silence.send_replace(true);
    }

    pub fn serve_new_connections(&self) {
        self.silence_open_connections();
    }

    /// Resets the connections whose latest request was a list or a watch of this resource.
    pub fn reset_watch_of(&self, resource: &'static str) {
        self.relay.resets.send_replace(resource);
    }

    /// Call it before the operator starts.
    pub async fn turnstile(&self) -> Turnstile {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.relay.turnstile.lock().await = Some(sender);
        Turnstile(receiver)
    }
}

impl Turnstile {
    /// Kills the operator when a write that `is_fatal` picks has been applied, before it is answered.
    pub async fn kill_after(
        mut self,
        operator: Operator,
        mut is_fatal: impl FnMut(&Call) -> bool,
    ) -> Result<Call> {
        loop {
            let (write, go_on) = self.0.recv().await.context("the proxy has stopped")?;
            if is_fatal(&write) {
                self.0.close();
                drop(operator);
                return Ok(write);
            }
            // The operator may have abandoned the call.
            let _ = go_on.send(());
        }
    }
}
