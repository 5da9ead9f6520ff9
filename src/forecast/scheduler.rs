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
use super::PowerCut;
use super::census::Census;
use crate::model::{Name, Node, Resource, Resources, ScheduledPod, Uid};

#[derive(Debug, PartialEq)]
pub enum Fit {
    Sure,
    /// The pod is sure of a node, but may have to evict pods of a lower priority for it.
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
        failure: &PowerCut,
        gone: impl Iterator<Item = &'a ScheduledPod>,
        replaced: impl Iterator<Item = &'a ScheduledPod>,
    ) -> Self {
        let (census, replaced) = (failure.census, Vec::from_iter(replaced));
        let aftermath = Aftermath { census, dead: failure.dead, gone: gone.map(|it| &it.pod.uid).collect() };
        // A pod that waits for a node today may get one when the stranded pods are gone.
        let repelling = Vec::from_iter(failure.stranded.iter().flat_map(|it| &it.placement.anti_affinity));
        let waiting = census.unscheduled.iter().filter(|it| {
            it.is_nominated
                || it.placement.depends_on_other_pods()
                || repelling.iter().any(|term| census.selects(term, it))
        });
        let seekers = replaced.iter().chain(waiting);
        let seekers =
            Vec::from_iter(seekers.map(|it| Seeker { scheduled: it, requests: census.requests_of(it) }));

        let (mut fits, mut preemptors) = (BTreeMap::new(), Vec::new());
        for (index, (scheduled, seeker)) in replaced.iter().zip(&seekers).enumerate() {
            let rivals = Vec::from_iter(seekers[..index].iter().chain(&seekers[index + 1..]));
            let search = Search { aftermath: &aftermath, seeker, rivals: &rivals, preempts_below: i32::MIN };
            let fit = search.fit();
            preemptors.extend(search.may_preempt(&fit).then_some(&scheduled.pod));
            fits.insert(&scheduled.pod.uid, fit);
        }
        // Nobody knows which pods a preemption evicts, or where they go then.
        for (ScheduledPod { pod, .. }, seeker) in replaced.into_iter().zip(&seekers) {
            let can_evict_them =
                |priority| priority <= seeker.preempts_below() && seeker.regains_room(census);
            let is_exposed =
                preemptors.iter().any(|it| it.uid != pod.uid && !can_evict_them(it.rank.priority));
            if is_exposed && let Some(fit @ (Fit::Sure | Fit::ByPreemption)) = fits.get_mut(&pod.uid) {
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

    /// Whether the pod can win back by preemption whatever lesser pods take from it. No attachment is won
    /// back.
    fn regains_room(&self, census: &Census) -> bool {
        let is_scarce = |it: &Resource| matches!(it, Resource::Volumes(driver) if census.limited_drivers.contains(driver));
        !self.scheduled.placement.depends_on_other_pods()
            && !self.requests.iter().any(|(it, _)| is_scarce(it))
    }

    fn preempts_below(&self) -> i32 {
        if self.scheduled.placement.never_preempts { i32::MIN } else { self.priority() }
    }
}

impl Search<'_> {
    fn fit(self) -> Fit {
        let preempting = Search { preempts_below: self.seeker.preempts_below(), ..self };
        let alone = Search { rivals: &[], ..preempting };
        let fit = if self.is_sure() {
            Fit::Sure
        } else if preempting.is_sure() {
            Fit::ByPreemption
        } else if alone.is_sure() {
            return Fit::Unsure(Obstacle::Rivals);
        } else {
            let obstacle = alone.obstacle();
            return if self.may_be_helped(&obstacle) { Fit::Unsure(obstacle) } else { Fit::Never(obstacle) };
        };
        self.doubt().map_or(fit, Fit::Unsure)
    }

    /// Why a pod that the scheduler places may not start after all.
    fn doubt(&self) -> Option<Obstacle> {
        let (census, scheduled) = (self.aftermath.census, self.seeker.scheduled);
        // The scheduler does not know where a driver runs.
        let is_candidate = |node: &&Node| {
            census
                .host(&node.name)
                .is_some_and(|host| self.aftermath.survives(host) && self.filter(host).is_ok())
        };
        let mut drivers = census.volumes_of(scheduled).map(|info| &info.volume.driver);
        let missing = drivers.find(|driver| census.nodes_without(driver).iter().any(is_candidate));
        let new_volume = (!scheduled.pod.ephemeral_claims.is_empty()).then_some(Obstacle::NewVolume);
        let devices = scheduled.placement.claims_devices.then_some(Obstacle::Devices);
        missing.cloned().map(Obstacle::Driver).or(devices).or(new_volume)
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

    fn may_preempt(&self, fit: &Fit) -> bool {
        let (aftermath, seeker) = (self.aftermath, self.seeker);
        let is_contested = matches!(fit, Fit::ByPreemption | Fit::Unsure(Obstacle::Rivals));
        let mut hosts = aftermath.census.hosts.iter().filter(|host| aftermath.survives(host));
        matches!(fit, Fit::ByPreemption | Fit::Unsure(_))
            && hosts.any(|host| {
                host.pods.iter().any(|it| it.pod.rank.priority < seeker.preempts_below())
                    && aftermath.census.admits(host.node, seeker.scheduled)
                    && (is_contested || seeker.lacks(host, i32::MIN).is_some())
            })
    }
}
