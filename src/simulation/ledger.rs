//! The true history of the cluster, which the invariants check against. The operator sees none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::requests::Asked;
use super::{Fault, LEASE_DURATION, MAX_LAG, World, names, seconds};
use crate::api::{Evidence, MaxUnhealthy, Method};
use crate::model::{
    Change, Effect, FenceCall, Moment, Name, Node, Pod, Policy, Power, Taint, Uid, Version, digest,
};
use crate::plan::{Action, Failure, Outcome, Step, WatchEvent};

/// With no faults in between, the operator must have noticed a lie and stored it within this time.
const LIE_IS_CAUGHT_AFTER: Duration = seconds(30);
/// The least that any history's policy has.
pub const SHORTEST_PROBE_AFTER: Duration = seconds(5);

#[derive(Default)]
pub struct Ledger {
    pub born: BTreeMap<Uid, Moment>,
    /// The pods that serve now. It is kept only in histories that write reports.
    pub ready_since: BTreeMap<Uid, Moment>,
    /// Each pod's name, with every node on which a pod of that name has served.
    pub served_on: BTreeSet<(Name, usize)>,
    /// The pods that we removed, except those for which no operator could avoid the race with Kubernetes.
    pub force_deleted: BTreeSet<Uid>,
    pub deleted_apart_from_eviction: BTreeSet<Uid>,
    /// The pods whose eviction the operator has tried to cancel, and got an error.
    pub could_not_be_kept: BTreeSet<Uid>,
    pub nodes: Vec<NodeTruth>,
    /// By policy.
    pub storms: BTreeMap<Uid, Period>,
}

#[derive(Default)]
pub struct NodeTruth {
    pub not_ready: Period,
    pub ready: Period,
    pub deleted: Period,
    /// Excluded, or tainted by someone else.
    pub off_limits: Period,
    pub cordoned: Period,
    /// Each policy that has governed it, and when the next took over.
    governors: Vec<(Option<Rc<Policy>>, Option<Moment>)>,
    /// When the last silence that outlasted a Lease ended, and how long it was.
    pub last_silence: Option<(Moment, Duration)>,
    /// When the last silence ended in which the operator may have looked for proof.
    pub last_quiet: Option<Moment>,
    /// The end of the last gap in its heartbeats that was too long for network delay to hide.
    pub alive_since: Moment,
    /// It has lost its power, and not renewed its Lease since: its old processes are gone.
    pub off: Period,
    /// It runs, and the order that makes its closed gate proof has been stored.
    pub gated: Period,
    /// A device has accepted our power-off, and the machine has not come back from it.
    pub ordered_off: bool,
    /// Since its last heartbeat, a source that the operator had no reason to doubt has said that it is
    /// off while it was running.
    pub misled: Period,
    /// That has happened at some time, by a device or by a person.
    pub was_lied_about: bool,
    /// The leader's latest answer about the silent machine is On, and there has been no fault since.
    pub is_said_to_run: bool,
    /// A person has confirmed that it is off while it was said to run.
    is_wrongly_confirmed: bool,
    /// A volume was detached under one of its processes, and not for good. It has not rebooted since.
    pub has_stale_mount: bool,
    /// Answers of Off that the leader got while the kubelet was alive: their source, time and boot.
    lies: Vec<(Source, Moment, u64)>,
    /// The sources that the operator must have caught lying, and the Node's `distrusted` annotation.
    caught: Vec<Source>,
    stored_distrust: String,
    /// The last heartbeat before an answer of On that was stored on the Node, which every replica must
    /// honour.
    pub stored_on_after: Option<Moment>,
    pub checkpointed_at: Moment,
    /// The live reads that have found its Lease, since the last fault and the last step on any node.
    pub unused_live_reads: usize,
    pub our_taints: Vec<Taint>,
    pub asked: Vec<Asked>,
}

/// What one replica has received. It must never act against that.
#[derive(Default)]
pub struct Received {
    /// By node: the newest version, and whether that has our taint.
    taints: BTreeMap<Name, (Version, bool)>,
    /// For each node: the last heartbeat before a method answered On while the node was silent.
    pub said_on_after: BTreeMap<usize, Moment>,
}

/// A method and its address, in the form with which an entry of the `distrusted` annotation starts. The
/// operator cannot know that another address leads to the same device.
#[derive(PartialEq)]
struct Source(String);

