//! A real Kubernetes control plane on loopback, whose nodes can be switched off.
//!
//! The lab knows the operator only as its users do: a binary, a chart, and objects in the API.
//! [`Lab`] is the place to start, and `docs/lab.md` says what is real and what stands in.

pub mod agents;
pub mod audit;
mod cases;
pub mod chart;
pub mod chat;
pub mod cli;
pub mod cluster;
mod control_plane;
mod dump;
mod lab;
pub mod objects;
pub mod operator;
mod port;
pub mod power;
pub mod programs;
pub mod prometheus;
pub mod proxy;
pub mod real;
mod replacements;
pub mod reports;
pub mod sandbox;
pub mod stand_ins;
mod steps;
mod timings;
mod usage;
mod view;
pub mod wait;
pub mod workload;

pub use agents::Agents;
pub use cases::Cases;
pub use cluster::Cluster;
pub use control_plane::ControlPlane;
pub use lab::{Lab, Setup};
pub use operator::Operator;
pub use port::Port;
pub use programs::Programs;
pub use proxy::Proxy;
pub use reports::Report;
pub use stand_ins::{Disks, Machine};
pub use timings::{RateLimits, Timings};
pub use usage::Usage;
pub use view::View;
pub use workload::Workload;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
