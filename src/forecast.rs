//! Forecasts what would happen if some nodes died now. The real planner is run on a copy of the cluster
//! in which they are dead, and what Kubernetes then does with their pods is estimated.

mod dns;
mod fit;
mod hazards;
mod rehearsal;

#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;

pub use self::rehearsal::{Fencing, planner_with};
use self::{fit::Scheduler, hazards::Hazard, rehearsal::Rehearsal};
use crate::{
    api::{Evidence, GoDuration, Mode, PodFate, Reason},
    model::{Inventory, Name, Policy, ScheduledPod, Tolerance, VolumeInfo},
    plan::{Skip, Treatment, is_stateful},
};

/// Kubernetes' controllers, at their default rate limits, move about this many pods a second.
const PODS_PER_SECOND: usize = 7;

/// One failure: these nodes lose their power together.
#[derive(Serialize)]
pub struct Forecast {
    pub nodes: Vec<NodeForecast>,
    pub warnings: Vec<Hazard>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeForecast {
    pub name: Name,
    pub policy: Option<Name>,
    /// The rule that would hold the node.
    pub held: Option<Reason>,
    pub fencing: Fencing,
    pub evidence: Option<Evidence>,
    /// From the power cut until the pods that move are serving.
    pub recovery_time: Option<GoDuration>,
    /// If the policy only observes or is suspended, these are the fates that the pods have once it acts.
    pub pods: Vec<PodForecast>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodForecast {
    pub name: Name,
    pub stateful: bool,
    pub excluded: bool,
    pub fate: Fate,
    pub stays_down: bool,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fate {
    Held,
    Pinned,
    KeptByFinalizer,
    LandsOnDeadNode,
    NoNodeFits,
    LeftToKubernetes,
    Moved,
}

/// The inventory, indexed once for any number of forecasts.
pub struct Forecaster<'a> {
    inventory: &'a Inventory,
    /// Finished pods use no resources or volumes, and are left out.
    pods_by_node: BTreeMap<&'a Name, Vec<&'a ScheduledPod>>,
    /// The bound volumes, by claim.
    volumes: BTreeMap<&'a Name, &'a VolumeInfo>,
    /// The Ready nodes on which a pod of the cluster's DNS runs.
    dns_nodes: BTreeSet<&'a Name>,
}

impl Forecast {
    pub fn stateful_pods_down(&self) -> usize {
        self.nodes.iter().flat_map(|node| &node.pods).filter(|pod| pod.stateful && pod.stays_down).count()
    }
}

impl<'a> Forecaster<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let mut pods_by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for scheduled in inventory.pods.iter().filter(|it| !it.pod.finished && !it.node.is_empty()) {
            pods_by_node.entry(&scheduled.node).or_default().push(scheduled);
        }
        let bound = inventory.volumes.iter().filter(|info| info.volume.bound);
        let volumes = bound.map(|info| (&info.volume.claim, info)).collect();
        let ready = inventory.nodes.iter().filter(|it| it.node.is_ready()).map(|it| &it.node.name);
        let has_dns =
            |node: &&Name| pods_by_node.get(node).into_iter().flatten().any(|it| dns::serves_dns(&it.pod));
        Self { inventory, dns_nodes: ready.filter(has_dns).collect(), pods_by_node, volumes }
    }

    pub fn forecast(&self, dead: &BTreeSet<Name>) -> Forecast {
        let rehearsal = Rehearsal::of(self, dead);
        let mut nodes: BTreeMap<_, _> = dead.iter().map(|name| (name, rehearsal.forecast(name))).collect();

        let mut stranded: Vec<_> = dead.iter().flat_map(|node| self.pods_on(node)).collect();
        stranded.sort_by_key(|scheduled| (Reverse(scheduled.pod.rank), &scheduled.pod.name));
        let mut scheduler = Scheduler::new(self, dead);
        let loses_control_plane = self.loses_control_plane(dead);
        let mut moves = 0;
        for scheduled in &stranded {
            let Some(node) = nodes.get_mut(&scheduled.node) else {
                continue;
            };
            let mut pod = self.forecast_pod(scheduled, node.held, &rehearsal, &mut scheduler);
            pod.stays_down |= loses_control_plane;
            moves += usize::from(pod.fate == Fate::Moved);
            node.pods.push(pod);
        }

        let moving_time = Duration::from_secs(1 + moves.div_ceil(PODS_PER_SECOND) as u64);
        for node in nodes.values_mut() {
            node.recovery_time =
                node.recovery_time.map(|until_cleared| GoDuration(until_cleared.0 + moving_time));
            node.pods.sort_by(|a, b| (a.fate, &a.name).cmp(&(b.fate, &b.name)));
        }
        Forecast { warnings: self.hazards(dead, &stranded, &rehearsal), nodes: nodes.into_values().collect() }
    }

    fn forecast_pod(
        &self,
        scheduled: &'a ScheduledPod,
        held: Option<Reason>,
        rehearsal: &Rehearsal,
        scheduler: &mut Scheduler<'a, '_>,
    ) -> PodForecast {
        let pod = &scheduled.pod;
        let treatment = rehearsal.treatment(scheduled);
        let keeping = pod.finalizers_kept(rehearsal.policy(&scheduled.node));
        // Kubernetes evicts a skipped pod from a tainted node in the end, and its controller replaces it.
        let is_replaced_late =
            pod.unreachable_toleration.is_some() && pod.owner.is_some() && pod.finalizers.is_empty();
        let per_node = matches!(treatment, Treatment::Skip(Skip::Mirror | Skip::DaemonSet));
        let has_stateful_owner = pod.is_owned_by("StatefulSet") || treatment == Treatment::ForceDelete;

        let fate = match treatment {
            _ if per_node => Fate::LeftToKubernetes,
            _ if held.is_some_and(|reason| !is_by_choice(reason)) => Fate::Held,
            Treatment::Skip(skip) if skip.fate() == PodFate::Pinned => Fate::Pinned,
            Treatment::Skip(_) => Fate::LeftToKubernetes,
            _ if has_stateful_owner && !keeping.is_empty() => Fate::KeptByFinalizer,
            _ if pod.out_of_service == Tolerance::Blanket => Fate::LandsOnDeadNode,
            _ if scheduler.place(scheduled) => Fate::Moved,
            _ => Fate::NoNodeFits,
        };
        let comes_back = match fate {
            Fate::LeftToKubernetes => !per_node && is_replaced_late && scheduler.place(scheduled),
            _ => fate == Fate::Moved,
        };
        let message = match (fate, treatment) {
            (Fate::Pinned | Fate::LeftToKubernetes, Treatment::Skip(skip)) => &*skip.note(pod),
            (Fate::KeptByFinalizer, _) => {
                &format!("Kept by {}, until its controller removes that.", keeping.join(", "))
            }
            (Fate::LandsOnDeadNode, _) => {
                "It tolerates every taint, so its replacement may well be put there again."
            }
            (Fate::NoNodeFits, _) => {
                "An estimate: no remaining node has room for it and meets its constraints."
            }
            _ => "",
        };
        PodForecast {
            name: pod.name.clone(),
            stateful: is_stateful(pod, treatment),
            excluded: pod.excluded,
            fate,
            stays_down: !comes_back || held.is_some(),
            message: message.to_owned(),
        }
    }

    fn pods_on(&self, node: &Name) -> impl Iterator<Item = &'a ScheduledPod> {
        self.pods_by_node.get(node).into_iter().flatten().copied()
    }

    fn volumes_of(&self, scheduled: &'a ScheduledPod) -> impl Iterator<Item = &'a VolumeInfo> {
        scheduled.pod.claims.iter().filter_map(|claim| self.volumes.get(claim).copied())
    }
}

/// The hold that `suspend`, a pause or Observe mode causes. The user can lift it at will, so the
/// forecast also shows what would happen then.
fn chosen_hold(policy: &Policy) -> Option<Reason> {
    let observing = (policy.spec.mode == Mode::Observe).then_some(Reason::ObserveMode);
    policy.is_suspended().then_some(Reason::Suspended).or(observing)
}

pub fn is_by_choice(reason: Reason) -> bool {
    matches!(reason, Reason::Suspended | Reason::ObserveMode)
}
