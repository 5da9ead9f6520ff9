//! Does a pod's replacement find a node?
//!
//! The real scheduler takes the displaced pods in no known order, and picks among the nodes by scores. So
//! this does not place them. It asks whether a node is left for one pod wherever the others, its rivals,
//! are put. `scheduler/filters.rs` judges one node, and `scheduler/rivalry.rs` counts what the rivals can take.

mod filters;
mod obstacle;
mod rivalry;

use std::collections::{BTreeMap, BTreeSet};

use self::obstacle::Obstacle;
use super::{Failure, census::Census};
use crate::model::{Name, Resources, ScheduledPod, Uid};

#[derive(Debug, PartialEq)]
pub enum Fit {
    Sure,
    /// It is sure of a node, but may have to evict pods of a lower priority for it.
    ByPreemption,
    Unsure(Obstacle),
    Never(Obstacle),
}

pub struct Scheduler<'a> {
    fits: BTreeMap<&'a Uid, Fit>,
}

/// The cluster once the dead nodes are cleared.
struct Aftermath<'a> {
    census: &'a Census<'a>,
    dead: &'a BTreeSet<Name>,
    /// The stranded pods that no longer count for any affinity or spread.
    gone: BTreeSet<&'a Uid>,
}

/// A pod that is looking for a node.
struct Seeker<'a> {
    scheduled: &'a ScheduledPod,
    requests: Resources,
}

/// One pod's search for a node.
#[derive(Clone, Copy)]
struct Search<'a> {
    aftermath: &'a Aftermath<'a>,
    seeker: &'a Seeker<'a>,
    rivals: &'a [&'a Seeker<'a>],
    /// Pods below this priority are taken to be evicted.
    preempts_below: i32,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        failure: &Failure,
        gone: impl Iterator<Item = &'a ScheduledPod>,
        replaced: impl Iterator<Item = &'a ScheduledPod>,
    ) -> Self {
        let (census, replaced) = (failure.census, Vec::from_iter(replaced));
        let aftermath = Aftermath { census, dead: failure.dead, gone: gone.map(|it| &it.pod.uid).collect() };
        // A pod that waits for a node today may get one when the stranded pods are gone.
        let waiting = census.unscheduled.iter().filter(|it| it.placement.depends_on_other_pods());
        let seekers = replaced.iter().chain(waiting);
        let seekers =
            Vec::from_iter(seekers.map(|it| Seeker { scheduled: it, requests: census.requests_of(it) }));

        let (mut fits, mut preemptor) = (BTreeMap::new(), None);
        for (index, (scheduled, seeker)) in replaced.iter().zip(&seekers).enumerate() {
            let rivals = Vec::from_iter(seekers[..index].iter().chain(&seekers[index + 1..]));
            let search = Search { aftermath: &aftermath, seeker, rivals: &rivals, preempts_below: i32::MIN };
            let fit = search.fit();
            if matches!(fit, Fit::ByPreemption | Fit::Unsure(_)) && search.could_preempt() {
                preemptor = preemptor.max(Some(seeker.priority()));
            }
            fits.insert(&scheduled.pod.uid, fit);
        }
        // Nobody knows which pods a preemption evicts, or where they go then.
        for ScheduledPod { pod, placement, .. } in replaced {
            let is_exposed = preemptor.is_some_and(|it| it > pod.rank.priority || placement.never_preempts);
            if let Some(fit @ (Fit::Sure | Fit::ByPreemption)) = fits.get_mut(&pod.uid).filter(|_| is_exposed)
            {
                *fit = Fit::Unsure(Obstacle::Preemption);
            }
        }
        Self { fits }
    }

    /// `None` for a pod that is not replaced.
    pub fn fit(&self, scheduled: &ScheduledPod) -> Option<&Fit> {
        self.fits.get(&scheduled.pod.uid)
    }
}

impl Seeker<'_> {
    fn priority(&self) -> i32 {
        self.scheduled.pod.rank.priority
    }

    fn preempts_below(&self) -> i32 {
        if self.scheduled.placement.never_preempts { i32::MIN } else { self.priority() }
    }
}

impl Search<'_> {
    fn fit(self) -> Fit {
        let claims_devices = self.seeker.scheduled.placement.claims_devices;
        if !claims_devices && self.is_sure() {
            return Fit::Sure;
        }
        let preempts_below = self.seeker.preempts_below();
        let strong = Vec::from_iter(self.rivals.iter().copied().filter(|it| it.priority() >= preempts_below));
        let preempting = Search { preempts_below, rivals: &strong, ..self };
        let alone = Search { rivals: &[], ..preempting };
        if !alone.is_sure() {
            let obstacle = alone.obstacle();
            if self.may_be_helped(&obstacle) { Fit::Unsure(obstacle) } else { Fit::Never(obstacle) }
        } else if claims_devices {
            Fit::Unsure(Obstacle::Devices)
        } else if preempting.is_sure() {
            Fit::ByPreemption
        } else {
            Fit::Unsure(Obstacle::Rivals)
        }
    }

    /// What keeps the pod off the node that comes closest.
    fn obstacle(&self) -> Obstacle {
        let survivors = self.aftermath.census.hosts.iter().filter(|host| self.aftermath.survives(host));
        let obstacles = survivors.map(|host| self.filter(host).err().unwrap_or(Obstacle::Spread));
        obstacles.max_by_key(Obstacle::stage).unwrap_or(Obstacle::NoNode)
    }

    /// Whether a rival could clear the obstacle, by landing in the right place.
    fn may_be_helped(&self, obstacle: &Obstacle) -> bool {
        let placement = &self.seeker.scheduled.placement;
        match obstacle {
            Obstacle::Affinity => placement.affinity.iter().all(|term| self.rivals_selected(term) > 0),
            Obstacle::Spread => placement.spreads.iter().any(|it| self.rivals_selected(&it.term) > 0),
            _ => false,
        }
    }

    fn could_preempt(&self) -> bool {
        let (aftermath, below) = (self.aftermath, self.seeker.preempts_below());
        let mut hosts = aftermath.census.hosts.iter().filter(|host| aftermath.survives(host));
        hosts.any(|host| {
            host.pods.iter().any(|it| it.pod.rank.priority < below)
                && aftermath.census.admits(host.node, self.seeker.scheduled)
        })
    }
}
