//! A workload that keeps writing to its volume, and what its writes show.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::Workload;
use crate::stand_ins::UNLISTED_DRIVER;
use crate::wait::until;

/// As process 1 with no handler, the shell outlives SIGTERM for all of its grace period.
/// The uptime is the one clock that every node shares and nobody sets.
const WRITE: &str = r#"n=0; while :; do
    read -r now _ </proc/uptime; echo "$WRITER $n $now" >>/data/ledger; n=$((n + 1)); sleep 0.2
done"#;

/// A StatefulSet whose pods append their node, a sequence number and the time, five times a second.
pub fn writer(name: &str, replicas: usize) -> Workload {
    Workload::stateful_set(name, replicas).with_driver(UNLISTED_DRIVER).pod_spec(json!({
        "terminationGracePeriodSeconds": 2,
        "containers": [{
            "name": "main",
            "image": "lab.test/app:latest",
            "imagePullPolicy": "Never",
            "command": ["sh", "-c", WRITE],
            "env": [{"name": "WRITER", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }],
    }))
}

/// Whether the kernel has a process of any [`writer`] running on the node.
pub fn writes_on(node: &str) -> bool {
    let mark = format!("WRITER={node}");
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|process| fs::read(process.path().join("environ")).ok())
        .any(|variables| variables.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes()))
}

pub struct Ledger {
    file: PathBuf,
}

/// An unbroken run of one node's lines.
#[derive(Debug)]
struct Turn {
    node: String,
    first: f64,
    last: f64,
}

impl Ledger {
    pub(super) fn at(file: PathBuf) -> Self {
        Self { file }
    }

    /// The node of each turn at writing. Two writers at once show as turns that alternate.
    pub fn writers(&self) -> Vec<String> {
        turns(&self.text()).into_iter().map(|turn| turn.node).collect()
    }

    /// Waits for two seconds' worth of lines from a node, which is long enough for a second writer to show.
    pub async fn until_written_by(&self, node: &str) -> Result<()> {
        let count = || self.text().lines().filter(|line| line.split(' ').next() == Some(node)).count();
        until(&format!("{node} writes to {}", self.file.display()), || count() >= 10).await
    }

    /// Checks that one node wrote and then only the other, and returns the time between them.
    pub fn handover(&self, from: &str, to: &str) -> Result<Duration> {
        let turns = turns(&self.text());
        let writers: Vec<_> = turns.iter().map(|turn| &turn.node).collect();
        ensure!(writers == [from, to], "expected one writer at a time, but the turns were {writers:?}");
        Duration::try_from_secs_f64(turns[1].first - turns[0].last).context("the turns overlap")
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.file).unwrap_or_default()
    }
}

fn turns(ledger: &str) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    let entries = ledger.lines().filter_map(|line| {
        let mut words = line.split(' ');
        Some((words.next()?, words.nth(1)?.parse().ok()?))
    });
    for (node, time) in entries {
        match turns.last_mut() {
            Some(turn) if turn.node == node => turn.last = time,
            _ => turns.push(Turn { node: node.to_owned(), first: time, last: time }),
        }
    }
    turns
}
