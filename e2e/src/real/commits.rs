//! A client of PostgreSQL that commits all the time, and remembers what was acknowledged.
//!
//! Like the clients of a Service, it connects to each pod that turns Ready, and keeps a connection
//! for as long as that lasts.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube::ResourceExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{postgres, script};
use crate::View;
use crate::objects::PodExt;
use crate::wait::until;

const PAUSE: Duration = Duration::from_millis(20);
/// So many commits show that a server is at work, where one could be a late reply.
const ENOUGH: usize = 50;

pub struct Commits {
    log: Arc<Mutex<Log>>,
    client: JoinSet<()>,
}

#[derive(Default)]
struct Log {
    sent: u64,
    acknowledged: Vec<Commit>,
    /// The nodes whose server has broken off its connection.
    lost: BTreeSet<String>,
}

struct Commit {
    id: u64,
    node: String,
    at: Instant,
}

impl Commits {
    pub(super) fn start(view: View) -> Self {
        let (log, mut client) = (Arc::default(), JoinSet::new());
        client.spawn(connect_to_each_pod(view, Arc::clone(&log)));
        Self { log, client }
    }

    /// Waits until the server on a node has acknowledged a good many commits more.
    pub async fn until_acknowledged_by(&self, node: &str) -> Result<()> {
        let wanted = self.count(node) + ENOUGH;
        until(&format!("{node} acknowledges commits"), || self.count(node) >= wanted).await
    }

    /// Waits until the server on a node either does that, and returns true, or breaks off.
    pub async fn goes_on_serving(&self, node: &str) -> Result<bool> {
        let wanted = self.count(node) + ENOUGH;
        let what = format!("{node} acknowledges commits or breaks off");
        until(&what, || self.count(node) >= wanted || self.log().lost.contains(node)).await?;
        Ok(self.count(node) >= wanted)
    }

    pub fn has_lost_a_connection(&self) -> bool {
        !self.log().lost.is_empty()
    }

    /// The longest time in which no commit was acknowledged.
    pub fn downtime(&self) -> Duration {
        self.log().acknowledged.windows(2).map(|pair| pair[1].at - pair[0].at).max().unwrap_or_default()
    }

    /// Closes the connections, and returns the IDs of the commits that were acknowledged.
    pub(super) async fn stop(mut self) -> BTreeSet<u64> {
        self.client.shutdown().await;
        self.log().acknowledged.iter().map(|commit| commit.id).collect()
    }

    pub fn count(&self, node: &str) -> usize {
        self.log().acknowledged.iter().filter(|commit| commit.node == node).count()
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }
}

async fn connect_to_each_pod(mut view: View, log: Arc<Mutex<Log>>) {
    let (mut known, mut connections) = (BTreeSet::new(), JoinSet::new());
    loop {
        for pod in view.pods_of(postgres::NAME) {
            let address = pod.status.as_ref().and_then(|status| status.pod_ip.clone());
            if let (true, Some(node), Some(address)) = (pod.is_ready(), pod.node(), address)
                && known.insert(pod.uid())
            {
                let (node, log) = (node.to_owned(), log.clone());
                connections.spawn(async move {
                    let Err(error) = keep_committing(&node, &address, &log).await;
                    println!("The connection to {node} has ended: {error:#}");
                    log.lock().unwrap().lost.insert(node);
                });
            }
        }
        view.next_round().await;
    }
}

async fn keep_committing(node: &str, address: &str, log: &Mutex<Log>) -> Result<std::convert::Infallible> {
    let mut psql = Command::new(script("postgres.sh"))
        .args(["connect", address])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut statements = psql.stdin.take().expect("stdin is piped");
    let mut replies = BufReader::new(psql.stdout.take().expect("stdout is piped")).lines();
    loop {
        let id = {
            let mut log = log.lock().unwrap();
            log.sent += 1;
            log.sent
        };
        statements.write_all(format!("INSERT INTO commits VALUES ({id});\n").as_bytes()).await?;
        replies.next_line().await?.filter(|reply| reply == "INSERT 0 1").context("a commit failed")?;
        log.lock().unwrap().acknowledged.push(Commit { id, node: node.to_owned(), at: Instant::now() });
        sleep(PAUSE).await;
    }
}
