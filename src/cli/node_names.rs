//! Nodes as arguments: written as kubectl writes them, and completed by the shell.

use std::convert::Infallible;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompletionCandidate};

use crate::client::Connection;

/// A shell hangs until it has its completions.
const COMPLETE_WITHIN: Duration = Duration::from_secs(3);

#[derive(clap::Parser)]
#[command(ignore_errors = true)]
struct Flags {
    #[command(flatten)]
    connection: Connection,
}

/// Accepts `NAME`, and the `node/NAME` that `kubectl get nodes -o name` prints.
pub fn parse(text: &str) -> Result<String, Infallible> {
    Ok(text.split_once('/').filter(|(kind, _)| is_node_kind(kind)).map_or(text, |(_, name)| name).to_owned())
}

pub fn is_node_kind(kind: &str) -> bool {
    matches!(&*kind.to_lowercase(), "no" | "node" | "nodes")
}

pub fn completer() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        // The engine calls this from within the program's own runtime, which cannot be blocked on.
        let names = std::thread::spawn(in_the_cluster).join().ok().flatten().unwrap_or_default();
        names.into_iter().map(CompletionCandidate::new).collect()
    })
}

#[tokio::main(flavor = "current_thread")]
async fn in_the_cluster() -> Option<Vec<String>> {
    let Flags { connection } =
        Flags::from_arg_matches(&Flags::command().get_matches_from(typed_flags())).ok()?;
    let list = async { connection.open().await.ok()?.node_names().await.ok() };
    tokio::time::timeout(COMPLETE_WITHIN, list).await.ok()?
}

/// The program's name, and those of the words typed so far that choose the cluster.
fn typed_flags() -> Vec<String> {
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let is_flag = |word: &str| ["--kubeconfig", "--context"].contains(&word);
    let is_kept = |at: &usize| {
        *at == 0 || is_flag(words[*at].split('=').next().unwrap_or_default()) || is_flag(&words[*at - 1])
    };
    (0..words.len()).filter(is_kept).map(|at| words[at].clone()).collect()
}
