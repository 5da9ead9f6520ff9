//! The lab's second tier: real kubelets and containers, with the shipped image and chart.
//!
//! It needs root. `docs/real-nodes.md` says how it is put together, and `e2e/real` has its scripts.

mod bmc;
mod ceph;
mod commits;
mod enclosure;
mod family;
mod guest;
mod host;
mod lab;
mod ledger;
mod network;
mod node;
mod postgres;
pub mod products;
mod registry;
mod tap;

pub use bmc::{IpmiBmc, ProxmoxHost, RedfishBmc};
pub use ceph::Ceph;
pub use commits::Commits;
pub use enclosure::Enclosure;
pub use guest::{Guest, Kernel};
pub use lab::{RealLab, SHORT_TIMINGS, SPARE};
pub use ledger::{Ledger, writer, writes_on};
pub use network::{HUB, shell};
pub use postgres::{Damage, Postgres};
pub use registry::Registry;
pub use tap::Tap;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::programs::debian;

/// Debian's own Python, which can import the modules from Debian's packages.
const PYTHON: &str = "/usr/bin/python3";

/// What this machine lacks of Ceph and PostgreSQL, which the lab lays under `/usr` in its own mount
/// namespaces. Installing them would start their services.
fn more_of_usr() -> Result<PathBuf> {
    let packages = ["ceph-mon", "ceph-osd", "rbd-fuse", "postgresql"];
    Ok(debian::unpack_missing("ceph-and-postgresql", &packages)?.join("usr"))
}

pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("real").join(name)
}
