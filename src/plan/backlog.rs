//! Keeping Kubernetes' queue of volumes short while more important ones are on the move.
//!
//! Its attach/detach controller is throttled, and detaches every volume that is free before it
//! attaches any. If all pods were deleted at once, the most important would wait for the detaches
//! of all the rest. A short queue keeps it busy and lets them through. It also costs Kubernetes
//! more requests for each pod, so pods that nothing outranks are deleted all at once.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::{
    Action, Status, Step, Treatment, case::Case, episode::Episode, schedule::Candidate, timer::Timer,
    view::View,
};
use crate::{
    api::Reason,
    model::{Attachment, Effect, Moment, Name, Pod, Rank, Uid},
};

/// About a second of the controller's work.
const MAX_QUEUED: usize = 10;
/// A pod that is still there after this long has not freed its volume, and takes no room in the queue.
const LONGEST_DELETE: Duration = Duration::from_secs(1);
/// A volume that the controller does not take up must not block the queue.
const LONGEST_QUEUED: Duration = Duration::from_secs(5);
/// Nor may one whose pod finds no node slow the others for long.
const LONGEST_MOVE: Duration = Duration::from_secs(60);
/// Once a volume is attached, the controller has yet to tell its new node.
const HANDOVER: Duration = Duration::from_secs(4);
/// Kubernetes can take this long to mark all the nodes of a rack that failed at one moment.
const NEARLY_DUE: Duration = Duration::from_secs(30);

/// The volumes whose pods we have lately deleted, by name.
#[derive(Default)]
pub struct Backlog(BTreeMap<Name, Move>);

struct Move {
    from: Attachment,
    pod: Uid,
    rank: Rank,
    began: Moment,
    ends: Moment,
}

impl Backlog {
    pub fn add(&mut self, action: &Action, view: &View, now: Moment) {
        for (attachment, pod) in freed_by(action, view) {
            if !self.has(attachment) {
                let fresh = Move {
                    from: attachment.clone(),
                    pod: pod.uid.clone(),
                    rank: pod.rank,
                    began: now,
                    ends: now + LONGEST_MOVE,
                };
                self.0.insert(attachment.volume_name().clone(), fresh);
            }
        }
    }

    /// Takes out the deletes that must wait. `imminent` is the best rank on nodes that are about to
    /// be cleared.
    pub fn hold_back(
        &mut self,
        candidates: &mut Vec<Candidate>,
        imminent: Option<Rank>,
        view: &View,
        timer: &Timer,
    ) -> Vec<Action> {
        self.follow_moves(view, timer);
        let wanted = candidates.iter().flat_map(|it| self.added_by(&it.action, view));
        let moving = self.0.values().filter(|it| timer.is_before(it.ends)).map(|it| it.rank);
        let first = wanted.chain(moving).chain(imminent).max();
        let mut queued = self.0.values().filter(|it| it.is_queued(view, timer)).count();
        candidates.sort_by_key(|it| Reverse(it.urgency));
        let must_wait = |Candidate { action, .. }: &mut Candidate| {
            let ranks = Vec::from_iter(self.added_by(action, view));
            let is_full = queued >= MAX_QUEUED;
            queued += ranks.len();
            is_full && ranks.iter().any(|rank| Some(*rank) < first)
        };
        candidates.extract_if(.., must_wait).map(|it| it.action).collect()
    }

    fn added_by<'a>(&'a self, action: &'a Action, view: &'a View) -> impl Iterator<Item = Rank> {
        freed_by(action, view).filter(|(attachment, _)| !self.has(attachment)).map(|(_, pod)| pod.rank)
    }

    fn has(&self, attachment: &Attachment) -> bool {
        self.0.get(attachment.volume_name()).is_some_and(|it| it.from.uid == attachment.uid)
    }

    fn follow_moves(&mut self, view: &View, timer: &Timer) {
        // A move that never began is remembered, or each retry of its delete would begin it anew.
        self.0.retain(|_, it| timer.is_before(it.ends) || view.attachments.contains_key(&it.from.key()));
        if self.0.is_empty() {
            return;
        }
        for attachment in view.attachments.values().filter(|it| it.attached) {
            if let Some(arrived) =
                self.0.get_mut(attachment.volume_name()).filter(|it| it.from.node != attachment.node)
            {
                arrived.ends = arrived.ends.min(timer.now() + HANDOVER);
            }
        }
    }
}

impl Case<'_> {
    /// The best rank among the node's volumes, if nothing but a short wait keeps us from freeing them.
    pub fn imminent_rank(&self, status: Status, episode: &Episode) -> Option<Rank> {
        let will_act =
            self.policy.is_some_and(|it| it.enforces() && !it.is_suspended()) && !self.node.excluded;
        let is_near = match status.reason {
            Reason::GracePeriod => status.until.is_some_and(|due| due <= self.timer.now() + NEARLY_DUE),
            Reason::ReadingPower | Reason::PoweringOff | Reason::AwaitingEviction | Reason::Tainting => {
                !episode.is_stalled(self.timer)
            }
            _ => false,
        };
        let pods = self.each_pod().take_while(|_| will_act && is_near);
        let stateful =
            pods.filter(|pod| !pod.claims.is_empty() && self.treatment(pod) == Treatment::ForceDelete);
        stateful.map(|pod| pod.rank).max()
    }
}

impl Move {
    fn is_queued(&self, view: &View, timer: &Timer) -> bool {
        let has_pod = view.pods.get(&self.from.node).is_some_and(|pods| pods.contains_key(&self.pod));
        view.attachments.get(&self.from.key()).is_some_and(|it| !it.detaching)
            && timer.is_before(self.began + if has_pod { LONGEST_DELETE } else { LONGEST_QUEUED })
    }
}

/// Nothing is detached before the taint, and the taint may be waiting for this very delete.
fn freed_by<'a>(action: &'a Action, view: &'a View) -> impl Iterator<Item = (&'a Attachment, &'a Pod)> {
    let node = &action.node.name;
    let is_tainted = || view.nodes.get(node).is_some_and(|it| it.node.has_our_taint(Effect::NoSchedule));
    let pod = match &action.step {
        Step::ForceDelete(pod, ..) if is_tainted() => view.pods.get(node).and_then(|pods| pods.get(&pod.uid)),
        _ => None,
    };
    pod.into_iter().flat_map(move |pod| {
        let volumes = pod.claims.iter().filter_map(|claim| view.volumes.get(claim));
        let attached = volumes.filter_map(|volume| {
            view.attachments_on(node).find(|it| !it.detaching && it.volume.as_ref() == Some(&volume.name))
        });
        attached.map(move |attachment| (attachment, pod))
    })
}
