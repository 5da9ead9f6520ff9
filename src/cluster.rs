//! All Kubernetes I/O. Nothing here decides anything, and nothing here retries a write.

mod access;
mod act;
mod client;
mod election;
mod fencing;
mod manual;
mod publish;
mod transport;
mod watch;
mod wire;

pub use client::{ApiError, Cluster, causes};
pub use election::{Election, Term};
pub use fencing::Home;
pub use manual::Leader;
pub use watch::News;
