//! The API types of node-recovery, a Kubernetes operator that brings StatefulSet pods and their volumes
//! back after a node dies.
//!
//! [`NodeRecoveryPolicy`] is what users write. The operator writes a [`NodeRecovery`] for each outage, and
//! a [`NodeWatchdog`] for each node's agent. All three work with `kube::Api`.
//!
//! Later releases add fields, so start from a type's default and change what you need:
//!
//! ```
#![doc = include_str!("../examples/policy.rs")]
//! ```

// Each module imports only from those below it in the table of `docs/architecture.md`.
mod agent;
mod api;
mod cli;
mod client;
mod cluster;
mod fence;
mod forecast;
mod logging;
mod manifest;
mod model;
mod operator;
mod plan;
mod report;
mod self_fencing;
mod setup;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod test_server;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

pub use self::api::{
    Arming, Authentication, Availability, BadDuration, Condition, Detail, Evidence, FencingProblem,
    FencingSpec, Following, GateSettings, GateSpec, GateStatus, GoDuration, HistorySpec, HttpMethod,
    HttpRead, HttpSpec, HttpSwitch, JobSpec, LimitsSpec, MaxUnhealthy, MethodSpec, Mode, NoSettings,
    NodeRecovery, NodeRecoveryPolicy, NodeSummary, NodeWatchdog, NodeWatchdogSpec, NodeWatchdogStatus,
    NotifyEvent, Operator, Others, Override, OverrideAction, Phase, PodEntry, PodFate, PodsSpec, PolicySpec,
    PolicyStatus, PowerOnAfter, Problem, ProxmoxSpec, Reason, RecordSpec, RecordStatus, RedfishSpec,
    ReleaseMode, ReleaseSpec, Replacement, Requirement, Selector, ShortOutage, SinkFormat, SinkSpec,
    TaintSpec, Time, TimelineEntry, Timeout, TimerRule, UnprovenMethod, VolumeEntry, VolumeFate, VolumesSpec,
    Wait, Warning, WarningReason, WatchdogSpec, WithoutProof, Witness,
};

/// The `main` of `node-recovery`. It is not part of the API.
#[doc(hidden)]
#[tokio::main(flavor = "current_thread")]
pub async fn run_cli() -> ExitCode {
    cli::complete_if_asked();
    cli::Cli::parse().execute().await.map_or_else(fail, |exit| ExitCode::from(exit as u8))
}

/// The `main` of `node-recovery-agent`. It is not part of the API.
#[doc(hidden)]
#[tokio::main(flavor = "current_thread")]
pub async fn run_agent() -> ExitCode {
    let agent::CommandLine { options, connection } = Parser::parse();
    agent::run(options, &connection, client::Cluster::with_token)
        .await
        .map_or_else(fail, |()| ExitCode::SUCCESS)
}

fn fail(error: anyhow::Error) -> ExitCode {
    // A reader such as `head` closed the pipe because it has read enough. That is not an error.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
