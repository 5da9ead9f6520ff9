//! Runs the planner through a power cut, in simulated time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::census::{Census, Host};
use super::methods::{self, Devices};
use super::pace::time_to_act;
use super::{sample, survives};
use crate::api::{Evidence, Method, Mode, Reason, Time, keys};
use crate::model::{
    Change, Effect, Lease, Moment, Name, Node, Now, Policy, Power, Readiness, Restraint, ScheduledPod, Taint,
    Version,
};
use crate::plan::{Failure, Outcome, Planner, Risk, Ruling, Skip, Step, Treatment, WatchEvent};

/// A moment that is later than the longest grace period plus the longest `fallbackAfter`.
const LONG_AFTER: Moment = Moment(25 * 365 * 86_400_000);

pub struct Rehearsal<'a> {
    census: &'a Census<'a>,
    dead: &'a BTreeSet<Name>,
    devices: Devices,
    planner: Planner,
    /// By node, once the planner has no more questions.
    rulings: BTreeMap<Name, (Ruling, Reason)>,
}

/// A new planner that has been given these nodes as watch events, with the pods and volumes of `pods_on`.
pub fn planner_with(
    census: &Census,
    policies: Vec<Policy>,
    nodes: Vec<Node>,
    pods_on: &BTreeSet<Name>,
) -> Planner {
    let leases = nodes.iter().filter_map(|node| census.host(&node.name)?.lease.cloned()).collect();
    let hosts = || pods_on.iter().filter_map(|node| census.host(node));
    let pods = || hosts().flat_map(|host| &host.pods).map(|it| &it.pod);
    let volumes = pods().flat_map(|pod| &pod.claims).filter_map(|claim| census.volume(claim));
    let namespaces = pods().filter_map(|pod| census.namespace(pod.namespace()));
    let attachments = hosts().flat_map(|host| &host.attachments).copied();
    let pod_lists = hosts().map(|Host { node, pods, .. }| {
        WatchEvent::Pods(node.name.clone(), Change::Listed(pods.iter().map(|it| it.pod.clone()).collect()))
    });
    let rest = [
        WatchEvent::Policies(Change::Listed(policies.into_iter().map(Box::new).collect())),
        WatchEvent::Nodes(Change::Listed(nodes)),
        WatchEvent::Leases(Change::Listed(leases)),
        WatchEvent::Attachments(Change::Listed(attachments.cloned().collect())),
        WatchEvent::Volumes(Change::Listed(volumes.map(|info| info.volume.clone()).collect())),
        WatchEvent::Namespaces(Change::Listed(namespaces.cloned().collect())),
    ];
    let mut planner = Planner::default();
    for event in pod_lists.chain(rest) {
        planner.observe(event, Moment::default());
    }
    planner
}

impl<'a> Rehearsal<'a> {
    pub fn of(census: &'a Census, dead: &'a BTreeSet<Name>, devices: Devices) -> Self {
        Self::among(&sample::around(census, dead), census, dead, devices)
    }

    pub fn among(hosts: &[&Host], census: &'a Census, dead: &'a BTreeSet<Name>, devices: Devices) -> Self {
        let after =
            |node: &Node| if dead.contains(&node.name) { after_power_cut(node) } else { node.clone() };
        let policies = census.inventory.policies.iter().map(for_rehearsal).collect();
        let mut planner =
            planner_with(census, policies, hosts.iter().map(|it| after(it.node)).collect(), dead);
        let alive = hosts.iter().filter(|it| survives(it.node, dead));
        for lease in alive.filter_map(|host| host.lease) {
            let renewed =
                Lease { version: Version(u64::MAX), renew_time: Some(Time(Timestamp::MAX)), ..lease.clone() };
            planner.observe(WatchEvent::Leases(Change::Applied(renewed)), LONG_AFTER);
        }
        let mut rehearsal = Self { census, dead, devices, planner, rulings: BTreeMap::new() };
        while rehearsal.plan_and_answer_probes() {}
        rehearsal
    }

    /// Returns whether there was a probe to answer. The planner's other actions are never taken. The
    /// time stands still, so no method is asked twice.
    fn plan_and_answer_probes(&mut self) -> bool {
        let plan = self.planner.plan(Now { moment: LONG_AFTER, ..Now::default() });
        for node in plan.report.into_iter().flat_map(|report| report.nodes) {
            self.rulings.insert(node.name, (node.ruling, node.status.reason));
        }
        let mut answered = false;
        for probe in plan.probes {
            let Step::Probe(call) = &probe.step else { continue };
            let outcome = match &call.method {
                _ if call.silence.is_none() => continue,
                method if !self.works(&call.node, method) => {
                    Outcome::Failed(Failure::Error { message: String::new(), retry_after: None })
                }
                method if method.abilities().only_switches => Outcome::Answered(Power::Untold),
                _ => Outcome::Answered(Power::Off),
            };
            self.planner.finished(&probe, outcome, LONG_AFTER);
            answered = true;
        }
        answered
    }

    fn works(&self, node: &Name, method: &Method) -> bool {
        self.dead.contains(node)
            && !(self.devices == Devices::Dead && methods::is_device(method))
            && methods::problem(self.census, self.dead, node, method).is_none()
            && (method.gate().is_none() || self.beyond_the_gate(node).is_none())
    }

