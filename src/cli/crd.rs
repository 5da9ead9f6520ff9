//! `crd`: prints the CustomResourceDefinitions.

use std::io::Write;

use anyhow::Context;

use crate::api::crd;

/// Print the CustomResourceDefinitions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  node-recovery crd | kubectl apply --server-side -f -")]
pub struct Crd {}

impl Crd {
    pub fn execute(self) -> anyhow::Result<()> {
        for (_, yaml) in crd::all().context("cannot write a CRD as YAML")? {
            write!(std::io::stdout(), "---\n{yaml}")?;
        }
        Ok(())
    }
}
