//! The lab's second tier: real kubelets and containers, with the shipped image and chart.
//!
//! It needs root, and `e2e/real` has its scripts.
//!
//! Each of the three nodes is a kubelet, containerd and runc in namespaces of its own. A power cut unplugs its
//! cable and kills its processes, and a partition only takes it off the bridge. There is no kube-proxy or DNS.
//! Outside the Ceph tests, a disk is a folder that every node can reach, even in a partition.
//!
//! The image is built from the Dockerfile by buildah, on base images made from this machine's own files. It is
//! kept in the lab's cache, so test one checkout at a time, or give each its own `XDG_CACHE_HOME`.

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
