//! Delays the deletes of less important pods while more important volumes are moving.
//!
//! Kubernetes' attach/detach controller and the CSI attachers are throttled, and know nothing of
//! priorities. If all pods were deleted at once, the most important would wait for the detaches of
//! all the rest. So the rest join the queue only while it is no longer than Kubernetes has just been
//! seen to clear. A short queue costs Kubernetes more requests for each pod, so pods that nothing
//! outranks are deleted all at once.

mod moves;

use std::cmp::Reverse;
use std::time::Duration;

use self::moves::Moves;
use super::Candidate;
use crate::model::{Attachment, Effect, Moment, Pod, Rank};
use crate::plan::assess::due::NotDue;
use crate::plan::assess::pods::treatment;
use crate::plan::recovery::ClearingStage::*;
use crate::plan::recovery::FencingStage::*;
use crate::plan::recovery::Remaining::Eviction;
use crate::plan::recovery::{Decision, Hold, State};
use crate::plan::{Action, Cache, Step, Timer};

/// An attacher works on this many volumes at once. With fewer, slow storage would leave it idle.
const SHORTEST_QUEUE: usize = 10;
/// Kubernetes can take this long to mark all the nodes of a rack that failed at one moment.
const NEARLY_DUE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pacing {
    moves: Moves,
}

impl Pacing {
    pub fn started(&mut self, action: &Action, cache: &Cache, now: Moment) {
        freed_by(action, cache).for_each(|(attachment, pod)| self.moves.begin(attachment, pod, now));
    }

    /// Takes the deletes that must wait out of `candidates`, and returns them.
    pub fn delay_deletes(
        &mut self,
        candidates: &mut Vec<Candidate>,
        decisions: &[Decision],
        cache: &Cache,
        timer: &Timer,
    ) -> Vec<Action> {
        self.moves.follow(cache, timer);
        let wanted = candidates.iter().flat_map(|it| self.ranks_added_by(&it.action, cache));
        let imminent = decisions.iter().filter_map(imminent_rank);
        let top_rank = wanted.chain(imminent).chain(self.moves.top_rank(timer)).max();
        let room = SHORTEST_QUEUE.max(self.moves.arrived_lately());
        let mut queued = self.moves.queued(timer);
        candidates.sort_by_key(|it| Reverse(it.urgency));
        let must_wait = |Candidate { action, .. }: &mut Candidate| {
            let ranks = Vec::from_iter(self.ranks_added_by(action, cache));
            let is_full = queued >= room;
            queued += ranks.len();
            is_full && ranks.iter().any(|rank| Some(*rank) < top_rank)
        };
        candidates.extract_if(.., must_wait).map(|it| it.action).collect()
    }

    /// The pod's rank, once for each volume that the action would add to the queue.
    fn ranks_added_by<'a>(&'a self, action: &'a Action, cache: &'a Cache) -> impl Iterator<Item = Rank> {
        let added = freed_by(action, cache).filter(|(attachment, _)| !self.moves.includes(attachment));
        added.map(|(_, pod)| pod.rank)
    }
}

/// The best rank among the node's pods with volumes, if only a short wait keeps us from deleting them.
fn imminent_rank(Decision { info, state, is_stuck, .. }: &Decision) -> Option<Rank> {
    let is_near = match state {
        State::Waiting(NotDue::GracePeriod(due)) => *due <= info.timer.now() + NEARLY_DUE,
        State::Held(Hold::ConcurrencyLimit) => true,
        State::Fencing(it) => matches!(it.stage, ReadingPower | PoweringOff(_)) && !is_stuck,
        State::Clearing(it) => {
            matches!(it.stage, KeepingPods | Tainting | BeforeTaint(Eviction) | AfterTaint(Eviction))
                && !is_stuck
        }
        _ => false,
    };
    if !is_near || !info.is_enforced() {
        return None;
    }
    let stateful = info.each_pod().filter(|pod| !pod.claims.is_empty() && treatment(info, pod).is_forced());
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
