//! Decides what to do about each node. Watch events and the time go in; actions, reports and the
//! next wake-up come out. There is no client, no async code and no clock in here.
//!
//! One planner sees the whole cluster, because the limits span many nodes.
//!
//! # The flow
//!
//! [`Planner::observe`] and [`Planner::finished`] keep the [`cache`] and the [`fences`] up to date. Each
//! call of [`Planner::plan`] then goes through four stages:
//!
//! 1. [`assess`] gives each node its policy, asks [`fencing`] for proof that it is off, and picks
//!    out the nodes in trouble.
//! 2. [`limits`] counts the nodes that are down, to tell dead nodes from a broken network.
//! 3. [`recoveries`] puts those nodes in order, so that free slots go to the most important pods.
//!    [`recovery`], the state machine, then derives each one's state, and from that the steps to
//!    take and the [`status`] to report.
//! 4. [`dispatch`] picks which of those steps start now, and which watches must run. Probes of the
//!    machines' power are picked apart from these, in [`fencing::probes`], and so is what the nodes'
//!    agents are told, in [`watchdogs`].
//!
//! # Where each decision is made
//!
//! | Question                        | File, under `plan/`                                |
//! | ------------------------------- | -------------------------------------------------- |
//! | When is a node due?             | `assess/due.rs`                                    |
//! | What holds a node that is due?  | `recovery/verdict.rs`                              |
//! | What if its Node is deleted?    | `recovery/deleted.rs`                              |
//! | When is it powered off?         | `recovery/fencing.rs`, with `fencing/power_off.rs` |
//! | And before it is due?           | `fencing/trigger.rs`, with `fencing/drill.rs`      |
//! | When is it proven off?          | `fencing/proof.rs`                                 |
//! | When is a closed gate proof?    | `gate.rs`                                          |
//! | Is a fence method believed?     | `fences/trust.rs`, with `fences/sharing.rs`        |
//! | Is it safe without proof?       | `assess/writers.rs`, with `model/drivers.rs`       |
//! | When do we give up on proof?    | `fencing/fallback.rs`                              |
//! | Which watchdogs are armed?      | `watchdogs.rs`, with `watchdogs/choice.rs`         |
//! | Which pods are deleted?         | `assess/pods.rs`, with `recovery/work/pods.rs`     |
//! | Which pods must stay?           | `assess/kept.rs`, with `recovery/work/keeping.rs`  |
//! | In which order, and how fast?   | `dispatch/pacing.rs`, with `recovery/slot.rs`      |
//! | When does the taint go on?      | `recovery/clearing.rs`                             |
//! | When does the taint come off?   | `recovery/releasing.rs`                            |
//!
//! `docs/operations.md` has a diagram of the states, and `docs/architecture.md` a glossary.

mod action;
mod answers;
mod assess;
mod attempts;
mod cache;
mod detail;
mod dispatch;
mod fences;
mod fencing;
mod gate;
mod limits;
mod node_info;
mod recoveries;
mod recovery;
mod status;
mod timer;
mod watch;
mod watchdogs;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use action::{Action, Failure, Intervention, LiveRead, NodePatch, Outcome, SpecWrite, Step, Target};
pub use assess::exposure::{Exposure, Need, Sample};
pub use assess::kept::note as note_on_skipped_pod;
pub use assess::pods::{Skip, Treatment, is_stateful};
pub use assess::writers::{Cause, Risk};
pub use dispatch::HANGS_AFTER;
pub use fencing::health::MAX_FENCING_PROBLEMS;
pub use limits::NodeCounts;
pub use recovery::ended::History;
pub use recovery::releasing::Obstacle;
pub use recovery::{Details, PodReport, VolumeReport};
pub use status::{NodeReport, Ruling, Status};
pub use watch::{Watch, WatchEvent, WatchSet};

use self::action::StepKind;
use self::attempts::Attempts;
use self::cache::{Cache, CachedNode, Heartbeats};
use self::fences::FenceTable;
use self::limits::{Limits, Storms};
use self::node_info::NodeInfo;
use self::recovery::{Recoveries, deleted};
use self::timer::Timer;
use crate::api::{GoDuration, ShortOutage, Time, Wait, Witness};
use crate::model::{Change, Moment, Name, Node, Now, Pod, Policy, Uid};
use crate::self_fencing::message::Alarm;

#[derive(Default)]
pub struct Planner {
    cache: Cache,
    fences: FenceTable,
    storms: Storms,
    recoveries: Recoveries,
    pacing: dispatch::pacing::Pacing,
    roll_call: dispatch::roll_call::RollCall,
    probes: fencing::probes::Probes,
    watchdogs: watchdogs::Watchdogs,
    watches: WatchSet,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// What to start now, most urgent first. Whatever is not started is simply planned again.
    pub actions: Vec<Action>,
    /// Probes change nothing, so a standby sends them too, and learns which methods to distrust.
    pub probes: Vec<Action>,
    /// By node: the kind of destructive call that may go on. Any other must be abandoned.
    pub allowed: BTreeMap<Uid, Intervention>,
    pub watches: WatchSet,
    /// `None` while a watch that the planner depends on has not delivered its list.
    pub report: Option<Report>,
    pub wake_at: Option<Moment>,
    /// The agents whose alarms are wanted from now on. `None` if they are as before.
    pub agents: Option<Vec<Witness>>,
}

