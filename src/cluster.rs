//! Makes every request to the Kubernetes API. This module decides nothing and never retries a write.
//!
//! `client` sends requests, `watch` runs watches, and `wire` parses objects into the model's types.
//! The other modules hold the requests of one caller each: `act` for the planner, `publish` for
//! reports, `lookup` for following replacements, `fencing` for fence methods, `watchdogs` for
//! NodeWatchdogs, `webhooks` for those in their way, `manual` for the CLI, `survey` for `preflight`, `access` for the permission check and
//! `election` for leader election.

mod access;
mod act;
mod client;
mod election;
mod fencing;
mod lookup;
mod manual;
mod pages;
mod publish;
mod survey;
mod transport;
mod watch;
mod watchdogs;
mod webhooks;
mod wire;

pub use client::{ApiError, Cluster, causes};
pub use election::{Election, Term};
pub use fencing::NamespacedClient;
pub use manual::Leader;
#[cfg(test)]
pub use wire::read;
