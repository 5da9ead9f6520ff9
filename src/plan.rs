//! Every decision. No client, no async and no clock: observations and the time go in, and actions,
//! reports and the next wake-up come out.
//!
//! One planner sees the whole cluster, because limits are cluster-wide decisions.

mod action;
mod annotations;
mod attempts;
mod backlog;
mod backoff;
mod case;
mod census;
mod clear;
mod detect;
mod episode;
mod eviction;
mod feed;
mod guard;
mod inspect;
mod observe;
mod power;
mod probe;
mod proof;
mod pulse;
mod readings;
mod release;
mod round;
mod schedule;
mod sharing;
mod sight;
mod status;
mod taint_removals;
mod timer;
mod triage;
mod trust;
mod view;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use action::{Action, Failure, LiveRead, NodePatch, Outcome, Step, Target};
pub use backoff::Backoff;
pub use census::{MAX_FENCING_PROBLEMS, NodeCounts};
pub use feed::{Watch, WatchSet};
pub use inspect::Obstacle;
pub use observe::{Change, Loss, WatchEvent};
pub use schedule::PROMPT;
pub use status::{Details, NodeReport, PodReport, Status, VolumeReport};
pub use triage::{Skip, Treatment};

use self::{
    backlog::Backlog, episode::Episode, guard::Guards, probe::Pace, round::Round, timer::Timer, view::View,
};
use crate::model::{Lease, Moment, Name, Node, Now, Policy, Uid};

#[derive(Default)]
pub struct Planner {
    view: View,
    episodes: BTreeMap<Uid, Episode>,
    guards: Guards,
    backlog: Backlog,
    pace: Pace,
    watches: WatchSet,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// What to start now, most urgent first. Whatever is not started is simply planned again.
    pub actions: Vec<Action>,
    /// These change nothing, so a standby makes them too, and knows which methods to distrust.
    pub probes: Vec<Action>,
    /// Destructive calls that are under way on any other node must be abandoned.
    pub destructive_allowed: BTreeSet<Uid>,
    pub watches: WatchSet,
    /// `None` while the planner cannot see the cluster.
    pub report: Option<Report>,
    pub wake_at: Option<Moment>,
}

#[derive(Debug, Default)]
pub struct Report {
    /// The nodes in trouble.
    pub nodes: Vec<NodeReport>,
    /// By policy name.
    pub node_counts: BTreeMap<Name, NodeCounts>,
}

impl Planner {
    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.view.policies.values()
    }

    pub fn sees_policies(&self) -> bool {
        self.view.policies.is_current
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        let tracked = self.view.nodes.get(name)?;
        (!tracked.deleted).then_some(&tracked.node)
    }

    pub fn plan(&mut self, now: Now) -> Plan {
        let timer = Timer::new(now);
        let mut plan = Plan::default();
        if self.view.nodes.is_current && self.view.policies.is_current {
            self.decide(&timer, &mut plan);
        }
        if plan.report.is_none() {
            // The API server may be struggling, and no list of pods is of use until we can see.
            self.watches.pods_on.retain(|node| self.view.pods.contains_key(node));
        }
        plan.watches = self.watches.clone();
        plan.wake_at = timer.next_wake_up();
        plan
    }

    fn decide(&mut self, timer: &Timer, plan: &mut Plan) {
        census::assign(&mut self.view, timer.now());
        let census = census::take(&mut self.view, timer);
        self.watches.leases =
            !census.troubled.is_empty() || census.awaits_life || self.policies().any(needs_leases_early);
        if !census.troubled.is_empty() && !self.view.pulses.is_current {
            return;
        }
        self.guards.survey(&self.view, &census, timer);

        let round = Round::over(&census.troubled, &self.view, &mut self.episodes, &mut self.guards, timer);
        // In a storm too, so that a node that gets proof has only its own pods to wait for.
        self.watches.storage = round.any_may_be_dead;
        self.watches.pods_on = round.pods_to_watch(&self.watches.pods_on, &self.view);
        let Round {
            mut wanted,
            destructive_allowed,
            reports,
            forgotten,
            checkpoints_in_memory,
            imminent,
            ..
        } = round;
        forgotten.iter().for_each(|name| self.view.forget_if_deleted(name));
        for (name, checkpoint) in checkpoints_in_memory {
            self.view.keep_checkpoint_in_memory(&name, checkpoint);
            timer.wake_at(timer.now());
        }

        for action in self.backlog.hold_back(&mut wanted, imminent, &self.view, timer) {
            self.episodes.entry(action.node.uid).and_modify(|it| it.held_back_at = Some(timer.now()));
        }
        plan.actions = schedule::order(wanted, &self.episodes, timer);
        plan.probes = self.pace.probes(&self.view, &self.episodes, timer);
        plan.destructive_allowed = destructive_allowed;
        plan.report = Some(Report { nodes: reports, node_counts: census.node_counts });
    }
}

/// Leases are most of a cluster's traffic, so they are watched only from the first trouble. That
/// loses no time, unless there is fencing, or a grace period shorter than a Lease.
fn needs_leases_early(policy: &Policy) -> bool {
    policy.spec.fencing.is_some() || policy.spec.grace_period.0 < Lease::USUAL_DURATION
}