#[derive(Debug, Default)]
pub struct Report {
    /// The nodes in trouble.
    pub nodes: Vec<NodeReport>,
    /// By policy name.
    pub node_counts: BTreeMap<Name, NodeCounts>,
}

impl Planner {
    pub fn expect_agents(&mut self) {
        self.watches.watchdogs = true;
    }

    pub fn plan(&mut self, now: Now) -> Plan {
        let timer = Timer::new(now);
        let plan = self.run_stages(&timer).unwrap_or_else(|| {
            // Start no pod watch until we can plan again, because the API server may be struggling.
            self.watches.pods_on.retain(|node| self.cache.pods.contains_key(node));
            Plan::default()
        });
        Plan {
            watches: self.watches.clone(),
            wake_at: timer.next_wake_up(),
            agents: self.watchdogs.take_agents(),
            ..plan
        }
    }

    /// Returns `None` while the policies, the Nodes or the Leases that matter are not in the cache.
    fn run_stages(&mut self, timer: &Timer) -> Option<Plan> {
        let Self { cache, fences, storms, recoveries, watches, .. } = self;
        if !cache.nodes.is_current || !cache.policies.is_current {
            return None;
        }
        let outages = assess::refresh(cache, fences, timer);
        let nodes = Vec::from_iter(NodeInfo::of_each(cache.nodes.existing(), cache, fences, &outages, timer));
        self.watchdogs.choose_witnesses(cache, &nodes, timer);
        let mut troubled = Vec::from_iter(nodes.iter().copied().filter(assess::needs_attention));
        troubled.extend(NodeInfo::of_each(cache.nodes.deleted(), cache, fences, &outages, timer));
        troubled.sort_unstable_by_key(|info| &info.node.name);
        watches.leases = !troubled.is_empty()
            || dispatch::watches::needs_leases_early(cache)
            || self.roll_call.is_under_way(&nodes, timer);
        if !troubled.is_empty() && !cache.heartbeats.is_current {
            return None;
        }

        let node_counts = limits::count_nodes(cache, &nodes, &self.watchdogs);
        storms.refresh(cache, &nodes, &node_counts, timer.now());
        let limits = &mut Limits::new(storms, &nodes);
        let mut report = Report { nodes: Vec::new(), node_counts };
        let (decisions, mut candidates) =
            recoveries::advance_all(recoveries, troubled, limits, &mut report.nodes, timer);

        dispatch::watches::adjust(watches, &decisions, cache, limits);
        for delayed in self.pacing.delay_deletes(&mut candidates, &decisions, cache, timer) {
            recoveries.entry(delayed.node.uid).and_modify(|it| it.activity.paced_at = Some(timer.now()));
        }
        let mut actions = dispatch::select(candidates, recoveries, timer);
        actions.extend(self.watchdogs.writes(cache, &nodes));
        let needs_proof = |node: &Uid| recoveries.get(node).is_some_and(|it| !it.work.is_cleared);
        let probes = self.probes.start(&nodes, needs_proof, timer);

        let allowed =
            decisions.iter().filter_map(|it| Some((it.info.node.uid.clone(), it.allows()?))).collect();
        let deleted =
            Vec::from_iter(decisions.iter().filter_map(|it| deleted::Update::of(&it.info, &it.state)));
        for (node, update) in deleted {
            update.apply(node, cache, fences, timer);
        }
        Some(Plan { actions, probes, allowed, report: Some(report), ..Plan::default() })
    }

    /// Takes in a watch event, and returns whether the plan may have changed.
    pub fn observe(&mut self, event: WatchEvent, now: Moment) -> bool {
        let is_routine = matches!(&event, WatchEvent::Leases(Change::Applied(lease))
            if !self.depends_on_heartbeat_of(&lease.node));
        let (is_change, short_gap) = cache::events::apply(&mut self.cache, event, now);
        answers::note_news(&mut self.fences, &mut self.cache, now);
        if let Some(gap) = short_gap {
            self.storms.postpone_waits(gap);
        }
        is_change && !is_routine
    }

    /// Takes in a witness's alarm, and returns whether the plan may have changed.
    pub fn hear_alarm(&mut self, alarm: &Alarm) -> bool {
        answers::note_alarm(&mut self.fences, &self.cache, alarm)
    }

    /// Most heartbeats are those of healthy nodes, and a plan for each would be wasted.
    fn depends_on_heartbeat_of(&self, node: &Name) -> bool {
        self.cache.nodes.get(node).is_some_and(|it| {
            self.recoveries.contains_key(&it.node.uid)
                || it.signs.confirmed_since.is_some()
                || self.fences.of(node).all.iter().any(|fence| fence.awaits_heartbeat())
                || !self.recoveries.is_empty() && it.node.is_control_plane()
        })
    }

