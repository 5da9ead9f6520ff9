//! Reads and switches machines' power: one file per method. When to do so is the planner's business.

mod error;
mod http;
mod job;
mod lockout;
mod redfish;
mod secret;
#[cfg(test)]
mod tests;
mod web;

use std::sync::Arc;

pub use error::FenceError;
use futures::future::BoxFuture;

use self::{job::Jobs, web::Web};
use crate::{
    api::Method,
    cluster::{Cluster, Home},
    model::{FenceCall, Power, Uid},
};

type Call<'a, T> = BoxFuture<'a, Result<T, FenceError>>;

/// What a method does. Its file implements this for its API type.
trait Driver: Sync {
    /// Changes nothing.
    fn probe<'a>(&'a self, fencer: &'a Fencer, device: &'a FenceCall) -> Call<'a, Power>;

    /// `Untold` means that the request was accepted, which proves nothing.
    fn power_off<'a>(&'a self, fencer: &'a Fencer, device: &'a FenceCall) -> Call<'a, Power>;

    fn power_on<'a>(&'a self, _: &'a Fencer, _: &'a FenceCall) -> Call<'a, ()> {
        Box::pin(async { Err(FenceError::NoSuchSwitch) })
    }
}

fn driver(method: &Method) -> Result<&dyn Driver, FenceError> {
    match method {
        Method::Redfish(spec) => Ok(&**spec),
        Method::Http(spec) => Ok(&**spec),
        Method::Job(spec) => Ok(&**spec),
        Method::CloudShutdownTaint | Method::NodeDeleted => Err(FenceError::NoSuchSwitch),
    }
}

/// Cheap to clone. Any call may be dropped at any point.
#[derive(Clone)]
pub struct Fencer {
    web: Arc<Web>,
    jobs: Arc<Jobs>,
}

impl Fencer {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        let home = Home::new(cluster, namespace);
        Self { web: Arc::new(Web::new(home.clone(), web::DEADLINE)), jobs: Arc::new(Jobs::new(home)) }
    }

    pub async fn probe(&self, device: &FenceCall) -> Result<Power, FenceError> {
        driver(&device.method)?.probe(self, device).await
    }

    pub async fn power_off(&self, device: &FenceCall) -> Result<Power, FenceError> {
        driver(&device.method)?.power_off(self, device).await
    }

    pub async fn power_on(&self, device: &FenceCall) -> Result<(), FenceError> {
        driver(&device.method)?.power_on(self, device).await
    }

    /// Stops a power-off that has outlived its call.
    pub async fn cancel_power_off(&self, node: &Uid) -> Result<(), FenceError> {
        self.jobs.cancel_power_off(node).await
    }
}

/// A machine that is on its way down, or paused, may still write.
fn power_named(state: &str) -> Power {
    if state == "Off" { Power::Off } else { Power::On }
}
