//! The requests that the operator and the command line make to the Kubernetes API. This module decides
//! nothing and never retries a write.
//!
//! Each file adds one caller's requests to [`crate::client::Cluster`]. `wire` parses the objects.

mod access;
mod act;
mod election;
mod facts;
mod fencing;
mod lookup;
mod manual;
mod pages;
mod publish;
mod requests;
mod survey;
mod watch;
mod watchdogs;
mod webhooks;
mod wire;
mod workloads;

pub use election::{Election, Term};
pub use manual::Leader;
#[cfg(test)]
pub use wire::read;
