//! What `status` shows, as data.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::api::{
    Detail, Evidence, GoDuration, Mode, Phase, PodFate, PolicyStatus, Reason, RecordSpec, RecordStatus, Time,
    Wait, Warning,
};
use crate::cli::operator::Operator;
use crate::cli::watchdogs::WatchdogLine;
use crate::client::{ApiError, Cluster};
use crate::cluster::Leader;
use crate::model::{Name, Node, Policy, WholeRecord};

const MAX_RECENT: usize = 5;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Screen {
    pub leader: Option<Leader>,
    /// Says that the operator is down, if it is.
    pub operator_down: Option<String>,
    /// While the operator is down: the nodes that are not Ready, and that it has not reported.
    pub unreported: Vec<Name>,
    pub policies: Vec<PolicyLine>,
    pub nodes: Vec<NodeLine>,
    pub recent: Vec<NodeLine>,
    /// Ended records with a warning that nobody has acknowledged, newest first. They matter even if many others have ended since.
    #[serde(skip)]
    pub warned: Vec<NodeLine>,
    pub workloads_down: Vec<WorkloadLine>,
    pub watchdogs: Vec<WatchdogLine>,
}

#[derive(PartialEq, Serialize)]
pub struct PolicyLine {
    pub name: Name,
    mode: Mode,
    pub generation: i64,
    pub status: PolicyStatus,
    #[serde(skip)]
    pub policy: Policy,
}

#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeLine {
    pub name: String,
    pub zone: Option<String>,
    pub policy: String,
    pub phase: Phase,
    pub reason: Reason,
    pub detail: Option<Detail>,
    pub evidence: Option<Evidence>,
    /// When the recovery began or, if it is over, when it ended.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub stranded: Option<usize>,
    pub serving: Option<usize>,
    pub downtime: Option<GoDuration>,
    pub left_off: bool,
    pub maintenance: bool,
    /// Some of its stateful pods, until its record follows them.
    pub pods_at_risk: Vec<String>,
    pub warnings: Vec<Warning>,
}

#[derive(PartialEq, Serialize)]
pub struct WorkloadLine {
    pub name: String,
    pub node: String,
    /// `None` for a pod that is no longer followed, and may serve by now.
    pub since: Option<Time>,
    pub message: String,
    /// The pod does not just wait for its turn, or for its node's hold to end.
    #[serde(skip)]
    is_stuck: bool,
}

impl Screen {
    pub async fn read(cluster: &Cluster, namespace: Option<&str>) -> Result<Self, ApiError> {
        let (policies, records, watchdogs, Operator { leader, alarm }) = tokio::join!(
            cluster.policies(),
            cluster.list(),
            WatchdogLine::list(cluster),
            Operator::find(cluster)
        );
        let (policies, records, watchdogs) = (policies?, records?, watchdogs?);
        let nodes = match alarm {
            Some(_) => cluster.list::<Node>().await?,
            None => WatchdogLine::nodes_in_doubt(cluster, &watchdogs, &policies).await?,
        };
        let watchdogs = WatchdogLine::of_all(&watchdogs, &nodes);
        let mut screen = Self { leader, operator_down: alarm, watchdogs, ..Self::of(policies, &records) };
        if screen.operator_down.is_some() {
            let reported = BTreeSet::from_iter(screen.nodes.iter().map(|it| &*it.name));
            let unreported = nodes.iter().filter(|node| !node.is_ready() && !reported.contains(&*node.name));
            screen.unreported = unreported.map(|node| node.name.clone()).collect();
        }
        if let Some(namespace) = namespace {
            let is_asked = |pod: &String| pod.split('/').next() == Some(namespace);
            screen.workloads_down.retain(|it| is_asked(&it.name));
            screen.nodes.iter_mut().for_each(|node| node.pods_at_risk.retain(is_asked));
        }
        Ok(screen)
    }

