//! The gauges, as of the last plan. Each plan only updates counts, and labels are built at scrape time.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hash::Hash;
use std::time::{Duration, Instant};

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::{Label, label};
use crate::api::{Condition, Phase, PodFate, Reason, VolumeFate, WarningReason};
use crate::model::{Name, Policy, Uid};
use crate::plan::{NodeCounts, NodeReport, Report};

pub const OPEN_PHASES: [Phase; 6] =
    [Phase::Waiting, Phase::Held, Phase::Fencing, Phase::Clearing, Phase::OutOfService, Phase::Releasing];
/// The warnings that the planner gives. The others come from following the pods.
pub const WARNINGS: [WarningReason; 5] = [
    WarningReason::NotRebooted,
    WarningReason::AttachedTwice,
    WarningReason::CleanupTimedOut,
    WarningReason::TaintContested,
    WarningReason::NoExecuteWithheld,
];

/// The most series that have a node's name as a label.
const MAX_NAMED_NODES: usize = 20;

#[derive(Default)]
pub struct Gauges {
    plan_count: u64,
    nodes: HashMap<Uid, NodePhase>,
    pods: BTreeMap<PodFate, usize>,
    volumes: BTreeMap<VolumeFate, usize>,
    /// How many nodes have each of the [`WARNINGS`].
    warned: [usize; WARNINGS.len()],
    left_off: usize,
    in_maintenance: usize,
    /// The first nodes that Kubernetes has failed to mark as not Ready.
    overlooked: Vec<Name>,
    policies: Vec<(Name, [Option<usize>; POLICY_GAUGES.len()])>,
}

/// The phase that a node is in, and since when.
struct NodePhase {
    phase: Phase,
    reason: Reason,
    since: Instant,
    /// Like `since`, but not reset by a move between Held and Fencing, because that is no progress.
    waiting_since: Instant,
    /// False if the node was already in this phase when the process started, so that its duration is unknown.
    saw_start: bool,
    last_plan: u64,
}

/// A gauge for each policy: its name, its help, and its value if the policy has one.
type PolicyGauge = (&'static str, &'static str, fn(&Policy, &NodeCounts) -> Option<usize>);

const POLICY_GAUGES: [PolicyGauge; 10] = [
    ("governed_nodes", "Nodes under the policy", |_, counts| Some(counts.governed)),
    ("storm", "Whether more nodes are down than the policy allows", |_, it| Some(it.storm.is_some().into())),
    ("paused", "Whether the policy is paused", |policy, _| Some(policy.paused.is_some().into())),
    ("unprotected", "Whether a node would wait for a person", |policy, _| {
        Some(policy.status.failing(Condition::PROTECTED).is_some().into())
    }),
    ("notify_failing", "Whether a webhook fails", |policy, _| {
        Some((policy.status.condition(Condition::NOTIFY_READY)?.status == "False").into())
    }),
    ("fencing_failing_nodes", "Nodes whose fencing would fail", |policy, counts| {
        policy.spec.fencing.is_some().then_some(counts.fencing.failing)
    }),
    ("unproven_nodes", "Nodes with a fence method that has never passed a drill there", |policy, counts| {
        policy.spec.fencing.is_some().then_some(counts.fencing.unproven)
    }),
    ("armed_nodes", "Nodes whose gate or watchdog is armed", |policy, it| {
        policy.has_self_fence().then_some(it.armed)
    }),
    ("unarmed_nodes", "Nodes whose gate or watchdog should be armed, and is not", |policy, counts| {
        policy.has_self_fence().then_some(counts.unarmed)
    }),
    ("gated_nodes", "Nodes that are cut off by their closed gate, and may still be on", |policy, counts| {
        policy.has_self_fence().then_some(counts.gated)
    }),
];

