//! What `status` shows, as data.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::api::{
    Detail, Evidence, GoDuration, Mode, Phase, PodFate, PolicyStatus, Reason, RecordSpec, RecordStatus, Time,
    Wait, Warning,
};
use crate::cli::operator::Operator;
use crate::cli::watchdogs::WatchdogLine;
use crate::client::{ApiError, Cluster};
use crate::cluster::Leader;
use crate::model::{Name, Node, Policy};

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
    /// Ended records with a warning, newest first. They matter even if many others have ended since.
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
    pub async fn read(cluster: &Cluster) -> Result<Self, ApiError> {
        let (policies, records, watchdogs) =
            tokio::try_join!(cluster.policies(), cluster.records(), WatchdogLine::of_all(cluster))?;
        let Operator { leader, alarm } = Operator::find(cluster).await;
        let mut screen = Self { leader, operator_down: alarm, watchdogs, ..Self::of(policies, &records) };
        if screen.operator_down.is_some() {
            let is_unreported =
                |node: &Node| !node.is_ready() && screen.nodes.iter().all(|it| *it.name != *node.name);
            let unreported = cluster
                .list::<Node>()
                .await?
                .into_iter()
                .filter(is_unreported)
                .map(|node| node.name)
                .collect();
            screen.unreported = unreported;
        }
        Ok(screen)
    }

    pub fn of(policies: Vec<Policy>, records: &[(RecordSpec, RecordStatus)]) -> Self {
        let waiting = policies.iter().flat_map(|policy| {
            policy.status.nodes.iter().map(|node| NodeLine {
                name: node.name.clone(),
                zone: node.zone.clone(),
                policy: policy.name.to_string(),
                phase: node.phase,
                reason: node.reason,
                detail: node.detail.clone(),
                until: node.until,
                ..NodeLine::default()
            })
        });
        let (open, mut ended): (Vec<_>, Vec<_>) =
            records.iter().map(NodeLine::of).partition(|it| it.phase < Phase::Released);
        let nodes = BTreeMap::from_iter(waiting.chain(open).map(|line| (line.name.clone(), line)));
        ended.sort_by_key(|line| Reverse(line.since));
        let mut workloads_down = Vec::from_iter(records.iter().flat_map(workloads_down));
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
            warned: ended
                .iter()
                .filter(|it| !it.warnings.is_empty() || it.reason.needs_a_person())
                .cloned()
                .collect(),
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