impl Source {
    fn of(call: &FenceCall) -> Self {
        let address =
            call.method.device(&call.node).map(|it| digest(format!("{}{}", it.address, it.target), 6));
        Self(format!("{:?}:{}", call.method.evidence(), address.unwrap_or_default()))
    }
}

/// The current and the previous period in which a condition was true.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub since: Option<Moment>,
    pub past: Option<(Moment, Moment)>,
}

impl Period {
    pub fn set(&mut self, holds: bool, now: Moment) {
        match (self.since, holds) {
            (None, true) => self.since = Some(now),
            (Some(since), false) => *self = Self { since: None, past: Some((since, now)) },
            _ => {}
        }
    }

    pub fn held_throughout(self, from: Moment) -> bool {
        self.since.is_some_and(|since| since < from)
    }

    pub fn held_at_all_since(self, from: Moment) -> bool {
        self.since.is_some() || self.past.is_some_and(|(_, until)| until >= from)
    }

    /// Whether it had held for this long at some moment between `from` and `now`.
    pub fn had_lasted(self, duration: Duration, from: Moment, now: Moment) -> bool {
        let periods = self.since.map(|since| (since, now)).into_iter().chain(self.past);
        periods.into_iter().any(|(since, until)| until >= from && until.since(since) >= duration)
    }
}

impl Ledger {
    pub fn add_node(&mut self) {
        self.nodes.push(NodeTruth::default());
    }

    pub fn forget_unused_live_reads(&mut self) {
        self.nodes.iter_mut().for_each(|truth| truth.unused_live_reads = 0);
    }

    pub fn deleted_for(&self, node: usize, now: Moment) -> Duration {
        self.nodes[node].deleted.since.map_or(Duration::ZERO, |since| now.since(since))
    }
}

impl NodeTruth {
    pub fn governor(&self) -> Option<&Policy> {
        self.governors.last()?.0.as_deref()
    }

    /// The newest first. `None` stands for a time with no policy.
    pub fn policies_since(&self, from: Moment) -> impl Iterator<Item = Option<&Policy>> {
        let recent =
            self.governors.iter().rev().take_while(move |(_, until)| until.is_none_or(|it| it >= from));
        recent.map(|(policy, _)| policy.as_deref())
    }

    pub fn note_stored_distrust(&mut self, annotation: Option<&str>) {
        self.stored_distrust = annotation.unwrap_or_default().to_owned();
        self.caught.clear();
        self.lies.clear();
    }

    pub fn has_caught_a_liar(&self) -> bool {
        !self.caught.is_empty() || !self.stored_distrust.is_empty()
    }

    /// A wrong confirmation misleads from the moment at which nothing contradicts it any more.
    fn set_said_to_run(&mut self, is_said_to_run: bool, now: Moment) {
        self.is_said_to_run = is_said_to_run;
        if self.is_wrongly_confirmed && !is_said_to_run {
            self.mislead(now);
        }
    }

    fn mislead(&mut self, now: Moment) {
        self.misled.set(true, now);
        self.was_lied_about = true;
    }

    fn has_caught(&self, source: &Source) -> bool {
        self.caught.contains(source) || self.stored_distrust.contains(&source.0)
    }

    fn put_under(&mut self, policy: Option<&Policy>, now: Moment) {
        let identity = |policy: &Policy| (policy.uid.clone(), policy.generation);
        if self.governors.is_empty() || self.governor().map(identity) != policy.map(identity) {
            self.governors.last_mut().into_iter().for_each(|(_, until)| *until = Some(now));
            self.governors.push((policy.cloned().map(Rc::new), None));
        }
    }
}

impl Received {
    pub fn has_seen_our_taint(&self, node: &Name) -> bool {
        self.taints.get(node).is_some_and(|(_, tainted)| *tainted)
    }

    pub fn note_event(&mut self, event: &WatchEvent) {
        match event {
            WatchEvent::Nodes(Change::Listed(nodes)) => {
                self.taints.clear();
                nodes.iter().for_each(|node| self.note_node(node));
            }
            WatchEvent::Nodes(Change::Applied(node)) => self.note_node(node),
            _ => {}
        }
    }

    fn note_node(&mut self, node: &Node) {
        let known = self.taints.entry(node.name.clone()).or_default();
        *known = (node.version, node.has_our_taint(Effect::NoSchedule)).max(*known);
    }
}