impl Gauges {
    /// Returns the phases that nodes have left, and how long each lasted.
    pub fn update<'a>(
        &mut self,
        report: &Report,
        policies: impl Iterator<Item = &'a Policy>,
        now: Instant,
    ) -> Vec<(Phase, Duration)> {
        let per_policy = policies.filter_map(|policy| {
            let counts = report.node_counts.get(&policy.name)?;
            Some((policy.name.clone(), POLICY_GAUGES.map(|(.., value)| value(policy, counts))))
        });
        self.policies = per_policy.collect();
        let details = || report.nodes.iter().flat_map(|node| &node.details);
        self.pods = tally(details().flat_map(|it| &it.pods).map(|pod| pod.fate));
        self.volumes = tally(details().flat_map(|it| &it.volumes).map(|volume| volume.fate));
        self.warned = WARNINGS.map(|reason| {
            report.nodes.iter().filter(|node| node.warnings.iter().any(|it| it.reason == reason)).count()
        });
        self.left_off = report.nodes.iter().filter(|node| node.left_off).count();
        self.in_maintenance = report.nodes.iter().filter(|node| node.is_maintenance).count();
        let overlooked = report
            .nodes
            .iter()
            .filter(|node| node.status.reason == Reason::ControllerStalled && !node.is_maintenance);
        self.overlooked = overlooked.take(MAX_NAMED_NODES).map(|node| node.name.clone()).collect();
        self.follow(&report.nodes, now)
    }

    fn follow(&mut self, nodes: &[NodeReport], now: Instant) -> Vec<(Phase, Duration)> {
        self.plan_count += 1;
        let plan = self.plan_count;
        let mut ended = Vec::new();
        for node in nodes.iter().filter(|node| !node.is_maintenance) {
            let (phase, reason) = (node.status.phase, node.status.reason);
            let fresh = || NodePhase {
                phase,
                reason,
                since: now,
                waiting_since: now,
                saw_start: plan > 1,
                last_plan: plan,
            };
            let current = self.nodes.entry(node.uid.clone()).or_insert_with(fresh);
            if current.phase != phase {
                let past = std::mem::replace(current, fresh());
                if [past.phase, phase].iter().all(|it| matches!(it, Phase::Held | Phase::Fencing)) {
                    current.waiting_since = past.waiting_since;
                }
                ended.push(past);
            }
            (current.reason, current.last_plan) = (reason, plan);
        }
        ended.extend(self.nodes.extract_if(|_, it| it.last_plan != plan).map(|(_, it)| it));
        ended.iter().filter(|it| it.saw_start).map(|it| (it.phase, now - it.since)).collect()
    }

    pub fn register(&self, registry: &mut Registry, now: Instant) {
        let nodes = || self.nodes.values();
        let in_phase = OPEN_PHASES.map(|phase| (phase, nodes().filter(|it| it.phase == phase).count()));
        let held = tally(nodes().filter(|it| it.phase == Phase::Held).map(|it| it.reason));
        add_gauge(registry, "nodes", "Nodes in trouble", by("phase", in_phase));
        add_gauge(registry, "held_nodes", "Nodes that a rule forbids acting on", by("reason", held));
        let count = |nodes: usize| ConstGauge::new(i64::try_from(nodes).unwrap_or(i64::MAX));
        let help = "Machines that the operator ordered off and will not switch on";
        registry.register("left_off_nodes", help, count(self.left_off));
        let help = "Cordoned nodes that are down and have no stateful pod. They are in no phase's count";
        registry.register("maintenance_nodes", help, count(self.in_maintenance));
        let overlooked = self.overlooked.iter().map(|node| ([("node", node.to_string())], 1));
        add_gauge(
            registry,
            "overlooked_node",
            "A long silent node that Kubernetes still calls Ready",
            overlooked,
        );
        let waiting = nodes().filter(|it| it.reason.needs_a_person()).map(|it| it.reason);
        add_gauge(
            registry,
            "nodes_needing_action",
            "Nodes that wait for a person",
            by("reason", tally(waiting)),
        );
        let warned = by("reason", WARNINGS.into_iter().zip(self.warned));
        add_gauge(registry, "warned_nodes", "Nodes for which a warning holds now", warned);
        add_gauge(registry, "pods", "Pods of nodes in trouble", by("fate", self.pods.clone()));
        let attachments = by("fate", self.volumes.clone());
        add_gauge(registry, "attachments", "Attachments of nodes in trouble", attachments);

        let mut earliest = BTreeMap::new();
        for node in nodes() {
            let since = earliest.entry((node.phase, node.reason)).or_insert(node.waiting_since);
            *since = node.waiting_since.min(*since);
        }
        let waits = earliest.into_iter().map(|((phase, reason), since)| {
            ([label("phase", phase), label("reason", reason)], (now - since).as_secs())
        });
        add_gauge(registry, "longest_wait_seconds", "The longest that a node has been in its phase", waits);

        for (index, (name, help, _)) in POLICY_GAUGES.into_iter().enumerate() {
            let series = self
                .policies
                .iter()
                .filter_map(|(policy, values)| Some(([("policy", policy.to_string())], values[index]?)));
            add_gauge(registry, name, help, series);
        }
    }
}

