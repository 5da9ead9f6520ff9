//! `status`: shows the leader, the policies, the nodes in trouble and the latest recoveries.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use serde::Serialize;

use super::{
    Connection,
    output::{BAD, BOLD, Output, PLAIN, Table, WARN, relative, say, style_of, word, word_or_dash, wrapped},
};
use crate::{
    api::{Condition, Evidence, Mode, Phase, PolicyStatus, Reason, Time},
    cluster::{ApiError, Cluster, Leader},
    model::{Name, Policy, Record},
};

const REFRESH: Duration = Duration::from_secs(2);
const MAX_NODES_SHOWN: usize = 20;
const MAX_RECENT: usize = 5;

/// Show the policies and every node in trouble, on one screen
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  node-recovery status --watch\n  node-recovery status -o json | jq '.nodes[] | select(.phase == \"Held\")'"
)]
pub struct Status {
    /// Keep the screen up to date
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Screen {
    leader: Option<Leader>,
    policies: Vec<PolicyLine>,
    nodes: Vec<NodeLine>,
    recent: Vec<NodeLine>,
}

#[derive(PartialEq, Serialize)]
struct PolicyLine {
    name: Name,
    mode: Mode,
    generation: i64,
    status: PolicyStatus,
}

#[derive(PartialEq, Serialize)]
struct NodeLine {
    name: String,
    policy: String,
    phase: Phase,
    reason: Reason,
    evidence: Option<Evidence>,
    /// When the recovery began or, if it is over, when it ended.
    since: Option<Time>,
    until: Option<Time>,
}

impl Status {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let cluster = connection.open().await?;
        let mut shown = Screen::read(&cluster).await?;
        let redraws = self.watch && self.output.is_for_people() && io::stdout().is_terminal();
        loop {
            if redraws {
                write!(io::stdout(), "\x1b[H\x1b[2J")?;
            }
            self.output.print_or_fail(&shown, |out| shown.write(out))?;
            if !self.watch {
                return Ok(());
            }
            shown = loop {
                tokio::time::sleep(REFRESH).await;
                match Screen::read(&cluster).await {
                    Ok(screen) if redraws || screen.differs_from(&shown) => break screen,
                    Ok(_) => {}
                    // Keep watching: the API server is most likely to be unreliable during an outage.
                    Err(error) if self.output.is_for_people() => say(BAD, &format!("Out of date: {error}"))?,
                    Err(error) => writeln!(io::stderr(), "out of date: {error}")?,
                }
            };
        }
    }
}

impl Screen {
    async fn read(cluster: &Cluster) -> Result<Self, ApiError> {
        let (policies, records) = tokio::try_join!(cluster.policies(), cluster.list::<Record>())?;
        let waiting = policies.iter().flat_map(|policy| {
            policy.status.nodes.iter().map(|node| NodeLine {
                name: node.name.clone(),
                policy: policy.name.to_string(),
                phase: node.phase,
                reason: node.reason,
                evidence: None,
                since: None,
                until: node.until,
            })
        });
        let mut nodes: BTreeMap<_, _> = waiting.map(|line| (line.name.clone(), line)).collect();
        let mut recent = Vec::new();
        for (spec, status) in records.into_iter().filter_map(|record| record.content) {
            let line = NodeLine {
                name: spec.node_name,
                policy: spec.policy_name,
                phase: status.phase,
                reason: status.reason,
                evidence: status.evidence,
                since: status.ended_at.or(Some(status.started_at)),
                until: status.waiting_until,
            };
            match status.ended_at {
                Some(_) => recent.push(line),
                None => drop(nodes.insert(line.name.clone(), line)),
            }
        }
        recent.sort_by_key(|line| Reverse(line.since));
        recent.truncate(MAX_RECENT);
        let line = |it: Policy| PolicyLine {
            name: it.name,
            mode: it.spec.mode,
            generation: it.generation,
            status: it.status,
        };
        Ok(Self {
            // Not everyone who may see policies may see Leases.
            leader: cluster.leader().await.ok().flatten(),
            policies: policies.into_iter().map(line).collect(),
            nodes: nodes.into_values().collect(),
            recent,
        })
    }

