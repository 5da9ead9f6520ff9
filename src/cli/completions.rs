//! `completions`: prints a shell's completion script, which asks this program for each completion.

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::CompleteEnv;
use clap_complete::env::Shells;

const PROGRAM: &str = "node-recovery";
/// The script sets this variable when it asks.
const VARIABLE: &str = "NODE_RECOVERY_COMPLETE";

/// Print a shell's completion script, which also completes the names of nodes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(node-recovery completions bash)")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn execute(self) -> anyhow::Result<()> {
        let shells = Shells::builtins();
        let shell = shells.completer(&self.shell.to_string()).context("this shell is not supported")?;
        Ok(shell.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut std::io::stdout())?)
    }
}

/// Exits once it has answered, if it is the script that has run this program.
pub fn complete_if_asked() {
    CompleteEnv::with_factory(super::Cli::command).var(VARIABLE).complete();
}
