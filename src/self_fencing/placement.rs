//! Which agents are a node's witnesses.
//!
//! As many as can be, up to five, such that the loss of another domain leaves the node enough for a
//! permit, and the loss of its own leaves enough for proof. Where both cannot hold, the permit comes first.
//! Where not even that holds for all topology keys, the earlier keys come first.
//!
//! Within that, control-plane nodes come last, so that losing the API server does not take the witnesses
//! too. A witness is kept if it can be, and a new one is the least busy.

use std::collections::BTreeSet;

use super::rules::{MAX_WITNESSES, needed_for_permit, needed_for_proof};
use super::topology::{Division, Presence, Topology};
use crate::api::Witness;

/// No agent is the witness of more nodes, so its load does not grow with the cluster.
const MOST_WITNESSED: usize = 2 * MAX_WITNESSES;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub witnesses: Vec<Witness>,
    /// The witnesses that were dropped because they do not answer the node. The node goes on asking them.
    pub unreachable: Vec<Witness>,
}

/// What a list of witnesses must survive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Goal {
    AnyDomain,
    OtherDomains,
}

/// A member that can take on another node. The offer that sorts first is taken first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    is_control_plane: bool,
    load: usize,
    scatter: u32,
    member: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Search<'a> {
    goal: Goal,
    count: usize,
    /// By topology key, the domains of the node that needs the witnesses.
    own_domains: Vec<(&'a str, Option<&'a str>)>,
}

pub struct Placer<'a> {
    topology: &'a Topology<'a>,
    /// By member: how many nodes it is a witness of.
    loads: Vec<usize>,
    offers: BTreeSet<Offer>,
    /// The searches that have read all offers in vain. A large cluster does not repeat them.
    failed: BTreeSet<Search<'a>>,
}

impl<'a> Placer<'a> {
    pub fn new(topology: &'a Topology<'a>) -> Self {
        let mut loads = vec![0; topology.members.len()];
        let all = topology.members.iter().flat_map(|member| &member.object.spec.witnesses);
        all.filter_map(|witness| topology.index_of(witness)).for_each(|member| loads[member] += 1);
        let mut placer = Self { topology, loads, offers: BTreeSet::new(), failed: BTreeSet::new() };
        (0..topology.members.len()).for_each(|member| placer.change_load(member, 0));
        placer
    }

    pub fn place(&mut self, own: usize) -> Placement {
        let member = &self.topology.members[own];
        let current = self.indices_of(&member.object.spec.witnesses);
        current.iter().for_each(|it| self.change_load(*it, -1));
        if member.topology_keys.is_none() || member.presence == Presence::Gone {
            return Placement::default();
        }
        let unreachable = self.unreachable(own);
        let chosen = self.best_for(own, &current, &unreachable);
        chosen.iter().for_each(|it| self.change_load(*it, 1));
        Placement { witnesses: self.witnesses(chosen), unreachable: self.witnesses(unreachable) }
    }

    /// If no witness answers, or five were dropped already, the fault is the node's own and others would not
    /// help.
    fn unreachable(&self, own: usize) -> Vec<usize> {
        let object = self.topology.members[own].object;
        let is_silent = |witness: &&Witness| object.status.silent_witnesses.contains(&witness.node);
        let mut dropped = self.indices_of(object.spec.unreachable_witnesses.iter().filter(is_silent));
        if !object.spec.witnesses.iter().all(|witness| is_silent(&witness)) {
            dropped.extend(self.indices_of(object.spec.witnesses.iter().filter(is_silent)));
        }
        dropped.retain(|member| self.topology.members[*member].presence != Presence::Gone);
        dropped.truncate(MAX_WITNESSES);
        dropped
    }