    pub fn started(&mut self, action: &Action, now: Moment) {
        self.pacing.started(action, &self.cache, now);
        if let Step::Probe(call) = &action.step {
            answers::note_start(&mut self.fences, call, now);
        } else if let Step::WriteWatchdog(_) = action.step {
            self.watchdogs.started(&action.node.name);
        } else if let Some(recovery) = self.recoveries.get_mut(&action.node.uid) {
            recovery.attempts.start(&action.step, now);
        }
    }

    /// Takes in a call's outcome, and returns whether a recovery may be waiting for it.
    pub fn finished(&mut self, action: &Action, outcome: Outcome, now: Moment) -> bool {
        if let Step::WriteWatchdog(write) = &action.step {
            self.watchdogs.finished(&action.node.name, write, &outcome, now);
        } else if let Some(recovery) = self.recoveries.get_mut(&action.node.uid) {
            let failure = cache::outcomes::hidden_failure(&self.cache, action, &outcome);
            recovery.attempts.finish(&action.step, failure.as_ref().unwrap_or(&outcome), now);
        }
        answers::note_outcome(&mut self.fences, &mut self.cache, action, &outcome, now);
        cache::outcomes::apply(&mut self.cache, action, outcome, now);
        answers::note_news(&mut self.fences, &mut self.cache, now);
        let has_vigil = self.fences.of(&action.node.name).gate().is_some_and(|it| it.vigil.is_some());
        !matches!(action.step, Step::Probe(_)) || has_vigil || self.recoveries.contains_key(&action.node.uid)
    }
}

/// The reporter and the CLI ask these, so that they answer with the operator's own logic.
impl Planner {
    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.cache.policies.values()
    }

    pub fn sees_policies(&self) -> bool {
        self.cache.policies.is_current
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.cache.nodes.get(name).filter(|it| it.deleted.is_none()).map(|it| &it.node)
    }

    /// What clearing the node would do with this pod, under the policy of the last plan.
    pub fn treatment(&self, node: &Name, pod: &Pod) -> Option<Treatment> {
        self.ask(node, |info| assess::pods::treatment(info, pod))
    }

    /// Whether clearing the node would keep Kubernetes from evicting this pod.
    pub fn keeps(&self, node: &Name, pod: &Pod) -> bool {
        let is_kept = |info: &NodeInfo| assess::kept::is_kept(info, pod, assess::pods::treatment(info, pod));
        self.ask(node, is_kept).unwrap_or(false)
    }

    /// The volumes of this pod that could get two writers if the node were cleared while it runs.
    pub fn risks(&self, node: &Name, pod: &Pod) -> Vec<Risk> {
        self.ask(node, |info| assess::writers::risks_of_clearing(info, pod)).unwrap_or_default()
    }

    /// The volumes of this pod that would move, and that the node's gate does not cut off.
    pub fn beyond_the_gate(&self, node: &Name, pod: &Pod) -> Vec<Risk> {
        self.ask(node, |info| assess::writers::of_pod_beyond_the_gate(info, pod)).unwrap_or_default()
    }

    fn ask<T>(&self, node: &Name, question: impl FnOnce(&NodeInfo) -> T) -> Option<T> {
        let timer = Timer::new(Now::default());
        Some(question(&NodeInfo::new(&self.cache, self.cache.nodes.get(node)?, &timer)))
    }

    /// Those of these pods that would wait for a person if their nodes died.
    pub fn exposures(&self, sample: Sample) -> Vec<Exposure> {
        assess::exposure::of(&self.cache, &self.fences, sample)
    }

    /// Why it would not be safe for a person to take our taint off right now.
    pub fn obstacle_to_release(&self, node: &Name, now: Now) -> Option<Obstacle> {
        let timer = Timer::new(now);
        recovery::releasing::obstacle(&NodeInfo::new(&self.cache, self.cache.nodes.get(node)?, &timer))
    }

    /// How the recovery of a node that is no longer reported has ended.
    pub fn ending(&self, node: &Target, history: History) -> Status {
        let history =
            History { was_cleared: history.was_cleared || self.cache.past.is_retired(&node.uid), ..history };
        let node = self.node(&node.name).filter(|it| it.uid == node.uid);
        Status::of(&recovery::State::Ended(recovery::ended::state(node, history)), false)
    }

    /// The latest outages under this policy that ended inside the grace period, newest first.
    pub fn short_outages(&self, policy: &Name, now: Now) -> impl Iterator<Item = ShortOutage> {
        self.cache.past.returns.iter().filter(move |it| it.policy == *policy).map(move |it| ShortOutage {
            node: it.node.to_string(),
            ended_at: Time::in_seconds(now.wall_at(it.at)),
            lasted: GoDuration::measured(it.after),
        })
    }

    /// Whether the node is tainted by us, or about to be.
    pub fn is_in_recovery(&self, node: &str) -> bool {
        self.node(node).is_some_and(|it| it.checkpoint().is_some())
    }

    /// What keeps the volume of one of these claims from moving between the two nodes.
    pub fn volume_wait(&self, claims: &[Name], from: &Name, to: &Name) -> Option<Wait> {
        assess::stranded::volume_wait(&self.cache, claims, from, to)
    }
}