    /// The first volume on the node for which its gate, if it has one, is no proof.
    pub fn beyond_the_gate(&self, node: &Name) -> Option<Risk> {
        methods::methods_of(self.census, node).iter().find_map(Method::gate)?;
        self.census.pods_on(node).iter().flat_map(|it| self.planner.beyond_the_gate(node, &it.pod)).next()
    }

    pub fn treatment(&self, scheduled: &ScheduledPod) -> Treatment {
        self.planner
            .treatment(&scheduled.pod.node, &scheduled.pod)
            .unwrap_or(Treatment::Skip(Skip::NotSelected))
    }

    pub fn keeps(&self, scheduled: &ScheduledPod) -> bool {
        self.planner.keeps(&scheduled.pod.node, &scheduled.pod)
    }

    /// The volumes of this pod that could get two writers if its node were cleared without proof.
    pub fn risks(&self, scheduled: &ScheduledPod) -> Vec<Risk> {
        self.planner.risks(&scheduled.pod.node, &scheduled.pod)
    }

    /// The first volume on the node that could get two writers, if the policy checks storage.
    pub fn risk_on(&self, node: &Name) -> Option<Risk> {
        self.census.policy_of(node).filter(|policy| policy.checks_storage())?;
        self.census.pods_on(node).iter().flat_map(|pod| self.risks(pod)).next()
    }

    /// The rule that would hold the node, even if it is one that [`is_by_choice`].
    pub fn hold(&self, name: &Name) -> Option<Reason> {
        self.verdict(name).err().or(self.census.governed(name).and_then(chosen_hold))
    }

    /// The evidence on which the node would be recovered, or the reason why it would be held.
    pub fn verdict(&self, name: &Name) -> Result<Evidence, Reason> {
        let (&(ruling, reason), (node, policy)) =
            self.rulings.get(name).zip(self.census.governed(name)).ok_or(Reason::NoPolicy)?;
        let cloud_deletes =
            is_in_a_cloud(node) && policy.methods_for(node).any(|it| it == Method::NodeDeleted);
        let evidence = match ruling {
            Ruling::GettingProof => {
                let job =
                    policy.methods_for(node).find(|it| it.abilities().only_switches && self.works(name, it));
                job.ok_or(reason)?.evidence()
            }
            Ruling::LacksProof if cloud_deletes && self.risk_on(name).is_some() => {
                return Err(Reason::ProofRequired);
            }
            Ruling::LacksProof if cloud_deletes => return Ok(Evidence::NodeDeleted),
            Ruling::LacksProof | Ruling::Held => return Err(reason),
            Ruling::Dead(evidence) => self.soonest(node, policy, evidence),
        };
        let is_refused = self.census.inventory.survey.taint_refusals.contains_key(name);
        if is_refused { Err(Reason::Tainting) } else { Ok(evidence) }
    }

    /// In a rehearsal all proof comes at once. In a real power cut, the node's gate or watchdog may be sooner.
    fn soonest(&self, node: &Node, policy: &Policy, rehearsed: Evidence) -> Evidence {
        let self_fence = policy.methods_for(node).find(|method| method.self_fence().is_some());
        let Some(own) = self_fence.filter(|method| self.works(&node.name, method)) else { return rehearsed };
        let watchdog = self.census.inventory.survey.watchdogs.as_ref().and_then(|all| all.get(&node.name));
        std::cmp::min_by_key(rehearsed, own.evidence(), |evidence| time_to_act(policy, *evidence, watchdog))
    }
}

/// The hold that `suspend`, a pause or Observe mode causes. The user can lift it at will, so the
/// forecast also shows what would happen then.
fn chosen_hold((node, policy): (&Node, &Policy)) -> Option<Reason> {
    policy.restraints(node).find_map(|restraint| match restraint {
        Restraint::Suspended => Some(Reason::Suspended),
        Restraint::Observe => Some(Reason::ObserveMode),
        Restraint::Excluded | Restraint::Stalled => None,
    })
}

pub fn is_by_choice(reason: Reason) -> bool {
    matches!(reason, Reason::Suspended | Reason::ObserveMode)
}

/// The policy without `maxConcurrent`, which only delays, and without the holds that a user can lift at will.
///
/// A gate or a watchdog is put last, so that the rehearsal shows which other method would give proof.
fn for_rehearsal(policy: &Policy) -> Policy {
    let Policy { name, uid, spec, stalled, .. } = policy;
    let mut spec = spec.clone();
    (spec.mode, spec.suspend, spec.limits.max_concurrent) = (Mode::Enforce, false, i32::MAX);
    if let Some(fencing) = &mut spec.fencing {
        let watchdogs = fencing.methods.extract_if(.., |it| it.is_self_fence());
        let watchdogs = Vec::from_iter(watchdogs);
        fencing.methods.extend(watchdogs);
    }
    Policy { name: name.clone(), uid: uid.clone(), spec, stalled: stalled.clone(), ..Policy::default() }
}

/// k3s, RKE2 and kind give their nodes a provider ID, but have no cloud behind it.
fn is_in_a_cloud(node: &Node) -> bool {
    node.provider_id
        .split_once("://")
        .is_some_and(|(provider, _)| !matches!(provider, "k3s" | "rke2" | "kind"))
}

fn after_power_cut(node: &Node) -> Node {
    let mut node = Node { ready: Readiness::Unknown, ..node.clone() };
    // The planner knows on which clouds this taint is proof.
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
