//! A real Kubernetes control plane on loopback, whose nodes can be switched off.
//!
//! The lab knows the operator only as its users do: a binary, a chart, and objects in the API.
//! [`Lab`] is the place to start, and [`real`] adds real kubelets.
//!
//! etcd, the API server, the controller manager and the scheduler are real, with RBAC and NodeRestriction. Helm
//! installs the chart, and the real operator runs outside the cluster with a token of the chart's account.
//! The rest is in [`stand_ins`]. No container runs, and pods stop at once. By default a disk poses as one of
//! the EBS driver, so that the timer may move it, but it lets a second node attach, so that such a fault shows.
//!
//! # Writing a scenario
//!
//! ```text
//! let lab = Lab::start(Setup::workers(1)).await?;
//! let _operator = lab.start_operator().await?;
//! lab.apply_policy("default", json!({"gracePeriod": "3s"})).await?;
//! let db = Workload::stateful_set("db", 2);
//! lab.deploy("worker-1", &[&db]).await?;
//!
//! lab.machine("worker-1")?.power_off();
//! lab.until_moved(&[&db]).await?;
//! lab.finish()
//! ```
//!
//! Break the `worker-N` nodes with a [`Machine`]'s switches, and their pods move to the `spare-N` nodes.
//! [`Lab::finish`] fails if a disk was attached to two nodes, if a replacement pod was killed, or if the
//! operator was refused a request. [`Proxy`] puts faults between the operator and the API server, and
//! [`Cases`] lets several cases share one cluster.
//!
//! Each lab has one temporary folder and one process group. Both are removed when it ends, after a panic,
//! Ctrl-C or SIGKILL too.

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
