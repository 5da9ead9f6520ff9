//! Which agents are a node's witnesses.
//!
//! Up to five. Control-plane nodes come last, so that losing the API server does not take the witnesses
//! too. Before that come other zones, each as seldom as can be. Among equals a witness is kept, and a
//! new one is the least busy.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::method_of;
use crate::{
    api::{Arming, Witness, keys},
    model::{Moment, Name},
    plan::{Cache, CachedNode},
    watchdog::{proof::Sighting, rules::MAX_WITNESSES},
};

/// A witness that is away for a shorter time, as in an upgrade or a reboot, is kept. After that it is
/// dropped even if there is no other, because the node could spare one witness fewer with it than without.
const AWAY_AFTER: Duration = Duration::from_secs(60);
/// No preference makes an agent the witness of more nodes, so its load does not grow with the cluster.
const MOST_WITNESSED: usize = 2 * MAX_WITNESSES;

#[derive(Default)]
pub struct Choice {
    /// The nodes whose spec has other witnesses than these.
    pub changes: BTreeMap<Name, Vec<Witness>>,
    /// When a witness will have been away for too long.
    pub good_until: Option<Moment>,
}

/// A node whose agent runs, or has not been away for long.
struct Member<'a> {
    witness: Witness,
    group: Group<'a>,
    /// How many nodes it is a witness of.
    load: usize,
}

/// Members that differ only in their load.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    is_control_plane: bool,
    zone: Option<&'a str>,
}

#[derive(Default)]
struct Pool<'a> {
    /// In the order of their names.
    members: Vec<Member<'a>>,
    /// The load and the index of each group's members.
    by_load: BTreeMap<Group<'a>, BTreeSet<(usize, usize)>>,
}

pub fn choose(cache: &Cache, now: Moment) -> Choice {
    let nodes = cache.nodes.iter().filter(|(_, cached)| !cached.deleted);
    let nodes =
        Vec::from_iter(nodes.filter_map(|(name, cached)| Some((cached, &**cache.watchdogs.get(name)?))));
    let (mut choice, mut pool) = (Choice::default(), Pool::default());
    for (cached, sighting) in &nodes {
        pool.admit(cached, sighting, |since| choice.has_been_away(since, now));
    }
    for (_, sighting) in &nodes {
        pool.indices_of(&sighting.object.spec.witnesses).into_iter().for_each(|it| pool.change_load(it, 1));
    }

    // The agent of a node that is down would not hear of a change.
    for (cached, sighting) in nodes.iter().filter(|(cached, _)| cached.node.is_ready()) {
        let current = pool.indices_of(&sighting.object.spec.witnesses);
        current.iter().for_each(|it| pool.change_load(*it, -1));
        let own = pool.index_of(&cached.node.name).filter(|_| method_of(cached).is_some());
        let chosen = own.map(|own| pool.best_for(own, &current)).unwrap_or_default();
        chosen.iter().for_each(|it| pool.change_load(*it, 1));

        let witnesses = Vec::from_iter(chosen.iter().map(|it| pool.members[*it].witness.clone()));
        if witnesses != sighting.object.spec.witnesses {
            choice.changes.insert(cached.node.name.clone(), witnesses);
        }
    }
    choice
}

impl Choice {
    fn has_been_away(&mut self, since: Moment, now: Moment) -> bool {
        let at = since + AWAY_AFTER;
        self.good_until = self.good_until.into_iter().chain((now < at).then_some(at)).min();
        at <= now
    }
}

impl<'a> Pool<'a> {
    fn admit(
        &mut self,
        cached: &'a CachedNode,
        sighting: &Sighting,
        is_long_ago: impl FnOnce(Moment) -> bool,
    ) {
        let (node, status) = (&cached.node, &sighting.object.status);
        let has_no_agent = sighting.object.arming(&node.boot_id).0 == Arming::NoAgent;
        let away_since = match status.reason == Arming::Stopped || status.key_id.is_none() {
            true => Some(sighting.since),
            false => (!node.is_ready() || has_no_agent).then_some(cached.readiness_since),
        };
        let Some(address) = status.address.filter(|_| !away_since.is_some_and(is_long_ago)) else { return };
        let group = Group { is_control_plane: node.is_control_plane(), zone: node.labels.get(keys::ZONE) };
        self.by_load.entry(group).or_default().insert((0, self.members.len()));
        self.members.push(Member { witness: Witness { node: (*node.name).into(), address }, group, load: 0 });
    }

    fn index_of(&self, node: &str) -> Option<usize> {
        self.members.binary_search_by(|member| (*member.witness.node).cmp(node)).ok()
    }

    fn indices_of(&self, witnesses: &[Witness]) -> Vec<usize> {
        witnesses.iter().filter_map(|witness| self.index_of(&witness.node)).collect()
    }

    fn change_load(&mut self, index: usize, by: isize) {
        let Member { group, load, .. } = &mut self.members[index];
        let group = self.by_load.entry(*group).or_default();
        group.remove(&(*load, index));
        *load = load.saturating_add_signed(by);
        group.insert((*load, index));
    }

    /// In the order of their names.
    fn best_for(&self, own: usize, current: &[usize]) -> Vec<usize> {
        let mut chosen: Vec<usize> = Vec::new();
        while chosen.len() < MAX_WITNESSES {
            let is_free = |index: &usize| *index != own && !chosen.contains(index);
            let least_busy =
                self.by_load.values().filter_map(|group| group.iter().map(|it| it.1).find(is_free));
            let rank = |index: &usize| {
                let Member { group, load, .. } = self.members[*index];
                let from_its_zone =
                    chosen.iter().filter(|it| self.members[**it].group.zone == group.zone).count();
                let place =
                    (group.is_control_plane, group.zone == self.members[own].group.zone, from_its_zone);
                (load >= MOST_WITNESSED, place, !current.contains(index), load)
            };
            let Some(best) = current.iter().copied().filter(is_free).chain(least_busy).min_by_key(rank)
            else {
                break;
            };
            chosen.push(best);
        }
        chosen.sort_unstable();
        chosen
    }
}
