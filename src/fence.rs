//! Reads and switches machines' power, with one file for each fence method. The planner decides when.

mod error;
mod http;
mod job;
mod lockout;
mod redfish;
mod secret;
#[cfg(test)]
mod tests;
mod watchdog;
mod web;

use std::sync::Arc;

use futures::future::BoxFuture;

pub use self::{
    error::FenceError,
    secret::Secret,
    web::{HttpClients, explain_failure},
};
use self::{job::Jobs, web::Web};
use crate::{
    api::Method,
    cluster::{Cluster, NamespacedClient},
    model::{FenceCall, Power, Uid},
    watchdog::proof::Hearing,
};

type Answer<'a, T> = BoxFuture<'a, Result<T, FenceError>>;

/// What a probe brings back.
#[derive(Debug, PartialEq)]
pub enum Reading {
    Power(Power),
    /// Only the planner can tell what this means, as that depends on what it has seen before.
    Hearing(Box<Hearing>),
}

/// The calls of one fence method. Each method's file implements this for its settings type.
trait Driver: Sync {
    /// Reads the power state, and changes nothing.
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Answer<'a, Reading>;

    /// `Untold` means that the request was accepted, which proves nothing.
    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Answer<'a, Power>;

    fn power_on<'a>(&'a self, _: &'a Fencer, _: &'a FenceCall) -> Answer<'a, ()> {
        Box::pin(async { Err(FenceError::Unsupported) })
    }
}

fn driver(method: &Method) -> Result<&dyn Driver, FenceError> {
    match method {
        Method::Redfish(spec) => Ok(&**spec),
        Method::Http(spec) => Ok(&**spec),
        Method::Job(spec) => Ok(&**spec),
        Method::Watchdog(spec) => Ok(&**spec),
        Method::CloudShutdownTaint | Method::NodeDeleted => Err(FenceError::Unsupported),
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
        let (web, jobs) = (Web::new(client.clone(), web::DEADLINE), Jobs::new(client.clone()));
        Self { client, web: Arc::new(web), jobs: Arc::new(jobs) }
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
