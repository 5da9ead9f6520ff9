//! `report`: a post-mortem of the outages that the records hold.

mod bars;
mod markdown;
mod timeline;

use std::io::Write;

use anyhow::ensure;
use jiff::Timestamp;
use serde::Serialize;

use super::operator::Operator;
use super::output::{self, Output};
use super::{duration_or_days, node_names};
use crate::api::{GoDuration, Mode, RecordSpec, RecordStatus, ShortOutage, Time};
use crate::client::Connection;
use crate::model::{Name, Policy};

/// Write a post-mortem: what failed, what was done and by whom, and how long each workload was down
#[derive(clap::Args)]
#[command(after_help = "\
Nodes that failed together are one incident. Under a policy that observes, it says what would have
been done, and how long the outages were that ended inside the grace period.

Examples:
  node-recovery report > post-mortem.md
  node-recovery report worker-3 --since 24h")]
pub struct Report {
    /// Only the incidents of these nodes
    #[arg(value_name = "NODE", value_parser = node_names::parse, add = node_names::completer())]
    nodes: Vec<String>,
    /// Only the incidents that stranded a pod of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Leave out the incidents that ended longer ago
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = duration_or_days)]
    since: GoDuration,
    #[arg(short, long, value_name = "FORMAT", default_value = "markdown")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Markdown,
    Json,
    Yaml,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PostMortem {
    since: Time,
    until: Time,
    /// The oldest incident comes first.
    incidents: Vec<Incident>,
    short_outages: Vec<ShortOutages>,
}

/// Nodes that failed together.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Incident {
    /// The earliest of the nodes' last heartbeats.
    silent_since: Time,
    /// `None` while one of their recoveries goes on.
    ended_at: Option<Time>,
    stranded: usize,
    serving: usize,
    /// The downtime of the pod that was down longest. `None` unless all pods that are wanted serve again.
    downtime: Option<GoDuration>,
    records: Vec<Record>,
}

#[derive(Serialize)]
struct Record {
    spec: RecordSpec,
    status: RecordStatus,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ShortOutages {
    policy: Name,
    mode: Mode,
    grace_period: GoDuration,
    /// The policy keeps only the longest, and may have dropped others.
    is_cut_short: bool,
    /// The longest outage comes first.
    outages: Vec<ShortOutage>,
}

impl Report {
    pub async fn execute(self, connection: &Connection) -> anyhow::Result<()> {
        let output = Output {
            output: match self.output {
                Format::Markdown => None,
                Format::Json => Some(output::Format::Json),
                Format::Yaml => Some(output::Format::Yaml),
            },
        };
        let cluster = connection.open().await?;
        let (warned, policies, records) = tokio::join!(
            Operator::warn_if_down(&cluster, output.is_for_people()),
            cluster.policies(),
            cluster.records()
        );
        let (_, policies, mut records) = (warned?, policies?, records?);
        for name in &self.nodes {
            let has_record = records.iter().any(|(spec, _)| spec.node_name == *name);
            ensure!(
                has_record || cluster.node(name).await.is_ok(),
                "there is no node {name:?}, and no record of one"
            );
        }
        let until = Time::in_seconds(Timestamp::now());
        let since = Time(until.0.checked_sub(self.since.0)?);
        let is_asked = |node: &String| self.nodes.is_empty() || self.nodes.contains(node);
        records.retain(|(spec, status)| !status.maintenance || self.nodes.contains(&spec.node_name));
        let has_namespace = |record: &Record| {
            self.namespace.as_ref().is_none_or(|it| record.status.pods.iter().any(|pod| pod.is_in(it)))
        };
        let mut incidents = Incident::all_of(records);
        incidents.retain(|it| {
            it.ended_at.is_none_or(|at| at >= since)
                && it.records.iter().any(|it| is_asked(&it.spec.node_name))
                && it.records.iter().any(has_namespace)
        });
        let short_outages = policies
            .into_iter()
            .map(|it| ShortOutages::of(it, |it| it.ended_at >= since && is_asked(&it.node)));
        let short_outages =
            short_outages.filter(|it| it.mode == Mode::Observe || !it.outages.is_empty()).collect();
        let post_mortem = PostMortem { since, until, incidents, short_outages };
        output.print(&post_mortem, |out: &mut dyn Write| markdown::write(out, &post_mortem))
    }
}

impl Incident {
    /// A drill is never part of a real failure, however close in time.
    fn all_of(mut records: Vec<(RecordSpec, RecordStatus)>) -> Vec<Self> {
        records.sort_by_key(|(_, status)| (status.is_drill(), status.failed_at()));
        let together = records.chunk_by(|(_, earlier), (_, later)| {
            earlier.is_drill() == later.is_drill() && earlier.failed_together_with(later)
        });
        let mut incidents = Vec::from_iter(together.map(Self::of));
        incidents.sort_by_key(|incident| incident.silent_since);
        incidents
    }

    fn of(records: &[(RecordSpec, RecordStatus)]) -> Self {
        let statuses = || records.iter().map(|(_, status)| status);
        let sum = |count: fn(&RecordStatus) -> Option<usize>| {
            statuses().filter_map(count).fold(0, usize::saturating_add)
        };
        let is_known = statuses().all(|it| it.stranded.is_some() && it.pods_missing().next().is_none());
        let mut listed =
            Vec::from_iter(records.iter().cloned().map(|(spec, status)| Record { spec, status }));
        listed.sort_by(|a, b| a.spec.node_name.cmp(&b.spec.node_name));
        Self {
            silent_since: statuses().map(RecordStatus::failed_at).min().unwrap_or_default(),
            ended_at: statuses()
                .map(|it| it.ended_at)
                .collect::<Option<Vec<_>>>()
                .and_then(|ends| ends.into_iter().max()),
            stranded: sum(|it| it.stranded),
            serving: sum(|it| it.serving),
            downtime: if is_known { statuses().filter_map(|it| it.downtime).max() } else { None },
            records: listed,
        }
    }
}

impl ShortOutages {
    fn of(policy: Policy, is_wanted: impl Fn(&ShortOutage) -> bool) -> Self {
        let is_cut_short = policy.status.short_outages.len() >= ShortOutage::MAX_KEPT;
        let mut outages = Vec::from_iter(policy.status.short_outages.into_iter().filter(is_wanted));
        outages.sort_by_key(|outage| std::cmp::Reverse(outage.lasted));
        Self {
            policy: policy.name,
            mode: policy.spec.mode,
            grace_period: policy.spec.grace_period,
            is_cut_short,
            outages,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Override, OverrideAction};

    #[test]
    fn a_drill_is_not_part_of_the_failure_around_it() {
        let record = |node: &str, second: i64, action: Option<OverrideAction>| {
            let overrides = Vec::from_iter(action.map(|action| Override {
                action,
                user: None,
                reason: None,
                time: None,
            }));
            let silent_since = Some(Time(Timestamp::constant(second, 0)));
            let spec = serde_json::from_value(
                serde_json::json!({"nodeName": node, "nodeUID": node, "policyName": "p"}),
            )
            .unwrap();
            (spec, RecordStatus { silent_since, overrides, ..RecordStatus::default() })
        };
        let records =
            vec![record("a", 0, None), record("b", 10, Some(OverrideAction::Drill)), record("c", 20, None)];
        let nodes =
            |incident: &Incident| String::from_iter(incident.records.iter().map(|it| &*it.spec.node_name));
        assert_eq!(Vec::from_iter(Incident::all_of(records).iter().map(nodes)), ["ac", "b"]);
    }
}
