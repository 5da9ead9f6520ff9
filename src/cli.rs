//! The command line. Each command has a file, and the first group of modules is shared.

mod conflict;
mod fence_methods;
mod listener;
mod node_names;
mod operator;
mod output;
mod overrides;
mod prompt;
mod watchdogs;

mod ack;
mod cleanup;
mod completions;
mod confirm;
mod crd;
mod drill;
mod explain;
mod fence;
mod init;
mod pause;
mod preflight;
mod release;
mod report;
mod run;
mod status;
mod validate;

use clap::{Parser, Subcommand};

pub use self::completions::complete_if_asked;
use crate::agent;
use crate::api::GoDuration;
use crate::client::{Cluster, Connection};

const EXIT_CODES: &str = "\
Exit codes:
  0  done, and nothing to report
  1  an error, or a question that was answered with no
  2  a mistake on the command line
  3  findings: a pod would stay down, the operator is down, a policy is invalid, a drill has failed,
     or a node is tainted";

/// Brings StatefulSet pods and their volumes back after a Kubernetes node dies
#[derive(Parser)]
// The help names the program as it was called: directly, or as a kubectl plugin.
#[command(version, bin_name = program_name(), after_help = EXIT_CODES)]
pub struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Status(status::Status),
    Explain(explain::Explain),
    Report(report::Report),
    Init(init::Init),
    Preflight(preflight::Preflight),
    Validate(validate::Validate),
    Drill(drill::Drill),
    Fence(fence::Fence),
    Confirm(confirm::Confirm),
    Release(release::Release),
    Ack(ack::Ack),
    Pause(pause::Pause),
    Resume(pause::Resume),
    Cleanup(cleanup::Cleanup),
    RemoveGate(agent::RemoveGate),
    Run(run::Run),
    Agent(agent::Options),
    Crd(crd::Crd),
    Completions(completions::Completions),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Success = 0,
    Findings = 3,
}

impl Cli {
    pub async fn execute(self) -> anyhow::Result<Exit> {
        let connection = &self.connection;
        match self.command {
            Command::Preflight(command) => return command.execute(connection).await,
            Command::Validate(command) => return command.execute(),
            Command::Cleanup(command) => return command.execute(connection).await,
            Command::Drill(command) => return command.execute(connection).await,
            Command::Init(command) => command.execute(connection).await?,
            Command::Fence(command) => command.execute(connection).await?,
            Command::Ack(command) => command.execute(connection).await?,
            Command::Status(command) => command.execute(connection).await?,
            Command::Explain(command) => command.execute(connection).await?,
            Command::Report(command) => command.execute(connection).await?,
            Command::Confirm(command) => command.execute(connection).await?,
            Command::Release(command) => command.execute(connection).await?,
            Command::Pause(command) => command.execute(connection).await?,
            Command::Resume(command) => command.execute(connection).await?,
            Command::RemoveGate(command) => output::say(output::GOOD, command.execute(connection).await?)?,
            Command::Run(command) => command.execute(connection).await?,
            Command::Agent(options) => agent::run(options, connection, Cluster::new).await?,
            Command::Crd(command) => command.execute()?,
            Command::Completions(command) => command.execute()?,
        }
        Ok(Exit::Success)
    }
}

/// A policy's durations have no days, but `--since 7d` is what people type.
fn duration_or_days(text: &str) -> Result<GoDuration, &'static str> {
    let days = text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok());
    let in_hours = days.map(|days| format!("{}h", u32::from(days) * 24));
    in_hours
        .as_deref()
        .unwrap_or(text)
        .parse()
        .or(Err("must be a duration with a unit, such as 90s, 2h or 7d"))
}

fn program_name() -> &'static str {
    let called = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let is_plugin =
        called.file_name().and_then(|it| it.to_str()).is_some_and(|it| it.starts_with("kubectl-"));
    if is_plugin { "kubectl node-recovery" } else { "node-recovery" }
}
