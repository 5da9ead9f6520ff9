//! Asking before a risky step.

use std::io::{self, Write};

use anyhow::{bail, ensure};

#[derive(clap::Args)]
pub struct Prompt {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Prompt {
    pub fn ask(&self, question: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            writeln!(io::stderr())?;
            bail!("cannot ask for confirmation, so nothing was changed; pass --yes to go ahead");
        }
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
