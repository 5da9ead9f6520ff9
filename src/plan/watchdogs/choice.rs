//! Chooses every node's witnesses from the cache, and finds the weaknesses of those in use.

use std::{collections::BTreeMap, time::Duration};

use super::chosen_reason;
use crate::{
    api::Arming,
    model::{Moment, Name},
    plan::{Cache, CachedNode},
    self_fencing::{
        placement::{Placement, Placer},
        proof::Sighting,
        topology::{Member, Presence, Topology},
        weakness::{self, Weakness},
    },
};

/// A witness that is away for longer is dropped even if there is no other, because the node could spare
/// one witness fewer with it than without.
const GONE_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Choice {
    /// The nodes whose spec has other witnesses than these.
    pub changes: BTreeMap<Name, Placement>,
    /// When a witness will have been away for too long.
    pub good_until: Option<Moment>,
}

pub fn choose(cache: &Cache, now: Moment) -> (Choice, BTreeMap<Name, Vec<Weakness>>) {
    let (mut choice, mut weaknesses) = (Choice::default(), BTreeMap::new());
    let (mut nodes, mut members) = (Vec::new(), Vec::new());
    for cached in cache.nodes.existing() {
        let name = &cached.node.name;
        let Some(sighting) = cache.watchdogs.get(name) else { continue };
        nodes.push(cached);
        members.push(Member {
            object: &sighting.object,
            labels: &cached.node.labels,
            is_control_plane: cached.node.is_control_plane(),
            presence: choice.presence(cached, sighting, now),
            topology_keys: cached.fences.self_fence().map(|method| method.topology_keys),
        });
    }

    let topology = Topology::new(members);
    let mut placer = Placer::new(&topology);
    // The agent of a node that is down would not hear of a change.
    for (index, cached) in nodes.into_iter().enumerate().filter(|(_, cached)| cached.node.is_ready()) {
        let (node, object) = (&cached.node, topology.members[index].object);
        let placement = placer.place(index);
        if placement.witnesses != object.spec.witnesses
            || placement.unreachable != object.spec.unreachable_witnesses
        {
            choice.changes.insert(node.name.clone(), placement);
        }
        // They are shown under Observe too, so that they are no surprise under Enforce.
        let matters = object.is_armed_for(&node.boot_id)
            || object.arming(&node.boot_id).0 == Arming::Observe
                && chosen_reason(cache, cached) == Some(Arming::Observe);
        if matters && cached.proof.is_none() {
            let found = weakness::of(&topology, index);
            weaknesses.extend((!found.is_empty()).then(|| (node.name.clone(), found)));
        }
    }
    (choice, weaknesses)
}

impl Choice {
    fn presence(&mut self, cached: &CachedNode, sighting: &Sighting, now: Moment) -> Presence {
        let (node, object) = (&cached.node, &sighting.object);
        if object.status.address.is_none() || cached.proof.is_some() || object.proves_off(&node.boot_id) {
            return Presence::Gone;
        }
        let away_since = if object.status.reason == Arming::Stopped || object.status.key_id.is_none() {
            sighting.since
        } else if !node.is_ready() || object.arming(&node.boot_id).0 == Arming::NoAgent {
            cached.readiness_since
        } else {
            return Presence::Here;
        };
        let gone_at = away_since + GONE_AFTER;
        if gone_at <= now {
            return Presence::Gone;
        }
        self.good_until = Some(self.good_until.map_or(gone_at, |at| at.min(gone_at)));
        Presence::Away
    }
}
