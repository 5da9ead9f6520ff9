//! Runs the planner through a power cut, in simulated time.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use super::{Forecaster, NodeForecast, chosen_hold};
use crate::{
    api::{Condition, Evidence, GoDuration, Method, Mode, Phase, Reason, Time, keys},
    model::{
        Effect, Inventory, Lease, Moment, Name, Node, Now, Policy, Power, Readiness, ScheduledPod, Taint,
        Version,
    },
    plan::{Change, Failure, NodeReport, Outcome, Planner, Skip, Step, Treatment, WatchEvent},
    watchdog::rules::{DEVICE_TIMEOUT, time_to_reset},
};

/// Kubernetes' default, from 1.32 on, for calling a silent node not Ready.
const NOT_READY_AFTER: Duration = Duration::from_secs(50);
/// A moment that is later than the longest grace period plus the longest `fallbackAfter`.
const LONG_AFTER: Moment = Moment(25 * 365 * 86_400_000);
/// Each round gets one more method's answer, and a policy has at most eight.
const ROUNDS: usize = 10;

/// The result of the operator's last check of the node's fence methods.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", content = "message")]
pub enum Fencing {
    None,
    Ready,
    /// The policy is not applied, or the node has not been checked yet. Fencing is assumed to work.
    Unchecked,
    Failing(String),
}

pub struct Rehearsal<'a> {
    policies: &'a [Policy],
    planner: Planner,
    reports: Vec<NodeReport>,
}

/// A new planner that has been given the inventory as watch events, with only the pods of `pods_on`.
pub fn planner_with(
    inventory: &Inventory,
    policies: Vec<Policy>,
    nodes: Vec<Node>,
    pods_on: &BTreeSet<Name>,
) -> Planner {
    let pods = pods_on.iter().map(|node| {
        let pods = inventory.pods.iter().filter(|it| it.node == *node);
        WatchEvent::Pods(node.clone(), Change::Listed(pods.map(|it| it.pod.clone()).collect()))
    });
    let mut planner = Planner::default();
    let rest = [
        WatchEvent::Policies(Change::Listed(policies.into_iter().map(Box::new).collect())),
        WatchEvent::Nodes(Change::Listed(nodes)),
        WatchEvent::Leases(Change::Listed(inventory.leases.clone())),
        WatchEvent::Attachments(Change::Listed(inventory.attachments.clone())),
        WatchEvent::Volumes(Change::Listed(
            inventory.volumes.iter().map(|info| info.volume.clone()).collect(),
        )),
        WatchEvent::Namespaces(Change::Listed(inventory.namespaces.clone())),
    ];
    for event in pods.chain(rest) {
        planner.observe(event, Moment::default());
    }
    planner
}

impl<'a> Rehearsal<'a> {
    pub fn of(forecaster: &Forecaster<'a>, dead: &BTreeSet<Name>) -> Self {
        let inventory = forecaster.inventory;
        let nodes = || inventory.nodes.iter().map(|it| &it.node);
        let after =
            nodes().map(|node| if dead.contains(&node.name) { after_power_cut(node) } else { node.clone() });
        let policies = inventory.policies.iter().map(without_holds).collect();
        let planner = planner_with(inventory, policies, after.collect(), dead);
        let mut rehearsal = Self { policies: &inventory.policies, planner, reports: Vec::new() };

        let alive: BTreeSet<_> =
            nodes().filter(|it| it.is_ready() && !dead.contains(&it.name)).map(|it| &it.name).collect();
        for lease in inventory.leases.iter().filter(|lease| alive.contains(&lease.node)) {
            let renewed =
                Lease { version: Version(u64::MAX), renew_time: Some(Time(Timestamp::MAX)), ..lease.clone() };
            rehearsal.planner.observe(WatchEvent::Leases(Change::Applied(renewed)), LONG_AFTER);
        }
        rehearsal.answer_probes(dead);
        rehearsal
    }

    /// Answers the planner's probes until it has no more. Its other actions are never taken.
    fn answer_probes(&mut self, dead: &BTreeSet<Name>) {
        let now = Now { moment: LONG_AFTER, ..Now::default() };
        for _ in 0..ROUNDS + dead.len() / 100 {
            let plan = self.planner.plan(now);
            self.reports = plan.report.map(|report| report.nodes).unwrap_or_default();
            let mut answered = false;
            for probe in plan.probes {
                let Step::Probe(call) = &probe.step else {
                    continue;
                };
                let outcome = match &call.method {
                    _ if call.silence.is_none() => continue,
                    method if !dead.contains(&call.node) || self.fails(&call.node, method) => {
                        Outcome::Failed(Failure::Error { message: String::new(), retry_after: None })
                    }
                    method if !method.reads_power() => Outcome::Answered(Power::Untold),
                    _ => Outcome::Answered(Power::Off),
                };
                self.planner.finished(&probe, outcome, now.moment);
                answered = true;
            }
            if !answered {
                break;
            }
        }
    }

    fn fails(&self, node: &Name, method: &Method) -> bool {
        let mut problems = self.policy(node).into_iter().flat_map(|policy| &policy.status.fencing_problems);
        let is_disarmed =
            matches!(method, Method::Watchdog(_)) && self.planner.node(node).is_some_and(|it| it.cordoned);
        is_disarmed
            || problems.any(|problem| *problem.node == **node && problem.method == Some(method.evidence()))
    }

