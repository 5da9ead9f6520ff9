//! Follows each volume that we have freed, until its new node is told that it is attached.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Attachment, Moment, Name, Pod, Rank, Uid};
use crate::plan::{Cache, Timer};

/// A pod that is still there after this long has not freed its volume.
const LONGEST_DELETE: Duration = Duration::from_secs(1);
/// A volume is in no queue if neither it nor any volume ahead of it has advanced for this long.
/// Its replacement pod may have found no node, or its storage may be slow.
const STALLED_AFTER: Duration = Duration::from_secs(5);
/// A stalled volume may yet join the queue again, so its rank counts for this long.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(60);
/// The period over which Kubernetes' pace is measured.
const LATELY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Moves {
    by_volume: BTreeMap<Name, Move>,
    /// When volumes were lately seen to be attached to their new nodes.
    arrivals: Vec<Moment>,
}

/// A volume on its way from a dead node to another.
struct Move {
    from: Attachment,
    pod: Uid,
    rank: Rank,
    stage: Stage,
    /// When the volume reached this stage, which is its place in the queue for the next.
    since: Moment,
    /// When the volume last advanced, or a volume ahead of it did.
    last_progress: Moment,
}

#[derive(Clone, PartialEq, PartialOrd)]
enum Stage {
    DeletingPod,
    Freed,
    Detaching,
    Detached,
    Attaching,
    /// The kubelet mounts the volume only once the Node's status lists it. To save memory the cache only
    /// counts that list, so we wait until the list has this `count`.
    Attached {
        node: Name,
        count: usize,
    },
    Listed,
}

impl Moves {
    pub fn begin(&mut self, from: &Attachment, pod: &Pod, now: Moment) {
        if !self.includes(from) {
            let (from, pod, rank, stage) = (from.clone(), pod.uid.clone(), pod.rank, Stage::DeletingPod);
            let volume = from.volume_name().clone();
            self.by_volume.insert(volume, Move { from, pod, rank, stage, since: now, last_progress: now });
        }
    }

    pub fn includes(&self, attachment: &Attachment) -> bool {
        self.by_volume.get(attachment.volume_name()).is_some_and(|it| it.from.uid == attachment.uid)
    }

    /// The best rank among the volumes that are on their way.
    pub fn top_rank(&self, timer: &Timer) -> Option<Rank> {
        self.by_volume.values().filter(|it| it.is_under_way(timer)).map(|it| it.rank).max()
    }

    /// How many volumes wait for the attach/detach controller or an attacher.
    pub fn queued(&self, timer: &Timer) -> usize {
        self.by_volume.values().filter(|it| it.is_queued(timer)).count()
    }

    pub fn arrived_lately(&self) -> usize {
        self.arrivals.len()
    }

    pub fn follow(&mut self, cache: &Cache, timer: &Timer) {
        let now = timer.now();
        self.arrivals.retain(|at| now < *at + LATELY);
        // A move is kept while its old attachment exists, or each retry of the delete would begin it anew.
        self.by_volume.retain(|_, it| it.is_under_way(timer) || it.old_attachment(cache).is_some());
        if self.by_volume.is_empty() || !cache.attachments.is_current {
            return;
        }

        let is_new = |new: &&Attachment| {
            self.by_volume.get(new.volume_name()).is_some_and(|it| it.from.node != new.node)
        };
        let new_attachments = cache.attachments.values().filter(is_new).map(|it| (it.volume_name(), it));
        let new_attachments = BTreeMap::from_iter(new_attachments);
        let mut places_left = Vec::new();
        for (volume, it) in &mut self.by_volume {
            let stage = it.current_stage(new_attachments.get(volume).copied(), cache);
            if stage > it.stage {
                self.arrivals.extend(matches!(stage, Stage::Attached { .. }).then_some(now));
                places_left.push(it.since);
                (it.stage, it.since, it.last_progress) = (stage, now, now);
            }
        }
        if let Some(foremost) = places_left.into_iter().min() {
            let is_behind = |it: &&mut Move| it.since >= foremost && it.stage != Stage::DeletingPod;
            self.by_volume.values_mut().filter(is_behind).for_each(|it| it.last_progress = now);
        }
    }
}

impl Move {
    fn current_stage(&self, new: Option<&Attachment>, cache: &Cache) -> Stage {
        if let Stage::Attached { node, count } = &self.stage {
            let is_listed = cache.nodes.get(node).is_none_or(|it| it.node.volumes_attached >= *count);
            return if is_listed { Stage::Listed } else { self.stage.clone() };
        }
        let has_pod = || cache.pods.get(&self.from.node).is_some_and(|pods| pods.contains_key(&self.pod));
        // After a failed detach, Kubernetes goes on as if the volume were detached.
        match (self.old_attachment(cache).filter(|it| it.detach_error.is_none()), new) {
            (Some(old), _) if old.detaching => Stage::Detaching,
            (Some(_), _) if has_pod() => Stage::DeletingPod,
            (Some(_), _) => Stage::Freed,
            (None, None) => Stage::Detached,
            (None, Some(new)) if !new.attached => Stage::Attaching,
            (None, Some(new)) => {
                let count = cache.attachments_on(&new.node).filter(|it| it.attached && !it.detaching).count();
                Stage::Attached { node: new.node.clone(), count }
            }
        }
    }

    fn old_attachment<'a>(&self, cache: &'a Cache) -> Option<&'a Attachment> {
        cache.attachments.get(&self.from.key())
    }

    fn is_queued(&self, timer: &Timer) -> bool {
        match self.stage {
            Stage::DeletingPod => timer.is_before(self.since + LONGEST_DELETE),
            Stage::Attached { .. } | Stage::Listed => false,
            _ => timer.is_before(self.last_progress + STALLED_AFTER),
        }
    }

    fn is_under_way(&self, timer: &Timer) -> bool {
        match self.stage {
            Stage::Listed => false,
            Stage::Attached { .. } => timer.is_before(self.last_progress + STALLED_AFTER),
            _ => timer.is_before(self.last_progress + GIVEN_UP_AFTER),
        }
    }
}