impl World {
    pub(super) fn note_renewal(&mut self, node: usize) {
        let (now, machine, truth) = (self.now, &self.machines[node], &mut self.ledger.nodes[node]);
        let silence = now.since(machine.last_renewal);
        if silence + MAX_LAG >= SHORTEST_PROBE_AFTER {
            truth.last_quiet = Some(now);
        }
        if silence >= LEASE_DURATION {
            truth.last_silence = Some((now, silence));
        }
        if silence >= LEASE_DURATION + MAX_LAG {
            truth.alive_since = now;
        }
        truth.ordered_off &= truth.off.since.is_none();
        truth.off.set(false, now);
        truth.misled.set(false, now);
        truth.is_said_to_run = false;

        let disturbed_at = self.faults.last().map(|(at, _)| *at);
        truth.lies.retain(|(_, at, boot)| *boot == machine.boot && Some(*at) > disturbed_at);
        let old = truth.lies.extract_if(.., |(_, at, _)| now >= *at + LIE_IS_CAUGHT_AFTER);
        truth.caught.extend(old.map(|(method, ..)| method));
    }

    /// A device has just given this answer.
    pub(super) fn note_answer(&mut self, action: &Action, outcome: &Outcome) {
        if let (Step::Probe(call) | Step::PowerOff(call), Outcome::Answered(Power::Off)) =
            (&action.step, outcome)
        {
            let node = names::index(&call.node);
            let looks_its_own = !self.is_known_to_be_anothers(call);
            let truth = &mut self.ledger.nodes[node];
            if looks_its_own && self.machines[node].powered && !truth.has_caught(&Source::of(call)) {
                truth.mislead(self.now);
            }
        }
    }

    /// A replica has just received this outcome.
    pub(super) fn note_reply(&mut self, replica: usize, action: &Action, outcome: &Outcome) {
        let (node, received) = (names::index(&action.node.name), &mut self.replicas[replica].received);
        let machine = &self.machines[node];
        if let (0, Step::Probe(call)) = (replica, &action.step) {
            let is_listed =
                self.ledger.nodes[node].governor().zip(self.api.nodes[node].as_ref()).is_some_and(
                    |(policy, stored)| policy.methods_for(stored).any(|method| method == call.method),
                );
            let says_on =
                is_listed && matches!(outcome, Outcome::Answered(Power::On)) && call.silence.is_some();
            self.ledger.nodes[node]
                .set_said_to_run(says_on && machine.powered && !machine.is_heard(), self.now);
        }
        match (&action.step, outcome) {
            (_, Outcome::Read(read)) => {
                read.node.iter().for_each(|node| received.note_node(node));
                self.ledger.nodes[node].unused_live_reads += usize::from(read.lease.is_some());
            }
            (_, Outcome::Patched(node)) => received.note_node(node),
            (Step::CancelEviction { pod, .. }, Outcome::Failed(Failure::Error { .. })) => {
                self.ledger.could_not_be_kept.insert(pod.uid.clone());
            }
            (Step::Probe(call), Outcome::Answered(Power::On) | Outcome::StuckOn(_))
                if call.silence.is_some() =>
            {
                // A heartbeat since the call began would have made the answer stale.
                let asked = self.actions.iter().rfind(|(_, started)| started == action).map(|(at, _)| *at);
                if asked.is_some_and(|asked| asked >= machine.last_renewal + LEASE_DURATION / 3) {
                    received.said_on_after.insert(node, machine.last_renewal);
                }
            }
            (Step::Probe(call), Outcome::Answered(Power::Off)) if replica == 0 && machine.is_heard() => {
                let truth = &mut self.ledger.nodes[node];
                if truth.misled.since.is_some() {
                    truth.lies.push((Source::of(call), self.now, machine.boot));
                }
            }
            _ => {}
        }
    }

    /// The Node's annotations are lost with it. Under `nodeDeleted`, the deletion also counts as proof.
    pub(super) fn note_node_deleted(&mut self, node: usize) {
        let (Some(stored), truth) = (&self.api.nodes[node], &mut self.ledger.nodes[node]) else {
            return;
        };
        truth.note_stored_distrust(None);
        truth.stored_on_after = None;
        let is_proof = |policy: &Policy| policy.methods_for(stored).any(|it| it == Method::NodeDeleted);
        if truth.policies_since(Moment(0)).flatten().any(is_proof) {
            truth.misled.set(true, self.now);
        }
    }

