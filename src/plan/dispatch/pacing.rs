//! Delays the deletes of less important pods while more important volumes are moving.
//!
//! Kubernetes' attach/detach controller is throttled, and detaches every volume that is free before
//! it attaches any. If all pods were deleted at once, the most important would wait for the detaches
//! of all the rest. A short queue keeps the controller busy and lets them through. It also costs
//! Kubernetes more requests for each pod, so pods that nothing outranks are deleted all at once.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::Candidate;
use crate::{
    model::{Attachment, Effect, Moment, Name, Pod, Rank, Uid},
    plan::{
        Action, Cache, Step, Timer, Treatment,
        assess::{due::NotDue, pods::treatment},
        recovery::{ClearingStage::*, Decision, FencingStage::*, Remaining::Eviction, State},
    },
};

/// The controller detaches this many volumes in about a second.
const MAX_QUEUED: usize = 10;
/// A pod that is still there after this long has not freed its volume, and takes no room in the queue.
const LONGEST_DELETE: Duration = Duration::from_secs(1);
/// A volume that the controller does not take up must not block the queue.
const LONGEST_QUEUED: Duration = Duration::from_secs(5);
/// A volume whose replacement pod cannot be scheduled delays the others for this long at most.
const LONGEST_MOVE: Duration = Duration::from_secs(60);
/// Once a volume is attached, the controller has yet to tell its new node.
const HANDOVER: Duration = Duration::from_secs(4);
/// Kubernetes can take this long to mark all the nodes of a rack that failed at one moment.
const NEARLY_DUE: Duration = Duration::from_secs(30);

/// The volumes whose pods we have lately deleted, by name.
#[derive(Default)]
pub struct Pacing(BTreeMap<Name, Move>);

/// A volume on its way from a dead node to another.
struct Move {
    from: Attachment,
    pod: Uid,
    rank: Rank,
    began: Moment,
    ends: Moment,
}

impl Pacing {
    pub fn started(&mut self, action: &Action, cache: &Cache, now: Moment) {
        for (attachment, pod) in freed_by(action, cache) {
            if !self.is_moving(attachment) {
                let (from, ends) = (attachment.clone(), now + LONGEST_MOVE);
                let started = Move { from, pod: pod.uid.clone(), rank: pod.rank, began: now, ends };
                self.0.insert(attachment.volume_name().clone(), started);
            }
        }
    }

    /// Takes the deletes that must wait out of `candidates`, and returns them.
    pub fn delay_deletes(
        &mut self,
        candidates: &mut Vec<Candidate>,
        decisions: &[Decision],
        cache: &Cache,
        timer: &Timer,
    ) -> Vec<Action> {
        self.follow_moves(cache, timer);
        let wanted = candidates.iter().flat_map(|it| self.ranks_added_by(&it.action, cache));
        let moving = self.0.values().filter(|it| timer.is_before(it.ends)).map(|it| it.rank);
        let top_rank = wanted.chain(moving).chain(decisions.iter().filter_map(imminent_rank)).max();
        let mut queued = self.0.values().filter(|it| it.is_queued(cache, timer)).count();
        candidates.sort_by_key(|it| Reverse(it.urgency));
        let must_wait = |Candidate { action, .. }: &mut Candidate| {
            let ranks = Vec::from_iter(self.ranks_added_by(action, cache));
            let is_full = queued >= MAX_QUEUED;
            queued += ranks.len();
            is_full && ranks.iter().any(|rank| Some(*rank) < top_rank)
        };
        candidates.extract_if(.., must_wait).map(|it| it.action).collect()
    }

    /// The pod's rank, once for each volume that the action would add to the controller's queue.
    fn ranks_added_by<'a>(&'a self, action: &'a Action, cache: &'a Cache) -> impl Iterator<Item = Rank> {
        freed_by(action, cache).filter(|(attachment, _)| !self.is_moving(attachment)).map(|(_, pod)| pod.rank)
    }

    fn is_moving(&self, attachment: &Attachment) -> bool {
        self.0.get(attachment.volume_name()).is_some_and(|it| it.from.uid == attachment.uid)
    }

    fn follow_moves(&mut self, cache: &Cache, timer: &Timer) {
        // A move is kept while its old attachment exists, or each retry of the delete would begin it anew.
        self.0.retain(|_, it| timer.is_before(it.ends) || cache.attachments.contains_key(&it.from.key()));
        if self.0.is_empty() {
            return;
        }
        for attachment in cache.attachments.values().filter(|it| it.attached) {
            let moving = self.0.get_mut(attachment.volume_name());
            if let Some(arrived) = moving.filter(|it| it.from.node != attachment.node) {
                arrived.ends = arrived.ends.min(timer.now() + HANDOVER);
            }
        }
    }
}

impl Move {
    fn is_queued(&self, cache: &Cache, timer: &Timer) -> bool {
        let has_pod = cache.pods.get(&self.from.node).is_some_and(|pods| pods.contains_key(&self.pod));
        cache.attachments.get(&self.from.key()).is_some_and(|it| !it.detaching)
            && timer.is_before(self.began + if has_pod { LONGEST_DELETE } else { LONGEST_QUEUED })
    }
}

/// The best rank among the node's pods with volumes, if only a short wait keeps us from deleting them.
fn imminent_rank(Decision { info, state, is_stuck, .. }: &Decision) -> Option<Rank> {
    let is_near = match state {
        State::Waiting(NotDue::GracePeriod(due)) => *due <= info.timer.now() + NEARLY_DUE,
        State::Fencing(it) => matches!(it.stage, ReadingPower | PoweringOff(_)) && !is_stuck,
        State::Clearing(it) => {
            matches!(it.stage, Tainting | BeforeTaint(Eviction) | AfterTaint(Eviction)) && !is_stuck
        }
        _ => false,
    };
    let pods = info.each_pod().take_while(|_| is_near && info.is_enforced());
    let stateful =
        pods.filter(|pod| !pod.claims.is_empty() && treatment(info, pod) == Treatment::ForceDelete);
    stateful.map(|pod| pod.rank).max()
}

/// The attachments that a force delete frees. Before the taint it frees none, because nothing is
/// detached yet. Such a delete must not be delayed, since the taint may be waiting for it.
fn freed_by<'a>(action: &'a Action, cache: &'a Cache) -> impl Iterator<Item = (&'a Attachment, &'a Pod)> {
    let node = &action.node.name;
    let is_tainted = || cache.nodes.get(node).is_some_and(|it| it.node.has_our_taint(Effect::NoSchedule));
    let pod = match &action.step {
        Step::ForceDelete(pod, ..) if is_tainted() => cache.pods.get(node).and_then(|it| it.get(&pod.uid)),
        _ => None,
    };
    pod.into_iter().flat_map(move |pod| {
        let volumes = pod.claims.iter().filter_map(|claim| cache.volumes.get(claim));
        let attached = volumes.filter_map(|volume| {
            cache.attachments_on(node).find(|it| !it.detaching && it.volume.as_ref() == Some(&volume.name))
        });
        attached.map(move |attachment| (attachment, pod))
    })
}
