//! How things stood at the last plan. A plan only tallies; labels are made when Prometheus asks.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Debug,
    hash::Hash,
    time::{Duration, Instant},
};

use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{Label, label};
use crate::{
    api::{Phase, PodFate, Reason, VolumeFate, WarningReason},
    model::{Name, Policy, Uid},
    plan::{NodeReport, Report},
};

pub const OPEN_PHASES: [Phase; 6] =
    [Phase::Waiting, Phase::Held, Phase::Fencing, Phase::Clearing, Phase::OutOfService, Phase::Releasing];
pub const WARNINGS: [WarningReason; 4] = [
    WarningReason::NotRebooted,
    WarningReason::AttachedTwice,
    WarningReason::CleanupTimedOut,
    WarningReason::TaintContested,
];

#[derive(Default)]
pub struct Board {
    /// How many plans there have been.
    round: u64,
    stays: HashMap<Uid, Stay>,
    pods: BTreeMap<PodFate, usize>,
    volumes: BTreeMap<VolumeFate, usize>,
    /// Nodes, in the order of [`WARNINGS`].
    warned: [usize; WARNINGS.len()],
    policies: Vec<Standing>,
}

/// One node's time in one phase.
struct Stay {
    phase: Phase,
    reason: Reason,
    since: Instant,
    /// Earlier than `since` after a move between Held and Fencing, which is no progress.
    waiting_since: Instant,
    /// False if it was under way when the process began, so that its true length is unknown.
    whole: bool,
    last_round: u64,
}

struct Standing {
    policy: Name,
    governed: usize,
    storm: bool,
    /// `None` without fencing.
    unfenceable: Option<usize>,
}

