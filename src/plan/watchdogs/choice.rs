//! Chooses every node's witnesses from the cache, and finds the weaknesses of those in use.

use std::collections::BTreeMap;
use std::time::Duration;

use super::chosen_reason;
use crate::api::{Arming, Witness};
use crate::model::{Moment, Name};
use crate::plan::NodeInfo;
use crate::self_fencing::placement::{Placement, Placer};
use crate::self_fencing::proof::Sighting;
use crate::self_fencing::topology::{Member, Presence, Topology};
use crate::self_fencing::weakness::{self, Weakness};

/// A witness that is away for longer is dropped even if there is no other, because it still counts towards
/// how many must vouch.
const GONE_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Choice {
    /// The nodes whose spec has other witnesses than these.
    pub changes: BTreeMap<Name, Placement>,
    pub weaknesses: BTreeMap<Name, Vec<Weakness>>,
    /// The agents that may raise an alarm. There are none unless some node has a gate.
    pub agents: Option<Vec<Witness>>,
    /// When a witness will have been away for too long.
    pub good_until: Option<Moment>,
}

pub fn choose(all: &[NodeInfo]) -> Choice {
    let (mut choice, mut nodes, mut members) = (Choice::default(), Vec::new(), Vec::new());
    for info in all {
        let Some(sighting) = info.cache.watchdogs.get(&info.node.name) else { continue };
        nodes.push(info);
        members.push(Member {
            object: &sighting.object,
            labels: &info.node.labels,
            is_control_plane: info.node.is_control_plane(),
            presence: choice.presence(info, sighting),
            topology_keys: info.fences.self_fence().map(|method| method.topology_keys),
        });
    }

    let has_gates = all.iter().any(|info| info.fences.gate().is_some());
    let present = members.iter().filter(|it| has_gates && it.presence != Presence::Gone).map(|it| it.object);
    let agents =
        present.filter_map(|it| Some(Witness { node: (*it.node).into(), address: it.status.address? }));
    choice.agents = Some(agents.collect());

    let topology = Topology::new(members);
    let mut placer = Placer::new(&topology);
    // The agent of a node that is down would not hear of a change.
    for (index, info) in nodes.into_iter().enumerate().filter(|(_, info)| info.node.is_ready()) {
        let (node, object) = (info.node, topology.members[index].object);
        let placement = placer.place(index);
        if placement.witnesses != object.spec.witnesses
            || placement.unreachable != object.spec.unreachable_witnesses
        {
            choice.changes.insert(node.name.clone(), placement);
        }
        // Weaknesses are shown under Observe too, so that they are no surprise under Enforce.
        let matters = object.is_armed_for(&node.boot_id)
            || object.arming(&node.boot_id).0 == Arming::Observe
                && chosen_reason(info) == Some(Arming::Observe);
        if matters && info.proof().is_none() {
            let found = weakness::of(&topology, index);
            choice.weaknesses.extend((!found.is_empty()).then(|| (node.name.clone(), found)));
        }
    }
    choice
}

impl Choice {
    fn presence(&mut self, info: &NodeInfo, sighting: &Sighting) -> Presence {
        let (node, object) = (info.node, &sighting.object);
        if object.status.address.is_none() || info.proof().is_some() || object.proves_off(&node.boot_id) {
            return Presence::Gone;
        }
        let away_since = if object.status.reason == Arming::Stopped || object.status.key_id.is_none() {
            sighting.since
        } else if !node.is_ready() || object.arming(&node.boot_id).0 == Arming::NoAgent {
            info.cached.readiness_since
        } else {
            return Presence::Here;
        };
        let gone_at = away_since + GONE_AFTER;
        if gone_at <= info.timer.now() {
            return Presence::Gone;
        }
        self.good_until = Some(self.good_until.map_or(gone_at, |at| at.min(gone_at)));
        Presence::Away
    }
}
