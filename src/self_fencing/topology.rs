//! The nodes that have an agent, and the failure domains that they share.

use std::collections::BTreeMap;

use crate::api::Witness;
use crate::model::{Labels, Watchdog};

pub struct Member<'a> {
    pub object: &'a Watchdog,
    pub labels: &'a Labels,
    pub is_control_plane: bool,
    pub presence: Presence,
    /// The keys of the node's self-fence. `None` for a node that is only a witness.
    pub topology_keys: Option<&'a [String]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Here,
    /// The agent may be back soon, as from an upgrade, so it stays a witness of the nodes that have it.
    Away,
    Gone,
}

pub struct Topology<'a> {
    /// The members are in the order of their names. Everything else refers to them by index.
    pub members: Vec<Member<'a>>,
    divisions: BTreeMap<&'a str, Division<'a>>,
}

/// How one label divides the members into domains.
pub struct Division<'a> {
    pub key: &'a str,
    /// By member. A node without the label shares a domain with no other.
    pub domains: Vec<Option<&'a str>>,
    /// How many domains there are among the members that have not gone.
    pub count: usize,
}

impl<'a> Topology<'a> {
    pub fn new(members: Vec<Member<'a>>) -> Self {
        let mut divisions = BTreeMap::new();
        for key in members.iter().filter_map(|member| member.topology_keys).flatten() {
            divisions.entry(key.as_str()).or_insert_with(|| Division::by(key, &members));
        }
        Self { members, divisions }
    }

    /// The divisions by the member's topology keys. A domain that has every node is left out, as nothing
    /// survives its loss.
    pub fn divisions_for(&self, member: usize) -> Vec<&Division<'a>> {
        let keys = self.members[member].topology_keys.unwrap_or_default();
        keys.iter().filter_map(|key| self.divisions.get(key.as_str())).filter(|it| it.count > 1).collect()
    }

    pub fn index_of(&self, witness: &Witness) -> Option<usize> {
        self.members.binary_search_by(|member| (*member.object.node).cmp(&witness.node)).ok()
    }
}

impl<'a> Division<'a> {
    fn by(key: &'a str, members: &[Member<'a>]) -> Self {
        let domains = Vec::from_iter(members.iter().map(|member| member.labels.get(key)));
        let mut present = Vec::new();
        for (member, domain) in members.iter().zip(&domains) {
            if member.presence != Presence::Gone {
                present.push(*domain);
            }
        }
        present.sort_unstable();
        present.dedup_by(|a, b| a.is_some() && a == b);
        Self { key, domains, count: present.len() }
    }

    /// How many of these members are in the domain.
    pub fn count_in(&self, domain: &str, members: &[usize]) -> usize {
        members.iter().filter(|member| self.domains[**member] == Some(domain)).count()
    }
}