fn tally<K: Ord>(keys: impl Iterator<Item = K>) -> BTreeMap<K, usize> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

fn by(
    key: &'static str,
    counts: impl IntoIterator<Item = (impl Debug, usize)>,
) -> impl Iterator<Item = (Label, usize)> {
    counts.into_iter().map(move |(variant, count)| ([label(key, variant)], count))
}

pub fn add_gauge<L>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    series: impl Iterator<Item = (L, impl TryInto<i64>)>,
) where
    L: EncodeLabelSet + Clone + Debug + Eq + Hash + Send + Sync + 'static,
{
    let family = Family::<L, Gauge>::default();
    for (labels, value) in series {
        family.get_or_create(&labels).set(value.try_into().unwrap_or(i64::MAX));
    }
    registry.register(name, help, family);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Status;

    fn node(name: &str, status: Status) -> NodeReport {
        NodeReport { name: name.into(), uid: name.into(), status, ..NodeReport::default() }
    }

    fn scrape(gauges: &Gauges, now: Instant) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        gauges.register(&mut registry, now);
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text
    }

    #[test]
    fn trying_a_power_off_again_does_not_start_the_wait_over() {
        let start = Instant::now();
        let mut gauges = Gauges::default();
        for (seconds, phase, reason, wait) in [
            (0, Phase::Fencing, Reason::PoweringOff, 0),
            (60, Phase::Held, Reason::NoProof, 60),
            (90, Phase::Fencing, Reason::PoweringOff, 90),
            (95, Phase::Clearing, Reason::Tainting, 0),
        ] {
            let now = start + Duration::from_secs(seconds);
            gauges.follow(&[node("a", Status { phase, reason, until: None })], now);
            let text = scrape(&gauges, now);
            assert!(
                text.contains(&format!("{{phase=\"{phase:?}\",reason=\"{reason:?}\"}} {wait}\n")),
                "{text}"
            );
        }
    }

    #[test]
    fn a_phase_outlasts_its_reason_and_is_timed_only_if_its_start_was_seen() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let held = |name, reason| node(name, Status { phase: Phase::Held, reason, until: None });
        let mut gauges = Gauges::default();
        gauges.follow(&[held("old", Reason::NoProof)], at(0));
        gauges.follow(&[held("old", Reason::NoProof), held("new", Reason::Storm)], at(10));
        assert_eq!(gauges.follow(&[held("old", Reason::NoProof), held("new", Reason::NoProof)], at(20)), []);

        let text = scrape(&gauges, at(25));
        assert!(text.contains("held_nodes{reason=\"NoProof\"} 2\n"), "{text}");
        assert!(text.contains("longest_wait_seconds{phase=\"Held\",reason=\"NoProof\"} 25\n"), "{text}");
        assert!(!text.contains("Storm"), "{text}");

        assert_eq!(gauges.follow(&[], at(40)), [(Phase::Held, Duration::from_secs(30))]);
    }
}
