//! The binaries that cargo installs. These sort first, so that other scenarios run while they compile.

use anyhow::Result;
use lab::real::{Enclosure, products};
use lab::{Lab, Setup, Workload};

use crate::quick_policy;

#[test]
fn the_binary_installed_from_git_runs_a_recovery() -> Result<()> {
    runs_a_recovery("git")
}

#[test]
fn the_binary_installed_from_the_crate_runs_a_recovery() -> Result<()> {
    runs_a_recovery("crate")
}

/// The binary runs outside the cluster, so stand-in kubelets are enough.
fn runs_a_recovery(origin: &str) -> Result<()> {
    Enclosure::default().after_binaries().with("NODE_RECOVERY_BIN", products::binary(origin)?).run(
        async || {
            let lab = Lab::start(Setup::workers(1)).await?;
            let _operator = lab.start_operator().await?;
            lab.apply_policy("default", quick_policy()).await?;
            let db = Workload::stateful_set("db", 1);
            lab.deploy("worker-1", &[&db]).await?;

            lab.machine("worker-1")?.power_off();
            lab.until_moved(&[&db]).await?;
            lab.machine("worker-1")?.power_on();
            lab.until_released("worker-1").await?;
            lab.finish()
        },
    )
}