    fn report(&self, node: &Name) -> Option<&NodeReport> {
        self.reports.iter().find(|report| report.name == *node)
    }

    pub fn policy(&self, node: &Name) -> Option<&'a Policy> {
        let report = self.report(node)?;
        self.policies.iter().find(|policy| policy.name == report.policy)
    }

    pub fn treatment(&self, scheduled: &ScheduledPod) -> Treatment {
        self.planner.treatment(&scheduled.node, &scheduled.pod).unwrap_or(Treatment::Skip(Skip::NotSelected))
    }

    /// The evidence on which the node would be recovered, or the reason why it would be held.
    pub fn verdict(&self, node: &Name) -> Result<Evidence, Reason> {
        let (report, policy) = self.report(node).zip(self.policy(node)).ok_or(Reason::NoPolicy)?;
        let methods = || self.planner.node(node).into_iter().flat_map(|node| policy.methods_for(node));
        let in_a_cloud = self.planner.node(node).is_some_and(is_in_a_cloud);
        let cloud_deletes = || in_a_cloud && methods().any(|it| it == Method::NodeDeleted);
        match (report.status.phase, report.status.reason) {
            (Phase::Fencing, reason) => {
                methods().find(|it| !it.reads_power()).map(|it| it.evidence()).ok_or(reason)
            }
            (Phase::Held, Reason::NoProof) if cloud_deletes() => Ok(Evidence::NodeDeleted),
            (Phase::Held | Phase::Waiting, reason) => Err(reason),
            _ => Ok(report.evidence.unwrap_or(Evidence::Assumed)),
        }
    }

    pub fn forecast(&self, node: &Name) -> NodeForecast {
        let (policy, verdict) = (self.policy(node), self.verdict(node));
        NodeForecast {
            name: node.clone(),
            policy: policy.map(|policy| policy.name.clone()),
            held: verdict.err().or(policy.and_then(chosen_hold)),
            fencing: policy.map_or(Fencing::None, |policy| fencing(policy, node)),
            evidence: verdict.ok(),
            recovery_time: policy.zip(verdict.ok()).map(|(policy, evidence)| time_to_act(policy, evidence)),
            pods: Vec::new(),
        }
    }
}

/// The policy without `maxConcurrent`, which only delays, and without the holds of [`chosen_hold`].
fn without_holds(policy: &Policy) -> Policy {
    let mut policy = Policy { paused: None, ..policy.clone() };
    (policy.spec.mode, policy.spec.suspend) = (Mode::Enforce, false);
    policy.spec.limits.max_concurrent = i32::MAX;
    policy
}

fn is_in_a_cloud(node: &Node) -> bool {
    !node.provider_id.is_empty()
}

fn after_power_cut(node: &Node) -> Node {
    let mut node = Node { ready: Readiness::Unknown, ..node.clone() };
    if is_in_a_cloud(&node) {
        node.taints.push(Taint {
            key: keys::CLOUD_SHUTDOWN.into(),
            value: Name::default(),
            effect: Effect::NoSchedule,
            time_added: None,
        });
    }
    node
}

fn fencing(policy: &Policy, node: &str) -> Fencing {
    let status = &policy.status;
    let checked = status.condition(Condition::FENCING_READY).filter(|it| it.status != "Unknown");
    // The list of problems is sorted by node name, and may have been cut off before this node.
    let cut_short = status.fencing_problems.len() >= crate::plan::MAX_FENCING_PROBLEMS;
    match status.fencing_problems.iter().find(|problem| problem.node == node) {
        _ if policy.spec.fencing.is_none() => Fencing::None,
        Some(problem) => Fencing::Failing(problem.message.clone()),
        None if checked.is_none() || cut_short => Fencing::Unchecked,
        None => Fencing::Ready,
    }
}

fn time_to_act(policy: &Policy, evidence: Evidence) -> GoDuration {
    let due = NOT_READY_AFTER + policy.spec.grace_period.0;
    let Some(fencing) = &policy.spec.fencing else {
        return GoDuration(due);
    };
    let mut methods = fencing.methods.iter().filter_map(|it| it.method());
    let watchdog =
        methods.clone().find_map(|it| if let Method::Watchdog(spec) = it { Some(spec) } else { None });
    GoDuration(match evidence {
        Evidence::Watchdog if let Some(spec) = watchdog => {
            let permit = spec.isolation_timeout.0.saturating_sub(DEVICE_TIMEOUT);
            GoDuration::measured(time_to_reset(permit, DEVICE_TIMEOUT).max(fencing.probe_after.0)).0
        }
        Evidence::Assumed => due + fencing.fallback_after.map_or(Duration::ZERO, |after| after.0),
        Evidence::CloudShutdownTaint => NOT_READY_AFTER,
        Evidence::NodeDeleted => NOT_READY_AFTER + policy.spec.volumes.delete_attachments_after.0,
        _ if methods.any(|it| it.evidence() == evidence && !it.reads_power()) => due,
        _ => fencing.probe_after.0,
    })
}