    fn differs_from(&self, other: &Self) -> bool {
        self.policies != other.policies || self.nodes != other.nodes
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (style, leader) = match &self.leader {
            Some(Leader { identity, renewed_at, .. }) => {
                let is_late = jiff::Timestamp::now().duration_since(renewed_at.0).as_secs() > 15;
                let style = if is_late { BAD } else { PLAIN };
                (style, format!("{identity}, last seen {}", relative(*renewed_at)))
            }
            None => (WARN, "none found. The operator is down, or runs without an election.".to_owned()),
        };
        wrapped(out, style, "Leader: ", &leader)?;
        writeln!(out)?;
        self.write_policies(out)?;
        writeln!(out)?;
        if self.nodes.is_empty() {
            writeln!(out, "No node is in trouble.")?;
        } else {
            write_nodes(out, "DUE", &self.nodes)?;
            // Such a node may look healthy, but it stays tainted until a person acts.
            let stranded =
                |node: &&NodeLine| matches!(node.reason, Reason::ClaimUnreadable | Reason::UpgradeRequired);
            for node in self.nodes.iter().filter(stranded).take(MAX_NODES_SHOWN) {
                wrapped(out, BAD, &format!("! {}: ", node.name), &node.reason.explain(&node.name))?;
            }
            writeln!(out, "\nFor what to do: {} explain NODE", super::program_name())?;
        }
        if !self.recent.is_empty() {
            writeln!(out, "\n{BOLD}Recently{BOLD:#}")?;
            write_nodes(out, "ENDED", &self.recent)?;
        }
        Ok(())
    }

    fn write_policies(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.policies.is_empty() {
            return wrapped(out, WARN, "", "There is no NodeRecoveryPolicy, so no node will be recovered.");
        }
        let mut table = Table::new(&["POLICY", "STATE", "NODES", "UNHEALTHY", "RECOVERING", "FENCING"]);
        for policy in &self.policies {
            let status = &policy.status;
            let is_current = status.observed_generation == policy.generation;
            let ready = status.condition(Condition::READY).filter(|_| is_current);
            let state = ready.map_or("NotSeenYet", |it| &it.reason);
            let fencing = status.condition(Condition::FENCING_READY).map_or("-", |it| &it.reason);
            let [nodes, unhealthy, recovering] =
                [status.governed_nodes, status.unhealthy_nodes, status.recovering_nodes].map(word_or_dash);
            table.row(PLAIN, &[&policy.name, &state, &nodes, &unhealthy, &recovering, &fencing]);
        }
        table.write(out)?;
        self.policies.iter().try_for_each(|policy| {
            let mut alarms = policy.status.conditions.iter().filter(|it| is_alarming(it));
            alarms.try_for_each(|alarm| wrapped(out, BAD, &format!("! {}: ", policy.name), &alarm.message))
        })
    }
}

fn is_alarming(condition: &Condition) -> bool {
    let alarms =
        [(Condition::STALLED, "True"), (Condition::STORM_HOLD, "True"), (Condition::FENCING_READY, "False")];
    alarms.contains(&(&condition.r#type, &condition.status)) || condition.reason == "Paused"
}

fn write_nodes(out: &mut dyn Write, since: &str, nodes: &[NodeLine]) -> io::Result<()> {
    let mut table = Table::new(&["NODE", "PHASE", "REASON", "EVIDENCE", since, "WAIT ENDS", "POLICY"]);
    for node in nodes.iter().take(MAX_NODES_SHOWN) {
        let [since, until] =
            [node.since, node.until].map(|time| time.map_or_else(|| "-".to_owned(), relative));
        let (phase, reason, evidence) = (word(node.phase), word(node.reason), word_or_dash(node.evidence));
        let style = style_of(node.phase);
        table.row(style, &[&node.name, &phase, &reason, &evidence, &since, &until, &node.policy]);
    }
    table.write(out)?;
    match nodes.len().saturating_sub(MAX_NODES_SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "and {more} more"),
    }
}
