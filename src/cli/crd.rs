//! `crd`: prints the CustomResourceDefinitions.

use std::io::Write;

use crate::api::crd;

/// Print the CustomResourceDefinitions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  node-recovery crd | kubectl apply --server-side -f -")]
pub struct Crd {}

impl Crd {
    pub fn execute(self) -> anyhow::Result<()> {
        for (_, yaml) in crd::all()? {
            write!(std::io::stdout(), "---\n{yaml}")?;
        }
        Ok(())
    }
}