    pub fn of(policies: Vec<Policy>, stored: &[WholeRecord]) -> Self {
        let records = Vec::from_iter(stored.iter().flat_map(|record| &record.content));
        let unread =
            stored.iter().filter(|record| record.has_unread_concerns()).flat_map(|record| &record.content);
        let mut warned = Vec::from_iter(unread.map(NodeLine::of));
        warned.sort_by_key(|line| Reverse(line.since));
        let waiting = policies.iter().flat_map(|policy| {
            policy.status.nodes.iter().map(|node| NodeLine {
                name: node.name.clone(),
                zone: node.zone.clone(),
                policy: policy.name.to_string(),
                phase: node.phase,
                reason: node.reason,
                detail: node.detail.clone(),
                until: node.until,
                maintenance: node.maintenance,
                pods_at_risk: node.pods.clone(),
                ..NodeLine::default()
            })
        });
        let (open, mut ended): (Vec<_>, Vec<_>) =
            records.iter().copied().map(NodeLine::of).partition(|it| it.phase < Phase::Released);
        let mut nodes = BTreeMap::from_iter(waiting.map(|line| (line.name.clone(), line)));
        for line in open {
            // A record lists no pod until its node is due.
            let pods_at_risk = nodes.remove(&line.name).map(|it| it.pods_at_risk).unwrap_or_default();
            nodes.insert(line.name.clone(), NodeLine { pods_at_risk, ..line });
        }
        ended.retain(|line| !line.maintenance);
        ended.sort_by_key(|line| Reverse(line.since));
        let mut workloads_down = Vec::from_iter(records.iter().copied().flat_map(workloads_down));
        workloads_down.sort_by_key(|it| (!it.is_stuck, it.name.clone()));
        let line = |policy: Policy| PolicyLine {
            name: policy.name.clone(),
            mode: policy.spec.mode,
            generation: policy.generation,
            status: policy.status.clone(),
            policy,
        };
        Self {
            policies: policies.into_iter().map(line).collect(),
            nodes: nodes.into_values().collect(),
            warned,
            recent: ended.into_iter().take(MAX_RECENT).collect(),
            workloads_down,
            ..Self::default()
        }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        self.content() != other.content()
    }

    /// All but what changes with the time alone.
    fn content(&self) -> impl PartialEq {
        let Self { policies, nodes, workloads_down, unreported, watchdogs, operator_down, .. } = self;
        (policies, nodes, workloads_down, unreported, watchdogs, operator_down.is_some())
    }
}

impl NodeLine {
    fn of((spec, status): &(RecordSpec, RecordStatus)) -> Self {
        Self {
            name: spec.node_name.clone(),
            zone: spec.zone.clone(),
            policy: spec.policy_name.clone(),
            phase: status.phase,
            reason: status.reason,
            detail: status.detail.clone(),
            evidence: status.evidence,
            since: status.ended_at.or(Some(status.started_at)),
            until: status.waiting_until,
            stranded: status.stranded,
            serving: status.serving,
            downtime: status.downtime,
            left_off: status.left_off,
            maintenance: status.maintenance,
            pods_at_risk: Vec::new(),
            warnings: status.warnings.clone(),
        }
    }
}

/// A pod that is no longer followed is shown for as long as its node's recovery lasts.
fn workloads_down((spec, status): &(RecordSpec, RecordStatus)) -> impl Iterator<Item = WorkloadLine> {
    let pods = status.pods_missing().filter(|pod| status.ended_at.is_none() || pod.following.is_some());
    pods.map(|pod| {
        let takes_its_course =
            pod.following.is_some() && (pod.fate == PodFate::Pending || pod.fate.has_left());
        WorkloadLine {
            name: pod.name.clone(),
            node: spec.node_name.clone(),
            since: pod.following.is_some().then(|| status.down_since(pod)),
            message: status.cause(pod),
            is_stuck: !pod.wait().map_or(takes_its_course, Wait::is_routine),
        }
    })
}
