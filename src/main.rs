//! An operator that brings StatefulSet pods and their volumes back after a node dies.
//!
//! Imports run one way, from `cli` down to `api`; `docs/architecture.md` has the order.

mod agent;
mod api;
mod cli;
mod cluster;
mod control_loop;
mod controller;
mod fence;
mod forecast;
mod manifest;
mod model;
mod plan;
mod random;
mod report;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod test_server;
mod watchdog;
mod webhook;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let error = match cli::Cli::parse().execute().await {
        Ok(exit) => return ExitCode::from(exit as u8),
        Err(error) => error,
    };
    // A reader such as `head` closed the pipe because it has read enough. That is not an error.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
