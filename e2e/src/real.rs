//! The lab's second tier: real kubelets and containers, with the shipped image and chart.
//!
//! It needs root. `docs/real-nodes.md` says how it is put together, and `e2e/real` has its scripts.

mod bmc;
mod enclosure;
mod host;
mod lab;
mod ledger;
mod network;
mod node;
pub mod products;
mod registry;

pub use bmc::{IpmiBmc, RedfishBmc};
pub use enclosure::Enclosure;
pub use lab::{RealLab, SPARE};
pub use ledger::{Ledger, writer, writes_on};
pub use network::HUB;
pub use registry::Registry;

use std::path::{Path, PathBuf};

/// Debian's own Python, which can import the modules from Debian's packages.
const PYTHON: &str = "/usr/bin/python3";

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("real").join(name)
}
