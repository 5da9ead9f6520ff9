//! All the recoveries that are under way, and the order in which they get to take their steps.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem::take;

use super::dispatch::{self, Candidate};
use super::fencing::power_off::may_have_been_powered_off;
use super::recovery::{self, Decision, Recoveries, Recovery, slot};
use super::{Limits, NodeInfo, NodeReport, Target, Timer};
use crate::model::Uid;

/// Advances the recovery of each of these nodes, adds its report, and forgets the other recoveries.
/// Returns where each stands, and the actions that could start.
pub fn advance_all<'a>(
    recoveries: &mut Recoveries,
    mut nodes: Vec<NodeInfo<'a>>,
    limits: &mut Limits,
    reports: &mut Vec<NodeReport>,
    timer: &Timer,
) -> (Vec<Decision<'a>>, Vec<Candidate>) {
    // The slots that are not kept go to the most important pods. Among equals, a node that has a slot
    // goes on, then come those that have given theirs up, and the others take turns.
    nodes.sort_by_cached_key(|info| {
        let recovery = &*recoveries.entry(info.node.uid.clone()).or_default();
        let activity = &recovery.activity;
        let standing = (slot::is_kept(info, recovery), slot::rank(info), activity.is_active);
        (Reverse(standing), activity.awaits_slot, activity.last_progress())
    });
    // The machines that are off already count before any node asks to power off another.
    let is_powering_off = |node: &Uid| recoveries.get(node).is_some_and(|it| it.is_powering_off);
    for info in nodes.iter().filter(|info| is_powering_off(&info.node.uid) || may_have_been_powered_off(info))
    {
        if let Some(policy) = info.policy {
            limits.count_powered_off(policy, &info.node.uid);
        }
    }

    let (mut decisions, mut candidates, mut ongoing) = (Vec::new(), Vec::new(), BTreeSet::new());
    for info in nodes {
        let recovery = recoveries.entry(info.node.uid.clone()).or_default();
        let (mut decision, work) = recovery::advance(info, recovery, limits);
        let node = Target::new(&info.node.name, &info.node.uid);
        candidates.extend(dispatch::ready(&node, take(&mut decision.steps), &recovery.attempts, timer));
        if !decision.has_ended() {
            ongoing.insert(node.uid);
            reports
                .extend(info.is_in_trouble().then(|| NodeReport::of(&info, &decision.state, work, recovery)));
        }
        decisions.push(decision);
    }
    recoveries.retain(|node, recovery| ongoing.contains(node) || wind_up(recovery, &mut candidates, timer));
    (decisions, candidates)
}

/// Cancels the fence Job of a recovery that has ended. Returns whether that is still to be done.
fn wind_up(recovery: &mut Recovery, candidates: &mut Vec<Candidate>, timer: &Timer) -> bool {
    (recovery.activity, recovery.work, recovery.is_powering_off) = Default::default();
    recovery.attempts.live_read_good_until = None;
    let (job, attempts) = (&recovery.job, &recovery.attempts);
    let Some(node) = job.node(attempts, timer) else { return false };
    let steps = Vec::from_iter(job.cancellation(attempts, timer));
    candidates.extend(dispatch::ready(node, steps, attempts, timer));
    true
}
