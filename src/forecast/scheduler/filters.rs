//! Whether one node takes one pod as things stand, by the rules of the default scheduler's filters.

use super::{Aftermath, Obstacle, Search, Seeker};
use crate::api::keys;
use crate::forecast::census::{Census, Host};
use crate::forecast::survives;
use crate::model::{Deletion, Effect, Node, Resource, ScheduledPod};

impl Census<'_> {
    /// Whether the node would take the pod if it were empty.
    pub fn admits(&self, node: &Node, scheduled: &ScheduledPod) -> bool {
        self.filter_empty(node, scheduled).is_ok()
    }

    fn filter_empty(&self, node: &Node, scheduled: &ScheduledPod) -> Result<(), Obstacle> {
        let placement = &scheduled.placement;
        let is_cordoned = node.cordoned && !placement.tolerates(keys::UNSCHEDULABLE, "", &Effect::NoSchedule);
        require(placement.selects(node), Obstacle::Selector)?;
        require(self.volumes_of(scheduled).all(|info| info.can_be_used_on(node)), Obstacle::Volume)?;
        require(!is_cordoned && placement.tolerates_all(&node.taints), Obstacle::Taint)
    }
}

impl Aftermath<'_> {
    pub fn survives(&self, host: &Host) -> bool {
        survives(host.node, self.dead)
    }

    /// Whether the pod is sure to be where it is for good.
    pub fn is_settled(&self, scheduled: &ScheduledPod) -> bool {
        scheduled.pod.deletion == Deletion::None
            && self.census.host(&scheduled.pod.node).is_some_and(|host| self.survives(host))
    }
}

impl Seeker<'_> {
    /// A resource of which the node has too little, even without its pods below this priority.
    pub fn lacks(&self, host: &Host, preempts_below: i32) -> Option<&Resource> {
        let mut wanted = self.requests.iter().filter(|(_, amount)| *amount > 0.0);
        wanted.find(|(resource, amount)| *amount > host.free(resource, preempts_below)).map(|(it, _)| it)
    }
}

impl Search<'_> {
    /// Applies every filter but the spread constraints, which depend on more than one node.
    pub fn filter(&self, host: &Host) -> Result<(), Obstacle> {
        self.aftermath.census.filter_empty(host.node, self.seeker.scheduled)?;
        if let Some(resource) = self.seeker.lacks(host, self.preempts_below) {
            return Err(Obstacle::Room(resource.clone()));
        }
        require(!self.is_repelled(host), Obstacle::AntiAffinity)?;
        require(self.has_company(host), Obstacle::Affinity)
    }

    /// Whether the other pod may still be there when this one is placed.
    pub fn remains(&self, other: &ScheduledPod) -> bool {
        let is_replaced = other.pod.uid == self.seeker.scheduled.pod.uid && other.pod.finalizers.is_empty();
        !is_replaced && !self.aftermath.gone.contains(&other.pod.uid)
    }

    /// The scheduler preempts only on the node that it picks.
    fn is_evicted(&self, other: &ScheduledPod, host: &Host) -> bool {
        other.pod.node == host.node.name && other.pod.rank.priority < self.preempts_below
    }

    /// Anti-affinity works both ways: the pod's own, and that of the pods which are there.
    fn is_repelled(&self, host: &Host) -> bool {
        let (census, scheduled) = (self.aftermath.census, self.seeker.scheduled);
        let is_in_the_way = |other: &&ScheduledPod| self.remains(other) && !self.is_evicted(other, host);
        let mut own =
            scheduled.placement.anti_affinity.iter().filter_map(|it| Some((it, [host.domain(it)?])));
        own.any(|(term, domain)| census.pods_selected(term, &domain).iter().any(is_in_the_way))
            || census.pods_repelling(scheduled, host).iter().any(is_in_the_way)
    }

    /// Each affinity term needs a pod in its domain, and only a pod that meets all of them counts.
    fn has_company(&self, host: &Host) -> bool {
        let (census, scheduled) = (self.aftermath.census, self.seeker.scheduled);
        let terms = &scheduled.placement.affinity;
        let meets_all = |other: &ScheduledPod| terms.iter().all(|term| census.selects(term, other));
        let is_company =
            |it: &&ScheduledPod| meets_all(it) && self.aftermath.is_settled(it) && !self.is_evicted(it, host);
        // The first pod of a group that keeps together may go anywhere.
        let is_first = |term| {
            let is_before_it = |it: &&ScheduledPod| meets_all(it) && self.remains(it);
            meets_all(scheduled)
                && !self.rivals.iter().any(|rival| meets_all(rival.scheduled))
                && !census.pods_selected(term, &[]).iter().any(is_before_it)
        };
        terms.iter().all(|term| {
            host.domain(term)
                .is_some_and(|it| census.pods_selected(term, &[it]).iter().any(is_company) || is_first(term))
        })
    }
}

fn require(condition: bool, otherwise: Obstacle) -> Result<(), Obstacle> {
    if condition { Ok(()) } else { Err(otherwise) }
}
