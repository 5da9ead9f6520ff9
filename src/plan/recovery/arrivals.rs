//! Pods that are bound to a dead node after its clearing began.
//!
//! A node that is proven off may still say Ready, and the scheduler may have chosen it a moment before
//! our taint. Such a pod is deleted like the others, unless its replacement would land here again.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Moment, Name, Pod, Tolerance, Uid};
use crate::plan::NodeInfo;

/// After one owner's pods have landed on the node this many times, its scheduler must be ignoring the taint.
const MAX_LANDINGS: usize = 20;

/// By the pod's UID. A pod that we deleted stays in here after it has gone, so that a loop shows.
#[derive(Clone, Default)]
pub struct Arrivals(BTreeMap<Uid, Arrival>);

#[derive(Clone)]
struct Arrival {
    name: Name,
    owner: Uid,
    first_seen: Moment,
    /// The pod's replacement would land here again, so the pod is left.
    is_left: bool,
}

impl Arrivals {
    pub fn note(&mut self, info: &NodeInfo, pod: &Pod) {
        if let Some(owner) = &pod.owner
            && !self.0.contains_key(&pod.uid)
            && info.is_late(pod)
        {
            let earlier = self.0.values().filter(|it| it.owner == owner.uid).map(|it| it.first_seen);
            let is_left = pod.ignores_taints() || BTreeSet::from_iter(earlier).len() >= MAX_LANDINGS;
            let arrival = Arrival {
                name: pod.name.clone(),
                owner: owner.uid.clone(),
                first_seen: info.timer.now(),
                is_left,
            };
            self.0.insert(pod.uid.clone(), arrival);
        }
    }

    /// Kubernetes may be evicting the pods that we leave in a loop of its own, so these are not kept.
    pub fn forget_gone_unless_deleted(&mut self, info: &NodeInfo) {
        self.0.retain(|uid, it| !it.is_left || info.pods.is_none_or(|pods| pods.contains_key(uid)));
    }

    pub fn all(&self) -> impl Iterator<Item = (&Uid, &Name)> {
        self.0.iter().map(|(uid, arrival)| (uid, &arrival.name))
    }

    /// Why a late pod is left on the node, if it is.
    pub fn reason_to_leave(&self, info: &NodeInfo, pod: &Pod) -> Option<&'static str> {
        let arrival = self.0.get(&pod.uid)?;
        if !info.is_late(pod) {
            None
        } else if pod.bypassed_scheduler {
            Some(
                "It was created with nodeName set to the dead node, and its replacement would be too. \
                 Remove nodeName from its template.",
            )
        } else if pod.out_of_service == Tolerance::Blanket {
            Some(
                "It landed on the dead node after clearing began, because its toleration with no key \
                 (operator: Exists) tolerates every taint. Deleting it would only repeat that: narrow the toleration.",
            )
        } else if info.is_deleted() {
            Some("It came after the Node was deleted, and may be meant for a new node of the same name.")
        } else {
            arrival.is_left.then_some(
                "Pods of its owner keep landing on the dead node, so their scheduler seems to ignore the taint.",
            )
        }
    }
}