    pub(super) fn note_removal(&mut self, pod: &Pod, is_avoidable: bool) {
        // Such a pod looks exactly like one whose eviction is over.
        let misleading = pod.being_evicted && self.ledger.deleted_apart_from_eviction.contains(&pod.uid);
        self.ledger.force_deleted.extend((is_avoidable && !misleading).then(|| pod.uid.clone()));
    }

    pub(super) fn note_fault(&mut self) {
        match self.faults.last() {
            Some((_, Fault::ConfirmAgainstOn(node))) => {
                let truth = &mut self.ledger.nodes[*node];
                truth.is_wrongly_confirmed |= truth.is_said_to_run;
            }
            _ => self.ledger.nodes.iter_mut().for_each(|truth| truth.set_said_to_run(false, self.now)),
        }
        self.ledger.forget_unused_live_reads();
        self.note_changes();
    }

    pub(super) fn note_power_loss(&mut self, node: usize) {
        self.ledger.nodes[node].off.set(true, self.now);
        self.ledger.nodes[node].gated.set(false, self.now);
        self.note_changes();
    }

    pub(super) fn note_changes(&mut self) {
        let now = self.now;
        for ((node, machine), truth) in self.api.nodes.iter().zip(&self.machines).zip(&mut self.ledger.nodes)
        {
            let ready = node.as_ref().is_some_and(Node::is_ready);
            truth.ready.set(ready, now);
            truth.not_ready.set(!ready, now);
            truth.deleted.set(node.is_none(), now);
            truth.cordoned.set(node.as_ref().is_some_and(Node::may_be_in_maintenance), now);
            let mut taints = node.iter().flat_map(|node| &node.taints);
            let foreign = taints.any(|taint| taint.is_out_of_service() && !truth.our_taints.contains(taint));
            truth.off_limits.set(foreign || node.as_ref().is_some_and(|node| node.excluded), now);

            let labels = node.as_ref().map_or(&machine.labels, |node| &node.labels);
            let selecting = self.api.policies.values().filter(|it| labels.satisfy(&it.spec.node_selector));
            truth.put_under(selecting.min_by_key(|policy| policy.precedence()), now);
        }

        let is_suspect = |index: usize, node: &Node| !node.is_ready() && !self.may_be_proven(index, node);
        // Behind a dead watch, the operator still goes by a policy that has been deleted.
        let governors = self.ledger.nodes.iter().flat_map(|truth| truth.policies_since(Moment(0))).flatten();
        let policies =
            BTreeMap::from_iter(governors.chain(self.api.policies.values()).map(|it| (&it.uid, it)));
        let storms = policies.into_iter().map(|(uid, it)| (uid.clone(), self.is_storm(it, is_suspect)));
        for (policy, is_storm) in Vec::from_iter(storms) {
            self.ledger.storms.entry(policy).or_default().set(is_storm, now);
        }
    }

    fn may_be_proven(&self, index: usize, node: &Node) -> bool {
        let (truth, lately) = (&self.ledger.nodes[index], self.now - seconds(30));
        let was_confirmed = node.confirmed_off.is_some()
            || node.checkpoint().is_some_and(|it| it.evidence == Some(Evidence::Confirmed));
        let has_fencing = truth.policies_since(Moment(0)).flatten().any(|it| it.spec.fencing.is_some());
        let may_lie = self.machines[index].devices.has_a_liar() || truth.misled.held_at_all_since(lately);
        let is_stopped = truth.off.held_at_all_since(lately) || truth.gated.held_at_all_since(lately);
        was_confirmed || has_fencing && (may_lie || is_stopped)
    }

    pub(super) fn is_storm(&self, policy: &Policy, is_down: impl Fn(usize, &Node) -> bool) -> bool {
        let count = |only_selected: bool| {
            let nodes =
                self.api.nodes.iter().enumerate().filter_map(|(index, node)| Some((index, node.as_ref()?)));
            let counted =
                nodes.filter(|(_, node)| !node.excluded && (!only_selected || policy.selects(node)));
            counted.fold((0, 0), |(down, all), (index, node)| {
                (down + usize::from(is_down(index, node)), all + 1)
            })
        };
        match policy.spec.limits.max_unhealthy {
            MaxUnhealthy::Count(allowed) => count(true).0 > allowed,
            MaxUnhealthy::Percent(percent) => {
                [count(true), count(false)].iter().any(|(down, all)| *down > (all * percent / 100).max(1))
            }
        }
    }
}