    fn best_for(&mut self, own: usize, current: &[usize], unreachable: &[usize]) -> Vec<usize> {
        let topology = self.topology;
        let all_divisions = topology.divisions_for(own);
        for divisions in (0..=all_divisions.len()).rev().map(|keys| &all_divisions[..keys]) {
            // A sole witness is the last resort.
            let fewest = if divisions.is_empty() { 1 } else { 2 };
            // Among many domains, it makes little difference which is the node's own.
            let own_domain =
                |it: &Division<'a>| if it.count <= 2 * MAX_WITNESSES { it.domains[own] } else { None };
            let own_domains = Vec::from_iter(divisions.iter().map(|it| (it.key, own_domain(it))));
            for goal in [Goal::AnyDomain, Goal::OtherDomains] {
                for count in (fewest..=MAX_WITNESSES).rev() {
                    let search = Search { goal, count, own_domains: own_domains.clone() };
                    let is_hopeless =
                        topology.members.len() > 10 * MOST_WITNESSED && self.failed.contains(&search);
                    let is_free = |it: &usize| *it != own && !unreachable.contains(it);
                    let candidates = self.candidates(current, is_hopeless).filter(is_free);
                    if let Some(chosen) = choose(count, candidates, divisions, own, goal) {
                        return chosen;
                    }
                    self.failed.insert(search);
                }
            }
        }
        Vec::new()
    }

    /// The members that could be witnesses, in the order of preference.
    fn candidates(&self, current: &[usize], only_current: bool) -> impl Iterator<Item = usize> {
        let members = &self.topology.members;
        let offers = move |is_control_plane| {
            let first = Offer { is_control_plane, load: 0, scatter: 0, member: 0 };
            let offers = self.offers.range(first..).map(|offer| offer.member);
            let kept = current.iter().copied().filter(move |it| {
                members[*it].presence != Presence::Gone && members[*it].is_control_plane == is_control_plane
            });
            kept.chain(
                offers
                    .take_while(move |it| !only_current && members[*it].is_control_plane == is_control_plane),
            )
        };
        offers(false).chain(offers(true))
    }

    fn change_load(&mut self, member: usize, by: isize) {
        let is_control_plane = self.topology.members[member].is_control_plane;
        // Neighbours by name often share a rack. Multiples of the golden ratio put them far apart.
        let scatter = (member as u32).wrapping_mul(0x9e37_79b9);
        let offer = |load| Offer { is_control_plane, load, scatter, member };
        self.offers.remove(&offer(self.loads[member]));
        self.loads[member] = self.loads[member].saturating_add_signed(by);
        if self.topology.members[member].presence == Presence::Here && self.loads[member] < MOST_WITNESSED {
            self.offers.insert(offer(self.loads[member]));
        }
    }

    fn indices_of<'w>(&self, witnesses: impl IntoIterator<Item = &'w Witness>) -> Vec<usize> {
        witnesses.into_iter().filter_map(|witness| self.topology.index_of(witness)).collect()
    }

    /// The members come in the order of their names.
    fn witnesses(&self, mut members: Vec<usize>) -> Vec<Witness> {
        members.sort_unstable();
        let objects = members.into_iter().map(|member| self.topology.members[member].object);
        objects
            .filter_map(|it| Some(Witness { node: (*it.node).into(), address: it.status.address? }))
            .collect()
    }
}

/// The first `count` candidates that meet the goal together.
fn choose(
    count: usize,
    candidates: impl Iterator<Item = usize>,
    divisions: &[&Division],
    own: usize,
    goal: Goal,
) -> Option<Vec<usize>> {
    let mut chosen = Vec::new();
    for candidate in candidates {
        if !chosen.contains(&candidate)
            && divisions.iter().all(|it| has_room(it, own, candidate, &chosen, goal, count))
        {
            chosen.push(candidate);
        }
        if chosen.len() == count {
            return Some(chosen);
        }
    }
    None
}

/// Whether a list of `count` witnesses can spare one more in the candidate's domain.
fn has_room(
    division: &Division,
    own: usize,
    candidate: usize,
    chosen: &[usize],
    goal: Goal,
    count: usize,
) -> bool {
    let Some(domain) = division.domains[candidate] else { return true };
    let must_be_left = if division.domains[own] != Some(domain) {
        needed_for_permit(count)
    } else if goal == Goal::AnyDomain && division.count > 2 {
        needed_for_proof(count)
    } else {
        // Of two domains, one always has a majority of the witnesses or too many for a permit.
        0
    };
    division.count_in(domain, chosen) < count - must_be_left
}
