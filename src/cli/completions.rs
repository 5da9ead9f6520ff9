//! `completions`: prints a shell's completion script.

use std::io::Write;

use clap::CommandFactory;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(node-recovery completions bash)")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn execute(self) -> anyhow::Result<()> {
        // Generate into memory first, because the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "node-recovery", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}
