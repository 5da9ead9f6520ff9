//! All the recoveries that are under way, and the order in which they get to take their steps.

use std::{cmp::Reverse, collections::BTreeMap, mem::take};

use super::{
    Limits, NodeInfo, Target, Timer,
    assess::pods::treatment,
    dispatch::{self, Candidate},
    fencing::power_off::may_have_been_powered_off,
    recovery::{self, Decision, Recovery},
};
use crate::model::{Rank, Uid};

/// By the UID of the node.
pub type Recoveries = BTreeMap<Uid, Recovery>;

/// Advances the recovery of each of these nodes, and forgets the others. Returns where each stands,
/// and the actions that could start.
pub fn advance_all<'a>(
    recoveries: &mut Recoveries,
    nodes: Vec<NodeInfo<'a>>,
    limits: &mut Limits,
    timer: &Timer,
) -> (Vec<Decision<'a>>, Vec<Candidate>) {
    let mut ended = take(recoveries);
    let mut nodes =
        Vec::from_iter(nodes.into_iter().map(|it| (it, ended.remove(&it.node.uid).unwrap_or_default())));
    // A node that has a slot keeps it, and free slots go to the most important pods. Equals take turns.
    nodes.sort_by_cached_key(|(info, it)| {
        (Reverse((it.has_slot(info), top_rank(info))), it.activity.last_progress())
    });
    // The machines that are off already count before any node asks to power off another.
    let off = nodes.iter().filter(|(info, it)| it.fencing.is_powering_off || may_have_been_powered_off(info));
    for (info, _) in off {
        info.policy.inspect(|policy| limits.count_powered_off(policy, &info.node.uid));
    }

    let (mut decisions, mut candidates) = (Vec::with_capacity(nodes.len()), Vec::new());
    for (info, mut recovery) in nodes {
        let mut decision = recovery::advance(info, &mut recovery, limits);
        let node = Target::new(&info.node.name, &info.node.uid);
        candidates.extend(dispatch::ready(&node, take(&mut decision.steps), &recovery.attempts, timer));
        let kept_in = if decision.has_ended() { &mut ended } else { &mut *recoveries };
        kept_in.insert(node.uid, recovery);
        decisions.push(decision);
    }
    for (uid, mut recovery) in ended {
        // A recovery that has ended is remembered until its fence Job has been cancelled.
        let (job, attempts) = (&recovery.fencing.job, &recovery.attempts);
        let Some(node) = job.node(attempts, timer) else { continue };
        let steps = Vec::from_iter(job.cancellation(attempts, timer));
        candidates.extend(dispatch::ready(node, steps, attempts, timer));
        (recovery.activity, recovery.work, recovery.fencing.is_powering_off) = Default::default();
        recovery.attempts.read_live_at = None;
        recoveries.insert(uid, recovery);
    }
    (decisions, candidates)
}

fn top_rank(info: &NodeInfo) -> Option<Rank> {
    info.each_pod().filter(|pod| treatment(info, pod).deletes()).map(|pod| pod.rank).max()
}