impl Board {
    /// Returns the phases that nodes have left, and how long each lasted.
    pub fn update<'a>(
        &mut self,
        report: &Report,
        policies: impl Iterator<Item = &'a Policy>,
        now: Instant,
    ) -> Vec<(Phase, Duration)> {
        let standings = policies.filter_map(|policy| {
            let counts = report.node_counts.get(&policy.name)?;
            Some(Standing {
                policy: policy.name.clone(),
                governed: counts.governed,
                storm: counts.storm.is_some(),
                unfenceable: policy.spec.fencing.as_ref().map(|_| counts.fencing.failing),
            })
        });
        self.policies = standings.collect();
        let details = || report.nodes.iter().flat_map(|node| &node.details);
        self.pods = tally(details().flat_map(|it| &it.pods).map(|pod| pod.fate));
        self.volumes = tally(details().flat_map(|it| &it.volumes).map(|volume| volume.fate));
        self.warned = WARNINGS.map(|reason| {
            report.nodes.iter().filter(|node| node.warnings.iter().any(|it| it.reason == reason)).count()
        });
        self.follow(&report.nodes, now)
    }

    fn follow(&mut self, nodes: &[NodeReport], now: Instant) -> Vec<(Phase, Duration)> {
        self.round += 1;
        let round = self.round;
        let mut ended = Vec::new();
        for node in nodes {
            let (phase, reason) = (node.status.phase, node.status.reason);
            let fresh = || Stay {
                phase,
                reason,
                since: now,
                waiting_since: now,
                whole: round > 1,
                last_round: round,
            };
            let stay = self.stays.entry(node.uid.clone()).or_insert_with(fresh);
            if stay.phase != phase {
                let past = std::mem::replace(stay, fresh());
                if matches!(
                    (past.phase, phase),
                    (Phase::Held, Phase::Fencing) | (Phase::Fencing, Phase::Held)
                ) {
                    stay.waiting_since = past.waiting_since;
                }
                ended.push(past);
            }
            (stay.reason, stay.last_round) = (reason, round);
        }
        ended.extend(self.stays.extract_if(|_, stay| stay.last_round != round).map(|(_, stay)| stay));
        ended.iter().filter(|stay| stay.whole).map(|stay| (stay.phase, now - stay.since)).collect()
    }

    pub fn register(&self, registry: &mut Registry, now: Instant) {
        let stays = || self.stays.values();
        let in_phase = OPEN_PHASES.map(|phase| (phase, stays().filter(|stay| stay.phase == phase).count()));
        let held = tally(stays().filter(|stay| stay.phase == Phase::Held).map(|stay| stay.reason));
        gauges(registry, "nodes", "Nodes in trouble", by("phase", in_phase));
        gauges(registry, "held_nodes", "Nodes that a rule forbids acting on", by("reason", held));
        let warned = by("reason", WARNINGS.into_iter().zip(self.warned));
        gauges(registry, "warned_nodes", "Nodes for which a warning holds now", warned);
        gauges(registry, "pods", "Pods of nodes in trouble", by("fate", self.pods.clone()));
        gauges(registry, "attachments", "Attachments of nodes in trouble", by("fate", self.volumes.clone()));

        let mut earliest = BTreeMap::new();
        for stay in stays() {
            let since = earliest.entry((stay.phase, stay.reason)).or_insert(stay.waiting_since);
            *since = stay.waiting_since.min(*since);
        }
        let waits = earliest.into_iter().map(|((phase, reason), since)| {
            ([label("phase", phase), label("reason", reason)], (now - since).as_secs())
        });
        gauges(registry, "longest_wait_seconds", "The longest that a node has been in its phase", waits);

        let mut per_policy = |name, help, value: fn(&Standing) -> Option<usize>| {
            let series = |it: &Standing| Some(([("policy", it.policy.to_string())], value(it)?));
            gauges(registry, name, help, self.policies.iter().filter_map(series));
        };
        per_policy("governed_nodes", "Nodes under the policy", |it| Some(it.governed));
        per_policy("storm", "Whether more nodes are down than the policy allows", |it| Some(it.storm.into()));
        per_policy("fencing_failing_nodes", "Nodes whose fencing would fail", |it| it.unfenceable);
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

fn gauges<L>(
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
    use crate::{api::Mode, plan::Status};

    fn node(name: &str, status: Status) -> NodeReport {
        NodeReport {
            name: name.into(),
            uid: name.into(),
            policy: "default".into(),
            mode: Mode::Enforce,
            status,
            has_checkpoint: false,
            evidence: None,
            error: None,
            details: None,
            warnings: Vec::new(),
        }
    }

    fn scrape(board: &Board, now: Instant) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        board.register(&mut registry, now);
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text
    }

    #[test]
    fn trying_a_power_off_again_does_not_start_the_wait_over() {
        let start = Instant::now();
        let mut board = Board::default();
        for (seconds, phase, reason, wait) in [
            (0, Phase::Fencing, Reason::PoweringOff, 0),
            (60, Phase::Held, Reason::NoProof, 60),
            (90, Phase::Fencing, Reason::PoweringOff, 90),
            (95, Phase::Clearing, Reason::Tainting, 0),
        ] {
            let now = start + Duration::from_secs(seconds);
            board.follow(&[node("a", Status::new(phase, reason))], now);
            let text = scrape(&board, now);
            assert!(
                text.contains(&format!("{{phase=\"{phase:?}\",reason=\"{reason:?}\"}} {wait}\n")),
                "{text}"
            );
        }
    }

    #[test]
    fn a_stay_outlasts_its_reason_and_is_timed_only_if_its_start_was_seen() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let held = |name, reason| node(name, Status::held(reason));
        let mut board = Board::default();
        board.follow(&[held("old", Reason::NoProof)], at(0));
        board.follow(&[held("old", Reason::NoProof), held("new", Reason::Storm)], at(10));
        assert_eq!(board.follow(&[held("old", Reason::NoProof), held("new", Reason::NoProof)], at(20)), []);

        let text = scrape(&board, at(25));
        assert!(text.contains("held_nodes{reason=\"NoProof\"} 2\n"), "{text}");
        assert!(text.contains("longest_wait_seconds{phase=\"Held\",reason=\"NoProof\"} 25\n"), "{text}");
        assert!(!text.contains("Storm"), "{text}");

        assert_eq!(board.follow(&[], at(40)), [(Phase::Held, Duration::from_secs(30))]);
    }
}
