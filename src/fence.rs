//! Reads and switches machines' power, with one file for each fence method. The planner decides when.

mod clients;
mod error;
mod http;
mod job;
mod lockout;
mod login;
mod memory;
mod proxmox;
mod redfish;
mod secret;
#[cfg(test)]
mod tests;
mod watchdog;
mod web;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;

pub use self::clients::{HttpClients, explain_failure};
pub use self::error::FenceError;
use self::job::Jobs;
pub use self::secret::Secret;
pub use self::watchdog::bind_for;
use self::web::Web;
use crate::api::{Method, with_called_methods};
use crate::client::{Cluster, NamespacedClient};
use crate::model::{FenceCall, Power, SystemUuid, Uid};
use crate::self_fencing::proof::Hearing;

type Pending<'a, T> = BoxFuture<'a, Result<T, FenceError>>;

/// What a probe brings back.
#[derive(Debug, PartialEq)]
pub enum Reading {
    Power(Power),
    /// The machine is on, and a power-off would fail for this reason.
    StuckOn(FenceError),
    /// Only the planner can tell what a hearing means, as that depends on what it has seen before.
    Hearing(Box<Hearing>),
}

/// The calls of one fence method. Each method's file implements this for its settings type.
trait Driver: Sync {
    /// Reads the power state, and changes nothing. For a machine that is on, the probe also finds out as far
    /// as it can whether a power-off would work.
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Reading>;

    /// `Untold` means that the request was accepted, which proves nothing.
    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Power>;

    fn power_on<'a>(&'a self, _: &'a Fencer, _: &'a FenceCall) -> Pending<'a, ()> {
        Box::pin(async { Err(FenceError::Unsupported) })
    }
}

macro_rules! declare_drivers {
    ($($(#[$doc:meta])* $key:ident: $name:ident($settings:ident) = $meaning:literal,)*) => {
        fn driver(method: &Method) -> Result<&dyn Driver, FenceError> {
            match method {
                $(Method::$name(settings) => Ok(&**settings),)*
                Method::CloudShutdownTaint | Method::NodeDeleted => Err(FenceError::Unsupported),
            }
        }
    };
}
with_called_methods!(declare_drivers);

impl Reading {
    /// For a machine that is on. `check` is the outcome of all that a power-off does but its last request.
    fn on<T>(check: Result<T, FenceError>) -> Self {
        check.map_or_else(Self::StuckOn, |_| Self::Power(Power::On))
    }
}

/// Cheap to clone. Any call may be dropped at any point.
#[derive(Clone)]
pub struct Fencer {
    client: NamespacedClient,
    web: Arc<Web>,
    jobs: Arc<Jobs>,
}

impl Fencer {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        let client = NamespacedClient::new(cluster, namespace);
        let (web, jobs) = (Web::new(client.clone()), Jobs::new(client.clone()));
        Self { client, web: Arc::new(web), jobs: Arc::new(jobs) }
    }

    pub fn set_leading(&self, is_leading: bool) {
        self.web.is_leading.store(is_leading, Ordering::Relaxed);
    }

    pub async fn probe(&self, call: &FenceCall) -> Result<Reading, FenceError> {
        driver(&call.method)?.probe(self, call).await
    }

    pub async fn power_off(&self, call: &FenceCall) -> Result<Power, FenceError> {
        driver(&call.method)?.power_off(self, call).await
    }

    pub async fn power_on(&self, call: &FenceCall) -> Result<(), FenceError> {
        driver(&call.method)?.power_on(self, call).await
    }

    /// Cancels a power-off that is still running after its call was dropped.
    pub async fn cancel_power_off(&self, node: &Uid) -> Result<(), FenceError> {
        self.jobs.cancel_power_off(node).await
    }
}

/// Only `Off` counts as off, because a machine that is shutting down or paused may still write.
fn power_named(state: &str) -> Power {
    if state == "Off" { Power::Off } else { Power::On }
}

fn uuid_of(call: &FenceCall) -> Result<SystemUuid, FenceError> {
    SystemUuid::parse(&call.system_uuid).ok_or(FenceError::NodeUnidentified)
}
